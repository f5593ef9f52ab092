"""Cuts a page down to the tags that can hold links, so that the parser need not build the rest."""

import re


def _raw_text(name: str) -> str:
    return rf"(?:[^<]++|<(?!/{name}[\s/>]))*+"


_REST = r"""[^>=]*+(?:=\s*+(?:"[^"]*+"?+|'[^']*+'?+|[^\s>]*+)[^>=]*+)*+"""
_KEPT = "a|area|link|meta|base"
# What these mean depends on where they stand, which only the whole tree can tell.
_NEEDS_TREE = "frame|frameset|plaintext|template"
_RAW = "script|style|textarea|xmp|noembed|noframes|title"
_RAW_ELEMENTS = "|".join(rf"{name}(?=[\s/>]){_REST}(?<!/)>{_raw_text(name)}" for name in _RAW.split("|"))
_SKIPPED = (
    r"""/[a-z]++>|span class="[^"]*+">"""
    rf"|(?!(?i:{_KEPT}|{_NEEDS_TREE}|{_RAW}|iframe)[\s/>])"
    rf"(?:/?[a-zA-Z][^\s/>]*+{_REST}>?|!(?=--).*?(?:--!?>|\Z)|[!?/][^>]*+>?|)"
    rf"|(?i:{_RAW_ELEMENTS})"
)
_IGNORED_ATTRIBUTES = r"""(?:\s++(?:class|title|id|accesskey|target)="[^"]*+")*+"""
# Only its URL, up to any fragment, so that the many links into one page become one.
_PLAIN_LINK = (
    rf"""<a{_IGNORED_ATTRIBUTES}\s++href="([^"#&]*+(?:#|(?<!")(?=")))[^"]*+"{_IGNORED_ATTRIBUTES}>"""
)
_IFRAME = rf"((?i:<iframe)(?=[\s/>]){_REST}>)(?i:{_raw_text('iframe')})"
_NEXT_KEPT = re.compile(
    rf"(?:[^<]*+<(?:{_SKIPPED}))*+[^<]*+"
    rf"(?:{_PLAIN_LINK}|(<(?i:{_KEPT})(?=[\s/>]){_REST}>)|{_IFRAME}|(<).*|\Z)".encode(),
    re.DOTALL,
)


def skim(page: bytes) -> bytes | None:
    """A page of the same links and directives, but no title or text. None if a full parse is needed."""
    tags = [b"<body>"]
    for url, tag, iframe, stopped in dict.fromkeys(_NEXT_KEPT.findall(page)):
        if stopped:
            return None
        tags.append(b'<a href="%b">' % url if url else iframe + b"</iframe>" if iframe else tag)
    return b"".join(tags)
