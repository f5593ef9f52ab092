"""What the elements around a block say about it: their tags, roles and names."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from itertools import accumulate, islice

from crawler.analysis.page.blocks import BOXES, HEADINGS, Block, Box, is_hidden
from crawler.analysis.page.tree import Element

# Plain integers, since the members of an IntFlag are slow to combine.
MAIN = 1
ARTICLE = 2
FRAME = 4  # navigation, footers and the like
HIDDEN = 8
FORM = 16
COMMENTS = 32
CAPTION = 64
EXTRA = 128  # what is put beside a text: bylines, tags, promotions
REVIEWS = 256
QUOTE = 512
OUTSIDE = FRAME | HIDDEN

_LANDMARKS = {
    name: zone
    for zone, names in {
        MAIN: "main",
        ARTICLE: "article",
        FRAME: "nav aside footer dialog alertdialog navigation banner contentinfo complementary menu search",
        FORM: "form",
        QUOTE: "blockquote",
        CAPTION: "figcaption",
    }.items()
    for name in names.split()
}
_TELLING = {*_LANDMARKS, "header"}
_STATES = {"role", "style", "hidden", "aria-hidden"}
_NAMES = {
    name: zone
    for zone, names in {
        FRAME: """nav navbar navigation navheader navfooter navpath
            printfooter menu megamenu submenu footer sidebar
            breadcrumb breadcrumbs cookie cookies consent modal popup drawer newsletter share sharing
            sharedaddy social related filter filters facet facets pagination pager dropdown toolbar advert
            advertisement ad ads recommended recommendations skip tooltip recirc recirculation upsell""",
        COMMENTS: "comment comments commentlist disqus respond replies",
        REVIEWS: "review reviews",
        CAPTION: "caption credit credits",
        EXTRA: """byline author bio meta metadata tags tag tagcloud date timestamp dateline promo subscribe
            subscription signup cta widget popular trending teaser gallery slideshow carousel sponsored
            disclaimer disclosure copyright print next prev previous toc more banner rating signature alert
            notice breaking""",
    }.items()
    for name in names.split()
}
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
# These classes tell a state or a subject, not what the element is: `has-sidebar`, `tag-social`.
_STATE = re.compile(r"(?:^|[-_])(?:has|with|no|is|not)[-_]|^(?:tag|category|topic)-|[:\[]|embed")
_CONSENT = re.compile("cookie|consent|gdpr", re.IGNORECASE)
_RESULTS = re.compile("search.?results", re.IGNORECASE)
_LONGEST_PLACEHOLDER = 60  # bytes
_LEAST_PARAGRAPH, _MOST_PARAGRAPH_BLOCKS = 30, 8  # bytes of prose; blocks
_SECTION = re.compile(r"sect|chapter|appendix|refentry|level")
_HIDING = {"hidden", "hide", "d-none"}
_SHOWING = re.compile(r":|d-(?:sm|md|lg|xl)")
_FOLDED = re.compile(
    r"collaps|accordion|tab-?(?:pane|content|item)|panel|answer|faq|expand|toggle|spoiler", re.I
)


def mark(blocks: Sequence[Block], boxes: Sequence[Box]) -> None:
    """Set the zone of each box. Outer boxes come first."""
    total = list(accumulate(map(prose, blocks), initial=0))
    sizes = list(accumulate((block.size for block in blocks), initial=0))
    titles = list(accumulate((block.tag == "h1" for block in blocks), initial=0))
    mains = [box for box in boxes if is_main(box)][:10]
    common = _common(boxes, total)
    for box in boxes:
        if not box.parent or box.tag == "body":
            continue
        box.zone = outer = box.parent.zone
        if outer & FRAME:
            continue
        said, named = _said(box, outer), 0
        for word in _words(box):
            if word not in common:
                named |= _NAMES[word]
        if _is_cookie_panel(box) and titles[box.end] == titles[box.start] and not _holds(box, mains):
            box.zone = outer | FRAME
            continue
        if sizes[box.end] - sizes[box.start] < _LONGEST_PLACEHOLDER and _awaits_results(box):
            said |= HIDDEN
        if named and outer & (MAIN | ARTICLE) and _is_paragraph(box, blocks, total):
            named &= ~(FRAME | EXTRA)
        if (said | named) & ~(MAIN | ARTICLE | QUOTE):
            share = (total[box.end] - total[box.start]) / (total[-1] or 1)
            has_title = titles[box.end] > titles[box.start]
            # A wrapper of the whole text may be called `sidebar-layout`, be a form, or wait to be shown.
            if _holds(box, mains) or (has_title and share > 0.3):
                said, named = said & (MAIN | ARTICLE), 0
            elif has_title:
                named = 0
            elif share > 0.7:
                said, named = said & ~(FORM | HIDDEN), named & COMMENTS
            if named & FRAME and any(_fills(box, main, sizes) for main in mains):
                named &= ~FRAME
        box.zone = outer | said | named
    for block in blocks:
        if block.linked and block.size < 300 and block.tag == "p" and _is_pager(block.box):
            block.box.zone |= FRAME


def _holds(box: Box, others: Sequence[Box]) -> bool:
    return any(box.start <= other.start and other.end <= box.end for other in others)


def _is_cookie_panel(box: Box) -> bool:
    """Whether it is named for cookies or consent, and has something to press."""
    if not _CONSENT.search(box.names) and not _CONSENT.search(box.element.get("id", "")[:200]):
        return False
    return not _is_section(box) and next(box.element.iter("button", "input"), None) is not None


def _awaits_results(box: Box) -> bool:
    """Whether it is the place for a search's results, and has none."""
    name = box.element.get("id")
    return bool(name and _RESULTS.search(name[:200])) and box.element.find(".//a") is None


