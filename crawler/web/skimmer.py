"""Finds the tags that can hold links with one regular expression, which costs far less than a tree."""

import re
from collections.abc import Mapping
from functools import lru_cache
from html import unescape

from crawler.web.fallback_tokenizer import start_tags
from crawler.web.markup import Markup
from crawler.web.prose import TAG

Element = tuple[str, Mapping[str, str | None], str]


def _raw_text(name: str) -> str:
    return rf"(?>[^<]++|<(?!/{name}[\s/>]))*+"


_VALUE = r"""=\s*+(?:"[^"]*+"?+|'[^']*+'?+|[^\s>]*+)[^>=]*+"""
_REST = rf"[^>=]*+(?>{_VALUE})*+"
# The rest of a tag that has none of `markup.SCRIPTED`.
_UNSCRIPTED = rf"[^>=]*+(?>(?<!(?i:onclick))(?<!(?i:hx-get))(?<!(?i:data-href)){_VALUE})*+(?!=)"
_KEPT = "a|area|link|meta|base|object|embed"
# What these mean depends on where they stand, which only the whole tree can tell.
_NEEDS_TREE = "frame|frameset|plaintext|template"
_RAW = "script|style|textarea|xmp|noembed|noframes|title"
_RAW_ELEMENTS = "|".join(rf"{name}(?=[\s/>]){_REST}(?<!/)>{_raw_text(name)}" for name in _RAW.split("|"))
# Most tags: their first letters rule out all those names, and they are written in the usual way.
_USUAL = (
    r"""span class="[^"]*+">[^<]*+</span>|/[a-z1-6]++>|a(?> (?:id|class|name)="[^"]*+")++>"""
    r"""|(?:[cdghu]|sp|t[dhrab]|li(?!n)|p(?!l)|im|b(?!a)|em(?!b)|o(?!b))[a-z1-6]*+"""
    r"""(?> [a-z-]++(?<!ck|et|ef)="[^"]*+")*+ ?/?>"""
)
_SKIPPED = (
    rf"(?!(?i:{_KEPT}|{_NEEDS_TREE}|{_RAW}|iframe)[\s/>])"
    rf"(?:[a-zA-Z][^\s/>]*+{_UNSCRIPTED}>?|/[a-zA-Z][^\s/>]*+{_REST}>?"
    rf"|!(?=--).*?(?:--!?>|\Z)|[!?/][^>]*+>?|(?![a-zA-Z]))"
    rf"|(?i:{_RAW_ELEMENTS})"
)
_IGNORED_ATTRIBUTES = r"""(?>\s++(?:class|title|id|accesskey|target|role)="[^"]*+")*+\s*+"""
# Only its URL, up to any fragment, so that the many links into one page become one.
_UP_TO_ANCHOR = r"""([^"#&\x00]*+(?:#(?![/!&])|(?<!")(?=")))[^"]*+"""
_PLAIN_LINK = rf"""<a{_IGNORED_ATTRIBUTES}(?<=\s)href="{_UP_TO_ANCHOR}"{_IGNORED_ATTRIBUTES}>"""
_IFRAME = rf"((?i:<iframe)(?=[\s/>]){_REST}>)(?i:{_raw_text('iframe')})"
# What follows a scripted tag has its label. It ends at the next such tag, so that no text is read many times.
_AFTER = rf"(?>[^<]{{0,200}}+</?[a-zA-Z][^\s/>]*+{_UNSCRIPTED}>){{0,20}}+[^<]{{0,200}}+"
_SCRIPTED = rf"(?!<(?i:{_NEEDS_TREE}|{_RAW})[\s/>])(<[a-zA-Z][^\s/>]*+{_REST}>)(?=({_AFTER}))"
_NEXT_KEPT = re.compile(
    rf"(?>[^<]*+<(?:{_USUAL}|{_SKIPPED}))*+[^<]*+"
    rf"(?:{_PLAIN_LINK}|(<(?i:{_KEPT})(?=[\s/>]){_REST}>)|{_IFRAME}|{_SCRIPTED}|(<).*|\Z)".encode(),
    re.DOTALL,
)


_LONGEST_CACHED = 400


def skim(page: bytes) -> Markup | None:
    """The page's distinct links and directives, without its title or text. None if a full parse is needed."""
    elements: list[Element] = []
    for url, tag, iframe, scripted, after, stopped in dict.fromkeys(_NEXT_KEPT.findall(page)):
        if url:
            elements.append(("a", {"href": url.decode(errors="replace")}, ""))
        elif tag := tag or iframe:
            elements.append(_cached_element(tag) if len(tag) <= _LONGEST_CACHED else _element(tag))
        elif scripted:
            name, attributes, _ = (_cached_element if len(scripted) <= _LONGEST_CACHED else _element)(
                scripted
            )
            label = TAG.sub(b" ", after.partition(b"</" + scripted[1 : len(name) + 1])[0])
            elements.append((name, attributes, unescape(label.decode(errors="replace"))))
        elif stopped:
            return None
    return Markup(elements, "", "")


def _element(tag: bytes) -> Element:
    name, attributes, _ = next(start_tags(tag.decode(errors="replace")), ("", {}, ""))
    return name, attributes, ""


_cached_element = lru_cache(8192)(_element)  # a site repeats its menus and its head on every page
