"""Rewrites a page's tree so that its plain structure says what a browser shows: by script, style or icon."""

import re
from collections.abc import Iterator
from itertools import chain, islice

from lxml import etree

from crawler.analysis.page import tabs
from crawler.analysis.page.inline import image_source
from crawler.analysis.page.tree import Element, remove, text_of

# React sends a slow section at the page's end, with a call that puts it in the place of a fallback.
_FALLBACK = re.compile(
    r'<!--\$\?-->(<template id="([^"]{1,40})"></template>)(?>[^<]++|<(?!!--/?\$))*+<!--/\$-->'
)
_SWAP = re.compile(r'\$R[CRS]\("([^"]{1,40})", ?"([^"]{1,40})"')
_TEX = re.compile(
    r"(\\\((?>[^\\]|\\[^()]){1,2000}+\\\)|\\\[(?>[^\\]|\\\\|\\[^\[\]]){1,4000}+\\\]|\$\$[^$]{1,4000}+\$\$"
    r"|\$(?=[^$\n]{0,200}?\\[a-zA-Z])[^$\s][^$\n]{0,400}+(?<!\s)\$)"
)
_ADMONITION = re.compile(
    r"(?:^| )(?:(?:theme-)?admonition(?:block)?|callout|markdown-alert|starlight-aside)(?: |$)"
)
_NOTE = re.compile(r"(?:^| )(?:note|tip|info|important|warning|caution|attention|danger|remark)(?: |$)")
_TITLE = re.compile(r"title|heading", re.IGNORECASE)
_TOOLTIP = re.compile(r"(?:^| )(?:\S*(?:tooltip-?(?:text|content)|popup|popover)\S*|tooltip)(?: |$)")
_HAS_TABS = re.compile(r"""=["']?(?:tab|radio)\b""")
_PICTURE_ROLE = re.compile("role=[\"']?img")
_ICONS = etree.XPath("descendant::*[@aria-label or @title or title][self::svg or self::i or self::span]")
_SPOKEN = etree.XPath("descendant::span[@class='sr-only' or @class='visually-hidden']")
_UNSELECTABLE = etree.XPath(
    "descendant::span[contains(@style, 'user-select')][ancestor::pre or ancestor::code]"
)
_NOT_SELECTED = re.compile(r"user-select\s*:\s*none")
_ROMAN = ((100, "c"), (90, "xc"), (50, "l"), (40, "xl"), (10, "x"), (9, "ix"), (5, "v"), (4, "iv"), (1, "i"))
_VERBATIM = ("pre", "code", "script", "style", "textarea", "title", "math", "kbd", "samp", "tt")


def without_fallbacks(source: str) -> str:
    """The source without the "Loading…" of sections that have arrived."""
    if "<!--$?-->" not in source:
        return source
    arrived = {name for names in _SWAP.findall(source) for name in names}
    return _FALLBACK.sub(lambda found: found[1] if found[2] in arrived else found[0], source)


def restore(root: Element, source: str) -> None:
    _place_streamed_sections(root, source)
    _open_shadow_roots(root)
    _find_pictures(root)
    _name_icons(root, source)
    _number_lists(root)
    _mark_formulas(root, source)
    if "user-select" in source:
        _remove_line_numbers(root)
    if _HAS_TABS.search(source):
        tabs.label_panels(root)
    for element in list(root.iter("div", "aside", "details", "dl")):
        if element.get("class") == "ttc":  # the tooltips that Doxygen puts after a listing
            remove(element)
        elif "class" in element.attrib:
            _quote_admonition(element)
    if "tooltip" in source or "popup" in source or "popover" in source:
        for element in [inner for listing in root.iter("pre") for inner in listing.iter("span", "div")]:
            # A word that has a tooltip is named for it too, but holds it.
            is_named = _TOOLTIP.search(element.get("class", "")[:300]) and not _holds_tooltip(element)
            if is_named or element.get("role") == "tooltip":
                remove(element)


def _remove_line_numbers(root: Element) -> None:
    """Numbers in a listing that cannot be selected are no part of its code."""
    for number in _UNSELECTABLE(root):
        if _NOT_SELECTED.search(number.get("style")) and text_of(number).replace(" ", "").isdecimal():
            remove(number)


def _holds_tooltip(element: Element) -> bool:
    is_word = element.get("class") == "tooltip"
    return is_word and any(_TOOLTIP.search(inner.get("class", "")[:300]) for inner in element)


def _place_streamed_sections(root: Element, source: str) -> None:
    if not (swaps := _SWAP.findall(source)):
        return
    by_id = {
        element.get("id"): element
        for element in root.xpath("//template[@id]|//*[@hidden][@id]|//table[@hidden]//*[@id]")
    }
    for names in swaps:
        found = [by_id.pop(name) for name in names if name in by_id]
        if len(found) == 2:
            place, section = sorted(found, key=lambda element: element.tag != "template")
            if place.tag == "template" and section not in place.iterancestors():
                _fill(place, section)


def _fill(place: Element, section: Element) -> None:
    remove(section)
    section.attrib.clear()
    section.tail = None
    place.clear(keep_tail=True)
    place.tag = section.tag = "span"
    place.append(section)


