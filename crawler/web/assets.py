"""The assets that a response needs to be shown: style sheets, scripts, images, fonts and icons."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from typing import Any

from tinycss2.bytes import decode_stylesheet_bytes

from crawler.web.css import MAX_CSS_BYTES, css_references, srcset_references
from crawler.web.decoding import charset, decode
from crawler.web.fallback_tokenizer import start_tags
from crawler.web.headers import parse_head
from crawler.web.link_relations import header_links
from crawler.web.links import is_html, media_type
from crawler.web.markup import CODE_TYPE
from crawler.web.urls import MAX_URL_LENGTH, canonical, canonical_each

_RELATIONS = frozenset(("stylesheet", "icon", "mask-icon", "manifest", "preload", "modulepreload")) | {
    f"apple-touch-{name}" for name in ("icon", "icon-precomposed", "startup-image")
}
_NOT_PRELOADED = ("document", "audio", "video", "track")
_URL_ATTRIBUTES = {
    **dict.fromkeys(("img", "input", "script", "embed"), ("src",)),
    **dict.fromkeys(("image", "use", "feimage"), ("href", "xlink:href")),
    **dict.fromkeys(("body", "table", "tr", "td", "th"), ("background",)),
    "video": ("poster", "data-poster"),
    "object": ("data",),
}
# Where scripts that load images lazily keep the URL until it is needed.
_LAZY = re.compile(r"data-(?:lazy-?)?(?:src|original|bg|background(?:-image)?)|data-lazy").fullmatch
_SRCSET = re.compile(r"(?:image|data-(?:lazy-?)?)?srcset|data-bgset").fullmatch
_IMAGE_NAME = re.compile(r"\.(?:avif|gif|jpe?g|png|svg|webp)(?:[?#]|$)", re.IGNORECASE).search
# Only a specifier that is a URL: a bare name is resolved by an import map, which is read by itself.
_IMPORT = re.compile(
    r"""\b(?:from|import\s*+\(?)\s*+["'`]((?:\.{0,2}/|https?://)[^\s"'`\\$]{1,2000}+)["'`](?!\s*+\+)"""
)
_CHARSET = re.compile(r"""charset\s*=\s*["']?([\w-]+)""", re.IGNORECASE)
_JSON_TYPES = ("application/manifest+json", "application/json")
_LARGEST_MANIFEST = 1 << 20
_LONGEST_CACHED = 100_000


def assets_of(url: str, head: bytes, body: bytes, *, is_asset: bool) -> list[str]:
    """The distinct canonical URLs. An asset that is HTML needs none: it is an error page in disguise."""
    headers = [(name.lower(), value) for name, value in parse_head(head)[1]]
    content_type = dict(headers).get("content-type", "")
    kind, path = media_type(content_type, body), url.partition("?")[0]
    found: Iterable[str | None] = ()
    if is_html(kind) and not is_asset:
        links = (link for name, value in headers if name == "link" for link in header_links(value))
        found = [*_resolved(_linked(links), url), *_in_markup(url, body, content_type)]
    elif kind == "image/svg+xml":
        found = _in_markup(url, body, "text/html; charset=utf-8")
    elif kind == "text/css" or (kind == "text/plain" and path.endswith(".css")):
        label = _CHARSET.search(content_type)
        css, _ = decode_stylesheet_bytes(body[:MAX_CSS_BYTES], label and label[1])
        found = _resolved(css_references(css), url)
    elif kind.endswith(("javascript", "ecmascript")):
        found = _resolved(_IMPORT.findall(body.decode(errors="replace")), url)
    elif (kind in _JSON_TYPES or path.endswith(".webmanifest")) and len(body) <= _LARGEST_MANIFEST:
        icons = _members(_member(_json(body), "icons"))
        found = _resolved((_member(icon, "src") for icon in icons), url)
    return [asset for asset in dict.fromkeys(found) if asset and asset != url]


def _in_markup(url: str, body: bytes, content_type: str) -> list[str | None]:
    base, references = None, list[object]()
    for name, attributes, content in start_tags(decode(body, content_type)):
        if name == "base" and base is None:
            base = attributes.get("href")
        elif name == "link":
            references += _linked([attributes])
        elif name == "style":
            references += _in_style(content)
        elif name == "script":
            references += _in_script(attributes.get("type", "").strip().lower()[:50], content)
        references += _in_attributes(name, attributes)
    codec = charset(body, content_type)
    base = canonical(base, url, codec) if base and len(base) <= 2 * MAX_URL_LENGTH else None
    return _resolved(references, base or url, codec)


def _linked(links: Iterable[Mapping[str, str]]) -> Iterator[str | None]:
    for link in links:
        is_needed = not _RELATIONS.isdisjoint(link.get("rel", "").lower().split())
        if is_needed and link.get("as", "").lower() not in _NOT_PRELOADED:
            yield link.get("href")


def _in_attributes(element: str, attributes: Mapping[str, str]) -> Iterator[str]:
    for name, value in attributes.items():
        if name in _URL_ATTRIBUTES.get(element, ()):
            yield value
        elif name == "style":
            yield from _in_style(value)
        elif _SRCSET(name):
            yield from srcset_references(value)
        elif _LAZY(name) and value.startswith("url("):
            yield from _in_style(value)
        elif _LAZY(name) and (element in ("img", "script") or _IMAGE_NAME(value)):
            yield value


def _in_script(kind: str, code: str) -> Iterator[object]:
    if kind == "importmap":
        whole = _json(code)
        for names in (_member(whole, "imports"), *_members(_member(whole, "scopes"))):
            yield from (target for target in _members(names) if not str(target).endswith("/"))
    elif CODE_TYPE.fullmatch(kind):
        yield from _IMPORT.findall(code)


def _in_style(css: str) -> list[str]:
    """A site repeats its inline styles on every page, and parsing them costs more than the rest."""
    return _cached_css(css) if len(css) <= _LONGEST_CACHED else css_references(css[:MAX_CSS_BYTES])


_cached_css = lru_cache(256)(css_references)


def _resolved(references: Iterable[object], base: str, codec: str = "utf-8") -> list[str | None]:
    """An empty reference or a bare fragment means the document itself, whatever its base."""
    texts = dict.fromkeys(one.strip() for one in references if isinstance(one, str))
    return canonical_each(
        (text for text in texts if text and not text.startswith(("#", "data:"))), base, codec
    )


def _json(text: str | bytes) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return None


def _member(value: Any, name: str) -> Any:
    return value.get(name) if isinstance(value, dict) else None


def _members(value: Any) -> Iterable[Any]:
    return value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