def _is_paragraph(box: Box, blocks: Sequence[Block], total: Sequence[int]) -> bool:
    """Whether it is running text among more of it, so that its class may only name its subject."""
    inside = blocks[box.start : min(box.end, box.start + _MOST_PARAGRAPH_BLOCKS + 1)]
    if len(inside) > _MOST_PARAGRAPH_BLOCKS or total[box.end] - total[box.start] < _LEAST_PARAGRAPH:
        return False
    if 5 * sum(block.linked for block in inside) > sum(len(block.text) for block in inside):
        return False
    if next(box.element.iter("button", "input", "img"), None) is not None or not box.parent:
        return False
    before, after = total[box.start] - total[box.parent.start], total[box.parent.end] - total[box.end]
    return bool(before or after) if box.tag == "p" else bool(before and after)


def _is_pager(box: Box) -> bool:
    """Whether it is a line of links to the next, previous and parent pages."""
    links = islice(box.element.iterchildren("a"), 5)
    return box.tag == "p" and any(
        a.get("rel") in ("next", "prev", "up") and a.get("accesskey") for a in links
    )


def _fills(box: Box, outer: Box, sizes: Sequence[int]) -> bool:
    inside = outer.start <= box.start and box.end <= outer.end
    return inside and sizes[box.end] - sizes[box.start] > 0.6 * (sizes[outer.end] - sizes[outer.start])


def is_main(box: Box) -> bool:
    return box.tag == "main" or box.element.get("role") == "main"


def prose(block: Block) -> int:
    """The bytes of running text in a block, as against links and labels."""
    if block.linked * 2 > len(block.text) or block.tag in HEADINGS:
        return 0
    return max(0, block.size - block.linked - 30)