def _open_shadow_roots(root: Element) -> None:
    for shadow in reversed(root.xpath("//template[@shadowrootmode or @shadowroot]")):
        host, shadow.tag = shadow.getparent(), "span"
        light: dict[str, Element] = {"": etree.Element("span")}
        light[""].text, host.text, shadow.tail = (host.text or "") + (shadow.tail or ""), None, None
        for child in [child for child in host if child is not shadow]:
            light.setdefault(child.get("slot", ""), etree.Element("span")).append(child)
        for slot in list(shadow.iter("slot")):
            if (given := light.pop(slot.get("name", ""), None)) is not None and (
                len(given) or text_of(given)
            ):
                slot.clear(keep_tail=True)
                slot.tag = "span"
                slot.append(given)
        host.extend(light.values())


def _find_pictures(root: Element) -> None:
    for noscript in root.xpath("//body//noscript[.//img]"):
        if not text_of(noscript) and noscript.getparent().tag != "body":
            image = noscript.find(".//img")
            twins = [one for one in (noscript.getprevious(), noscript.getnext()) if one is not None]
            if not any(image_source(one) for twin in twins for one in islice(twin.iter("img"), 1)):
                noscript.tag = "span" if image_source(image) else "noscript"
    for picture in root.iter("picture"):
        if (image := picture.find(".//img")) is not None and not image_source(image):
            image.set("src", next(filter(None, map(image_source, picture.iter("source"))), ""))


def _name_icons(root: Element, source: str) -> None:
    """In a table, an icon's label may be all that a cell says. Elsewhere only a picture's label is text."""
    tables = [table for table in root.iter("table") if next(table.iterancestors("table"), None) is None]
    pictures = root.xpath("//*[@role='img']") if _PICTURE_ROLE.search(source) else []
    for icon in [*pictures, *chain.from_iterable(map(_ICONS, tables))]:
        cell = next(icon.iterancestors("td", "p", "li", "dd"), None)
        label = icon.get("aria-label") or icon.get("title") or icon.findtext("title")
        if not label or cell is None or icon.tag == "img" or (icon.tag != "svg" and text_of(icon)):
            continue
        if next(icon.iterancestors("a", "button"), None) is None and len(cell) < 20:
            is_alone = cell.tag == "td" and text_of(cell) == text_of(icon)
            if is_alone or (icon.get("role") == "img" and icon.get("aria-hidden") != "true"):
                icon.clear(keep_tail=True)
                icon.tag, icon.text = "span", f" {label[:200]} "
    for label in chain.from_iterable(map(_SPOKEN, tables)):
        cell = next(label.iterancestors("td"), None)
        if cell is not None and len(cell) < 20 and text_of(cell) == text_of(label):
            del label.attrib["class"]


def _number_lists(root: Element) -> None:
    """Markdown counts only upwards and in digits, so other labels become part of the items."""
    for element in root.xpath("//ol[@reversed or li/@value or (@type and @type != '1')]"):
        items, kind = element.findall("li"), element.get("type", "1")
        numbers = list(_numbers(element, items))
        if kind not in ("a", "A", "i", "I") and all(n == numbers[0] + at for at, n in enumerate(numbers)):
            element.set("start", str(numbers[0] if numbers else 1))
            continue
        element.tag = "ul"
        for item, number in zip(items, numbers, strict=True):
            first = item[0] if len(item) and item[0].tag == "p" and not (item.text or "").strip() else item
            first.text = f"({_label(number, kind)}) {first.text or ''}"


def _numbers(element: Element, items: list[Element]) -> Iterator[int]:
    step = -1 if "reversed" in element.attrib else 1
    number = _whole(element.get("start"), len(items) if step < 0 else 1)
    for item in items:
        yield (number := _whole(item.get("value"), number))
        number += step


def _whole(text: str | None, default: int) -> int:
    return int(text) if text and re.fullmatch(r"\d{1,7}", text) else default


def _label(number: int, kind: str) -> str:
    label = ""
    if kind in ("a", "A") and 0 < number <= 26:
        label = chr(96 + number)
    elif kind in ("i", "I") and 0 < number < 400:
        for value, letters in _ROMAN:
            count, number = divmod(number, value)
            label += letters * count
    return (label.upper() if kind.isupper() else label) or str(number)


def _mark_formulas(root: Element, source: str) -> None:
    """TeX becomes code, in which Markdown escapes nothing."""
    for script in root.xpath("//script[starts-with(@type, 'math/tex')]"):
        script.tag = "code"
    if "\\" not in source and "$$" not in source:
        return
    for text in root.xpath("//body//text()[contains(., '\\') or contains(., '$$')]"):
        if len(parts := _TEX.split(text)) == 1:
            continue
        owner = text.getparent()
        parent = owner.getparent() if text.is_tail else owner
        if parent.tag in _VERBATIM or next(parent.iterancestors(*_VERBATIM), None) is not None:
            continue
        holder = etree.Element("span")
        holder.text = parts[0]
        for formula, after in zip(parts[1::2], parts[2::2], strict=True):
            code = etree.SubElement(holder, "code")
            code.text, code.tail = formula, after
        if text.is_tail:
            owner.tail = None
            owner.addnext(holder)
        else:
            owner.text = None
            owner.insert(0, holder)


def _quote_admonition(element: Element) -> None:
    names = element.get("class")[:300]
    if not _ADMONITION.search(names) and not (element.tag in ("details", "dl") and _NOTE.search(names)):
        return
    if len(element) and element[0].tag in ("p", "div") and _TITLE.search(element[0].get("class", "")):
        element[0].tag = "dt"
    element.tag = "blockquote"
    del element.attrib["class"]
