"""Signs in a page's source that a list on it grows in a browser. They choose what is rendered or reported."""

import re
from collections import Counter
from itertools import islice

from crawler.web.prose import outside_margins

_LEAST_ROWS = 5
_LIST_BYTES = 12_000  # before a control, in which rows are looked for
_MOST_CONTROLS = 8
# The start of a row that has a link near its beginning. Its tag and first class tell rows of one kind.
_ROW = re.compile(
    rb"""<(li|tr|div|article|section|p|h[2-4])(?=[\s>])(?>[^<>]*?\bclass=["']?([a-z_-]*+))?+[^<>]*+>"""
    rb"(?=(?>[^<]{0,200}+<(?!a\s|/\1)[^<>]{0,500}+>){0,5}+[^<]{0,200}+<a\s)"
)
# A control that comes straight after the end of other elements, and submits no form.
_CONTROL = re.compile(
    rb"</(?:[uo]l|div|table|section|article|main|tr|li|p)>"
    rb"(?>\s*+(?:<(?:div|p|center|span|li|tr|td)(?=[\s>])[^<>]{0,300}+>|</?script[^<>]*+>)){0,4}+\s*+"
    rb"""<(?:button|input(?=[^<>]*?type=["']?button)|a(?=[^<>]*?href=["'](?:#!?["']|javascript:))"""
    rb"""|(?:a|div|span)(?=[^<>]*?role=["']?button))"""
    rb"(?![^<>]*?(?:submit|hx-get|aria-expanded|aria-haspopup|location))[^<>]*+>"
)
_CONTROL_SIGNS = (b"<button", b'="button', b"=button", b"='button", b'"#"', b"'#'", b'"#!"', b"javascript:")
_WATCHES_SCROLL = (b"intersectionobserver", b"onscroll", b'"scroll"', b"'scroll'", b".scroll(")
_LOADS = (b"fetch(", b"xmlhttprequest", b".ajax(", b".get(", b".getjson(", b".load(", b"axios")
_DECLARED = re.compile(rb"infinite.?scroll")
_CODE = re.compile(rb"<script(?>[^<]++|<(?!/script))*+|<[^<>]*+>")
_LINK_TO_ITSELF = re.compile(rb'<li(?: id="[^"<>]*+")?>\s*+<a href="#">')  # as in a menu or a breadcrumb


def has_list(body: bytes) -> bool:
    return _has_rows(outside_margins(body))


def has_control_after_list(body: bytes) -> bool:
    """A control that each row has, such as one to buy it, does not count."""
    page = outside_margins(body)
    controls = list(islice(_CONTROL.finditer(page), 1000))
    kinds = [re.sub(rb"\d+", b"", one[0]) for one in controls]
    counts = Counter(kinds)
    ends = [one.start() for one, kind in zip(controls, kinds, strict=True) if counts[kind] < 3]
    return any(_has_rows(page[max(end - _LIST_BYTES, 0) : end]) for end in ends[-_MOST_CONTROLS:])


def seems_to_grow(body: bytes) -> bool:
    """Whether the page has scripts and a list, and a control after it or code that loads on scrolling."""
    if b"<script" not in body:
        return False
    source = body.lower()
    # A manual has such words in its text, so a page that has them at all is read again without that.
    if _loads_on_scroll(source) and _loads_on_scroll(b"".join(_CODE.findall(source))) and has_list(body):
        return True
    has_signs = any(sign in source for sign in _CONTROL_SIGNS)
    return has_signs and has_control_after_list(_LINK_TO_ITSELF.sub(b"", body))


def _loads_on_scroll(code: bytes) -> bool:
    has_both = all(any(sign in code for sign in signs) for signs in (_WATCHES_SCROLL, _LOADS))
    return has_both or bool(_DECLARED.search(code))


def _has_rows(page: bytes) -> bool:
    return max(Counter(_ROW.findall(page)).values(), default=0) >= _LEAST_ROWS
