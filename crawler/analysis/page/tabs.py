"""Tabs: their labels stand together before their panels, and each belongs above its own."""

from collections.abc import Iterator
from itertools import islice

from lxml import etree

from crawler.analysis.page.tree import Element, remove, text_of

_MOST_SETS, _MOST_TABS = 500, 50
_TABS = etree.XPath("//*[@role='tab' or @data-toggle='tab' or @data-bs-toggle='tab']")
_LABELS = etree.XPath("//*[input[@type='radio']]/*[label[2]][not(*[not(self::label)])]")


def label_panels(root: Element) -> None:
    for tabs, panels in list(islice(_sets(root), _MOST_SETS)):
        if len(tabs) != len(panels) or len(tabs) > _MOST_TABS or any(map(_is_in_or_around, tabs, panels)):
            continue
        for tab, panel in zip(tabs, panels, strict=True):
            label = etree.Element("dt")
            label.text, label.tail, panel.text = text_of(tab), panel.text, None
            panel.insert(0, label)
            panel.set("role", "tabpanel")
            remove(tab)


def _sets(root: Element) -> Iterator[tuple[list[Element], list[Element]]]:
    for strip in _LABELS(root):  # tabs that a style sheet switches, by radio buttons
        if (content := strip.getnext()) is not None:
            yield list(strip), list(content)
    strips: dict[Element, list[Element]] = {}
    for tab in _TABS(root):
        parent = tab.getparent()
        strips.setdefault(parent.getparent() if parent.tag == "li" else parent, []).append(tab)
    by_id = {element.get("id"): element for element in root.xpath("//*[@id]")} if strips else {}
    for strip, tabs in strips.items():
        named = [by_id.get(_target(tab)) for tab in tabs]
        yield tabs, named if all(one is not None for one in named) else _panels_after(strip)


def _target(tab: Element) -> str:
    values = (tab.get(name) for name in ("aria-controls", "data-bs-target", "data-target", "href"))
    return str(next(filter(None, values), "")).removeprefix("#")


def _panels_after(strip: Element) -> list[Element]:
    for start in (strip, strip.getparent()):
        for sibling in islice(start.itersiblings(), 1) if start is not None else ():
            for candidates in (islice(start.itersiblings(), _MOST_TABS), islice(sibling, _MOST_TABS)):
                if found := [one for one in candidates if one.get("role") == "tabpanel"]:
                    return found
    return []


def _is_in_or_around(tab: Element, panel: Element) -> bool:
    return tab is panel or panel in tab.iterancestors() or tab in panel.iterancestors()
