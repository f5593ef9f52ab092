"""What the markup inside a line means: links, code, emphasis, images, and marks that are not text."""

import re
from functools import lru_cache
from itertools import islice
from typing import NamedTuple

from crawler.analysis.page.tree import Element, text_of

BREAK = "\0"  # stands for <br>; the parser lets no NUL through


class Style(NamedTuple):
    href: str | None = None
    code: bool = False
    emphasis: str = ""  # em, strong, or mark for one of MARKS
    image: Element | None = None


Span = tuple[str, Style]
PLAIN = Style()
MARKS = ("~~", "[x]", "[ ]")  # Markdown's own, which are not escaped
LINES = {"line", "code-line", "token-line"}  # classes of an element that holds one line of code

_ANCHOR_MARKS = {"¶", "#", "§", "🔗", "⚓", "∞", "◆"}
_PERMALINK = re.compile("headerlink|permalink|hash-link|heading-anchor|header-anchor|anchor-link")
_NOT_TEXT = re.compile(
    r"(?<![^ -])(?:line-?nos?|line-?num(?:ber)?|linenumbers|linenodiv|line-numbers-rows|lnt|ln-numbers"
    r"|editsection|copy-?(?:btn|button)|jump-link|skip-link|katex-html|material-icons)(?![^ ])"
    r"|(?<![^ ])(?:sr-only|visually-?hidden|screen-reader-text)(?![^ ])"
)
_GUTTER = re.compile(r"(?<![^ -])(?:ln|gutter|line-numbers|blob-num)(?![^ ])")
_LANGUAGE = re.compile(
    r"(?:^| )(?:language-|lang-|highlight-(?:source-)?|brush: ?|sourceCode |src-)([\w+#-]{1,20})"
)
_NO_LANGUAGE = {"default", "none", "text", "plain", "plaintext"}
_LAZY_SOURCE = re.compile(r"data-(?:original|lazy(?:load)?|(?:lazy|cf|orig|original|actual)?-?src)")
_ORDINAL = re.compile(r"st|nd|rd|th|e|er|re|[\W_]+|\[.*\]|TM|SM")


def is_permalink(link: Element) -> bool:
    """Whether a link with a fragment is the mark beside a heading, such as ¶."""
    if text_of(link).strip(" \u200b\ufe0f") in _ANCHOR_MARKS:
        return True
    if not _PERMALINK.search(link.get("class", "")):
        return False
    parent = link.getparent()
    has_more = (
        link.getprevious() is not None
        or link.getnext() is not None
        or f"{parent.text or ''}{link.tail or ''}".strip() != ""
    )
    return parent.tag in ("h1", "h2", "h3", "h4", "h5", "h6", "dt") and has_more


@lru_cache(maxsize=4096)
def is_named(classes: str) -> bool:
    """Whether the classes may make an element a decoration or a line of code."""
    return classes in LINES or bool(_NOT_TEXT.search(names := classes[:300].lower()) or _GUTTER.search(names))


def is_decoration(element: Element, classes: str) -> bool:
    """Whether it is a line number, an icon, an edit link or a label for screen readers."""
    if _GUTTER.search(classes[:300]):
        return text_of(element).replace(" ", "").isdecimal()
    is_wrapper = element.tag in ("pre", "code", "div", "ol", "li", "table")
    return bool(_NOT_TEXT.search(classes[:300].lower())) and not (is_wrapper and _has_code(element))


def _has_code(element: Element) -> bool:
    # A whole listing may be named for the line numbers that it has.
    is_listing = element.tag != "div" or next(element.iter("pre", "code"), None) is not None
    return is_listing and not text_of(element).replace(" ", "").isdecimal()


def script_marks(element: Element) -> tuple[str, str]:
    """What goes before and after a <sup> or <sub>, so that 10^6 does not become 106."""
    text = text_of(element)
    if not text or (element.tag == "sup" and _ORDINAL.fullmatch(text)):
        return "", ""
    if element.tag == "sup" and (element.find(".//a") is not None or element.getparent().tag == "a"):
        return "[", "]"  # a footnote
    mark = "^" if element.tag == "sup" else "_"
    return (mark, "") if re.fullmatch(r"[-−+]?\d+|\w+", text) else (mark + "(", ")")


def formula(element: Element) -> str:
    """The TeX source of a <math> element, if it gives one."""
    sources = (text_of(note) for note in element.iter("annotation") if "tex" in note.get("encoding", ""))
    return str(element.get("alttext") or next(sources, ""))


def image_source(image: Element) -> str | None:
    """An image's address; None for a tracking pixel. A lazily loaded image has a placeholder in `src`."""
    if image.get("width") in ("0", "1") and image.get("height") in ("0", "1"):
        return None
    lazy = sorted(name for name in image.attrib if _LAZY_SOURCE.fullmatch(name))
    for name in (*lazy, "src", "data-srcset", "srcset"):
        source = image.get(name, "").strip()
        source = "".join(source.split()[:1]).rstrip(",") if name.endswith("srcset") else source
        if source and not source.startswith("data:"):
            return str(source)
    return None


def code_language(listing: Element) -> str:
    """The language that a listing, its <code> or a wrapper close around it names."""
    for element in [*listing.findall("code")[:1], listing, *islice(listing.iterancestors(), 6)]:
        if element.tag in ("body", "main", "article", "section"):
            break
        named = element.get("data-language") or element.get("data-lang")
        if found := _LANGUAGE.search(f"lang-{named}" if named else element.get("class", "")[:300]):
            return "" if found[1].lower() in _NO_LANGUAGE else found[1].lower()
    return ""


def operation(element: Element, operators: dict[str, str]) -> str:
    """A MathML power, index or fraction on one line."""
    if element.tag not in operators or len(element) != 2:
        return "".join(operation(inner, operators) for inner in element) if len(element) else text_of(element)
    parts = [operation(inner, operators) for inner in element]
    return operators[element.tag].join(part if part.isalnum() else f"({part})" for part in parts)
