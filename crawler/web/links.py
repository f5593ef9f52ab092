"""A page's links, title, text and robots directives. This runs for every page of a crawl."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from crawler.web import fallback_tokenizer, markup, skimmer
from crawler.web.decoding import charset, decode
from crawler.web.urls import MAX_URL_LENGTH, canonical, canonical_each

_HTML_TYPES = ("text/html", "application/xhtml+xml")
_UNKNOWN_TYPES = ("", "unknown/unknown", "application/unknown", "*/*")
_HTML_START = re.compile(
    rb"\s*(?:<\?xml[^>]*>\s*(?=<!|<html))?<(?:!--|(?:!doctype\s+html|html|head|body|title|meta|link|base"
    rb"|script|style|iframe|frameset|div|span|table|font|h[1-6]|ul|br|a|b|p)[\s/>])",
    re.IGNORECASE,
)
_SIGNATURES = (
    (b"%PDF-", "application/pdf"),
    (b"\x89PNG\r\n", "image/png"),
    (b"\xff\xd8\xff", "image/jpeg"),
    (b"GIF8", "image/gif"),
    (b"\x1f\x8b", "application/gzip"),
    (b"PK\x03\x04", "application/zip"),
    (b"<?xml", "text/xml"),
)
_BINARY = re.compile(rb"[\x00-\x08\x0b\x0e-\x1a\x1c-\x1f]")
_REFRESH = re.compile(r"\s*+[\d.]++(?=[\s;,])\s*+[;,]?\s*+(?:url\s*+=\s*+)?(.+)", re.IGNORECASE | re.DOTALL)
_SELF_CLOSED = re.compile(rb"<(script|style|title|textarea|iframe)((?:\s[^<>]*)?)/>")
_VALUED_DIRECTIVES = ("unavailable_after", "max-snippet", "max-image-preview", "max-video-preview")


@dataclass(slots=True)
class ParsedPage:
    links: list[str] = field(default_factory=list)  # distinct, canonical, in document order
    anchors: dict[str, str] = field(default_factory=dict)  # link -> its text, when asked for
    title: str = ""
    text: str = ""
    noindex: bool = False
    nofollow: bool = False
    over_limit: int = 0  # links dropped beyond max_links


def parse_page(
    body: bytes,
    url: str,
    content_type: str,
    *,
    robots_tags: Sequence[str] = (),
    agent: str = "opic",
    max_links: int = 10_000,
    anchors: bool = False,
    obey: bool = True,
    text: bool = True,
) -> ParsedPage:
    """Parse the page fetched from `url`. `robots_tags` are its X-Robots-Tag header values.

    Without `text` and `anchors` it is quicker, and the title and text may be empty.
    """
    result = ParsedPage()
    agent = agent.lower()
    if obey:
        for value in robots_tags:
            _obey_header(result, value, agent)
    kind = media_type(content_type, body)
    if kind not in _HTML_TYPES:
        return result

    codec = charset(body, content_type)
    if codec != "utf-8":  # the HTML parser reads UTF-8 bytes
        body = decode(body, f"{kind}; charset={codec}").encode()
    page = _read(body, kind, anchors, text)
    result.title = " ".join(page.title.lstrip()[: markup.MAX_LABEL].split())
    result.text = page.text

    base = None
    references: dict[str, str] = {}
    for name, attributes, label in page.elements:
        if name == "a" or name == "area":
            reference = attributes.get("href")
            if obey and "rel" in attributes and "nofollow" in _words(attributes["rel"]):
                continue
        elif name == "link":
            reference = attributes.get("href") if "canonical" in _words(attributes.get("rel")) else None
        elif name == "meta":
            if obey and (attributes.get("name") or "").strip().lower() in ("robots", agent):
                _obey(result, attributes.get("content"))
            if (attributes.get("http-equiv") or "").lower() != "refresh":
                continue
            reference = _refresh_target(attributes.get("content") or "")
        elif name == "base":
            if base is None and "href" in attributes:
                base = attributes["href"] or ""
            continue
        else:
            reference = attributes.get("src") or None
        if reference is None:
            continue
        if "#" in reference:
            # The `#` stays, so that a space before it is still inside the URL.
            reference = reference[: reference.index("#") + 1]
        if not references.get(reference):
            references[reference] = label or (anchors and attributes.get("alt")) or ""

    if not result.nofollow:
        # An endless base would be copied into every link.
        base = canonical(base, url, codec) if base and len(base) <= 2 * MAX_URL_LENGTH else None
        _add_links(result, references, url, base or url, codec, max_links, anchors)
    return result


def is_html(content_type: str) -> bool:
    return media_type(content_type) in _HTML_TYPES


def media_type(content_type: str, body: bytes = b"") -> str:
    """The lower-case type without parameters, judged from the body when the header names none."""
    kind = content_type.partition(";")[0].partition(",")[0].strip().lower()
    if kind not in _UNKNOWN_TYPES or not body:
        return kind
    start = decode(body[:1024], "text/plain; charset=utf-8").encode()
    if _HTML_START.match(start):
        return "text/html"
    for signature, sniffed in _SIGNATURES:
        if body.removeprefix(b"\xef\xbb\xbf").startswith(signature):
            return sniffed
    return "application/octet-stream" if _BINARY.search(start) else "text/plain"


def _read(body: bytes, kind: str, anchors: bool, text: bool) -> markup.Markup:
    body = body.removeprefix(b"\xef\xbb\xbf")
    if kind != "text/html":
        # In XHTML <script/> is complete; an HTML parser would take the rest of the page for its content.
        body = _SELF_CLOSED.sub(rb"<\1\2></\1>", body)
    if not text and not anchors:
        body = skimmer.skim(body) or body
    if markup.suits_a_tree(body):
        return markup.parse(body, anchors)
    return fallback_tokenizer.scan(body.decode("utf-8", "replace"), anchors)


def _add_links(
    result: ParsedPage, references: dict[str, str], url: str, base: str, codec: str, limit: int, anchors: bool
) -> None:
    itself = canonical(url)
    links: dict[str, str] = {}
    dropped: set[int] = set()
    for link, label in zip(canonical_each(references, base, codec), references.values(), strict=True):
        if link is None or link == itself:
            continue
        if len(links) >= limit and link not in links:
            dropped.add(hash(link))
        elif not links.get(link):
            links[link] = label and " ".join(label[: markup.MAX_LABEL].split())
    result.links = list(links)
    result.over_limit = len(dropped)
    if anchors:
        result.anchors = links


def _words(value: str | None) -> list[str]:
    return value[:1000].lower().replace(",", " ").replace(";", " ").split() if value else []


def _obey(result: ParsedPage, directives: str | None) -> None:
    # The `none` of `max-image-preview: none` is not the directive of that name.
    words = _words(re.sub(r":\s+", ":", directives or ""))
    result.noindex |= "noindex" in words or "none" in words
    result.nofollow |= "nofollow" in words or "none" in words


def _obey_header(result: ParsedPage, value: str, agent: str) -> None:
    applies = True
    for part in value.lower().split(","):
        name, colon, rest = part.partition(":")
        name = name.strip()
        if colon and name not in _VALUED_DIRECTIVES and " " not in name:
            applies, part = name in (agent, "*", "robots"), rest
        if applies:
            _obey(result, part)


def _refresh_target(content: str) -> str | None:
    found = _REFRESH.match(content)
    if found is None:
        return None
    target = found[1]
    return target[1:].partition(target[0])[0] if target[0] in "'\"" else target