def _said(box: Box, outer: int) -> int:
    element = box.element
    if (
        box.tag not in _TELLING
        and _STATES.isdisjoint(element.keys())
        and "hid" not in box.names
        and "none" not in box.names
    ):
        return 0
    role = element.get("role", "")
    zone = _LANDMARKS.get(box.tag, 0) | _LANDMARKS.get(role, 0)
    if box.tag == "header" and not outer & (MAIN | ARTICLE):
        zone = FRAME
    elif box.tag in ("aside", "nav", "footer") and _is_in_text(box, role):
        zone = 0
    is_unspoken = element.get("aria-hidden") == "true" and not _is_folded(element)
    return zone | HIDDEN if is_unspoken or is_out_of_sight(element) else zone


def is_named_frame(element: Element) -> bool:
    """Whether its class or id suggests navigation, recommendations or the like."""
    names = f"{element.get('class', '')} {element.get('id', '')}"[:500]
    return any(_NAMES[word] == FRAME for word in _words_in(names))


def is_out_of_sight(element: Element) -> bool:
    """Whether it is hidden, and is no tab or folded part that a click would show."""
    names = element.get("class", "")[:500]
    classes = names.split() if "hid" in names or "none" in names else ()
    # With a second rule such as `md:block`, the class hides it only on some screens.
    by_class = not _HIDING.isdisjoint(classes) and not _SHOWING.search(names)
    return (by_class or is_hidden(element)) and not _is_folded(element)


def _is_folded(element: Element) -> bool:
    if element.get("role") in ("tabpanel", "region") or element.get("hidden") == "until-found":
        return True
    parent = next(element.iterancestors(*BOXES), element)
    return bool(_FOLDED.search(f"{element.get('class', '')[:500]} {parent.get('class', '')[:500]}"))


def _is_in_text(box: Box, role: str) -> bool:
    """Whether it is a note, a section's own contents or the source of a quotation."""
    if role == "note" or (role.startswith("doc-") and role != "doc-toc") or "note" in box.names:
        return True
    return box.parent is not None and (box.parent.tag == "blockquote" or _is_section(box.parent))


def _is_section(box: Box) -> bool:
    """Whether it is a section of a document, whose id comes from its subject."""
    if not (name := box.element.get("id")):
        return False
    if box.tag == "section" and not box.names:
        heading = next((e for e in islice(box.element, 20) if e.tag in HEADINGS), None)
        if heading is not None and (
            (box.parent and box.parent.tag == "section") or heading.find("a") is not None
        ):
            return True
    return " " not in box.names and bool(
        _SECTION.match(box.names) or box.names.endswith("section") or name.isupper()
    )


def _words(box: Box) -> tuple[str, ...]:
    """The words of its classes and id that name a zone."""
    words = _words_in(box.names) if box.names else ()
    if words and box.parent and (box.parent.tag == "aside" or _is_section(box.parent)):
        return ()
    if box.tag in ("div", "section", "ul", "ol", "td", "form") and (name := box.element.get("id")):
        by_id = _words_in(name[:500])
        if by_id and not _is_section(box):
            words += by_id
    return words


@lru_cache(maxsize=4096)
def _words_in(names: str) -> tuple[str, ...]:
    return tuple([word for name in names.split() for word in _words_of_class(name)])


@lru_cache(maxsize=8192)
def _words_of_class(name: str) -> list[str]:
    found = [word for word in map(str.lower, _WORD.findall(name)) if word in _NAMES]
    return found if found and not _STATE.search(name) else []


def _common(boxes: Sequence[Box], total: Sequence[int]) -> set[str]:
    """The names that cover most of the page's prose. Some page builders call every paragraph a widget."""
    covered: Counter[str] = Counter()
    reached: dict[str, int] = {}
    for box in boxes:
        amount = total[box.end] - total[box.start]
        for word in _words_in(box.names) if amount else ():
            # Boxes come last first, so one that starts earlier is not inside one already counted.
            if amount < 0.6 * total[-1] and box.end <= reached.get(word, box.end):
                covered[word] += amount
                reached[word] = box.start
    return {word for word, amount in covered.items() if amount > 0.5 * total[-1] and _NAMES[word] == EXTRA}
