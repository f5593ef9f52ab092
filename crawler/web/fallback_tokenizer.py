"""HTML read in linear time, without a tree, for pages too large or too tangled to build one."""

import html
import re
from collections.abc import Iterator, Mapping
from html.entities import html5

from crawler.web.markup import ATTRIBUTE, MAX_LABEL, SCRIPTED, Markup

MAX_ELEMENTS = 250_000

_FLAGS = re.IGNORECASE | re.DOTALL | re.ASCII
_REST = rf"(?>{ATTRIBUTE})*+[\s/]*+"
_RAW = "script|style|title|textarea|xmp|iframe|noembed|noframes"
_WANTED = (
    rf"(?:{_RAW}|a|area|button|frame|object|embed|link|meta|base|template|/a|/button|/template)(?=[\s/>])"
)
_OTHER = rf"<(?:/?[a-z][^\s/>]*+{_REST}>?|!(?=--).*?(?:--!?>|\Z)|[!?/][^>]*+>?)"
_OTHER_MARKUP = re.compile(_OTHER, _FLAGS)
# Bounded, so that a long stretch is handled in pieces of modest size.
_STEP = re.compile(
    rf"((?>[^<]++|(?!<{_WANTED})(?:{_OTHER}|<)){{0,2000}}+)(?:<({_WANTED})({_REST})(>?))?", _FLAGS
)
_START_TAG = re.compile(rf"<([a-z][^\s/>]*+)({_REST})>|{_OTHER}", _FLAGS)
_RAW_END = {name: re.compile(rf"</{name}[\s/>]|\Z", _FLAGS) for name in _RAW.split("|")}
_VALUES = re.compile(r"""([^\s/>][^\s/>=]*+)(?:\s*+=\s*+(?:"([^"]*+)"|'([^']*+)'|([^\s>]*+)))?""", re.ASCII)
_USED = frozenset(
    ("href", "src", "rel", "name", "content", "http-equiv", "alt", "hreflang", "type", "data", *SCRIPTED)
)
_REFERENCE = re.compile(r"&(?:#[0-9]{1,8}+(?![0-9]);?|#[xX][0-9a-fA-F]{1,8}+;?|([a-zA-Z0-9]{1,32}+[;=]?))")


def scan(page: str, anchors: bool, wanted: frozenset[str] | None = _USED) -> Markup:
    """Read the page's tags in order. It agrees with the parser except where a browser repairs markup.

    Only the `wanted` attributes are kept, or with None all of them.
    """
    elements: list[tuple[str, Mapping[str, str | None], str]] = []
    texts: list[str] = []
    title = None
    label: str | None = None  # the text so far of the open link, which is elements[link]
    at = templates = link = 0
    while at < len(page) and (step := _STEP.match(page, at)):
        between, name, attributes, closed = step.groups()
        at = step.end()
        if between and not templates:
            text = _unescape(_OTHER_MARKUP.sub(" ", between) if "<" in between else between)
            texts.append(text)
            if label is not None and len(label) < MAX_LABEL:
                label = f"{label} {text}".lstrip()[:MAX_LABEL]
                elements[link] = (*elements[link][:2], label)
        if not closed:
            continue
        name = name.lower()
        if name in _RAW_END and (end := _RAW_END[name].search(page, at)):
            content, at = page[at : end.start()], end.start()
            if name == "title" and title is None and not templates:
                title = _unescape(content)
            elif name in ("textarea", "xmp") and not templates:
                texts.append(_unescape(content))
            if name != "iframe":
                continue
        if name in ("template", "/template"):
            templates = templates + 1 if name == "template" else max(0, templates - 1)
        elif not templates:
            if name in ("a", "/a", "/button"):
                label = None
            if (
                attributes
                and name[0] != "/"
                and len(elements) < MAX_ELEMENTS
                and (values := _values(attributes, wanted))
            ):
                if (anchors and name == "a") or (name == "button" and label is None):
                    label, link = "", len(elements)
                elements.append((name, values, ""))
    return Markup(elements, title or "", " ".join(texts))


def start_tags(page: str) -> Iterator[tuple[str, dict[str, str], str]]:
    """Every element's name, attributes and, for a script or the like, its text. Hidden ones count too."""
    at = 0
    while tag := _START_TAG.search(page, at):
        at, content = tag.end(), ""
        if name := (tag[1] or "").lower():
            # In SVG and XHTML, <style/> is complete.
            if name in _RAW_END and not tag[2].endswith("/") and (end := _RAW_END[name].search(page, at)):
                content, at = page[at : end.start()], end.start()
            yield name, _values(tag[2]) if tag[2] else {}, content


def _values(attributes: str, wanted: frozenset[str] | None = None) -> dict[str, str]:
    values: dict[str, str] = {}
    for found in _VALUES.finditer(attributes):
        name = found[1].lower()
        if (wanted is None or name in wanted) and name not in values:
            values[name] = _unescape(found[2] or found[3] or found[4] or "")
    return values


def _unescape(text: str) -> str:
    return _REFERENCE.sub(_character, text) if "&" in text else text


def _character(reference: re.Match[str]) -> str:
    # Whole names only: in a link, `&copy=1` and `&region` are parameters.
    return html5.get(reference[1], reference[0]) if reference[1] else html.unescape(reference[0])
