"""A page's links, title, text and robots directives. This runs for every page of a crawl."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache

from crawler.web import documents, fallback_tokenizer, markup, skimmer
from crawler.web.decoding import charset, decode
from crawler.web.link_relations import header_links, leads_to_page
from crawler.web.routes import is_route, page_url, route_in
from crawler.web.script_redirects import redirect_targets
from crawler.web.scripted_links import embedded_document, may_act, scripted_references
from crawler.web.urls import MAX_URL_LENGTH, canonical, canonical_each, split

# Labels that say only "save this file". Object stores and download scripts put them on documents.
DOWNLOAD_TYPES = frozenset(
    ["binary/octet-stream"]
    + [
        f"application/{name}"
        for name in ("octet-stream", "download", "x-download", "force-download", "x-pdf")
    ]
)

_EXCEL = documents.BY_EXTENSION["xls"]  # which Windows also calls CSV
_HTML_TYPES = ("text/html", "application/xhtml+xml")
_UNKNOWN_TYPES = ("", "unknown/unknown", "application/unknown", "*/*")
_HTML_START = re.compile(
    rb"\s*(?:<\?xml[^>]*>\s*(?=<!|<html))?<(?:!--|(?:!doctype\s+html|html|head|body|title|meta|link|base"
    rb"|script|style|iframe|frameset|div|span|table|font|h[1-6]|ul|br|a|b|p)[\s/>])",
    re.IGNORECASE,
)
_SIGNATURES = (
    (b"\x89PNG\r\n", "image/png"),
    (b"\xff\xd8\xff", "image/jpeg"),
    (b"GIF8", "image/gif"),
    (b"\x1f\x8b", "application/gzip"),
    (b"PK\x03\x04", "application/zip"),
    (b"<?xml", "text/xml"),
)
_OTHER_IMAGE = re.compile(rb"RIFF.{4}WEBP|.{4}ftypavi[fs]", re.DOTALL)
_BINARY = re.compile(rb"[\x00-\x08\x0b\x0e-\x1a\x1c-\x1f]")
_REFRESH = re.compile(r"\s*+[\d.]++(?=[\s;,])\s*+[;,]?\s*+(?:url\s*+=\s*+)?(.+)", re.IGNORECASE | re.DOTALL)
_SELF_CLOSED = re.compile(rb"<(script|style|title|textarea|iframe)((?:\s[^<>]*)?)/>")
_COMMON_OTHER_RELATIONS = frozenset(  # passed over at once, for speed
    ("stylesheet", "icon", "shortcut icon", "apple-touch-icon", "preload", "preconnect", "dns-prefetch", None)
)
_SCRIPT = re.compile(rb"<(?:script|body[^<>]*?onload)", re.IGNORECASE)
_SCRIPTED = frozenset(markup.SCRIPTED)
_ROUTE_LIKE_ID = re.compile(rb"""\s(?:id|name)=["']?+([/!][^\s"'<>]*+)""")
# A page with more links or characters of text than these does not depend on its scripts.
_FEW_LINKS = 10
_LITTLE_TEXT = 300
_VALUED_DIRECTIVES = ("unavailable_after", "max-snippet", "max-image-preview", "max-video-preview")


@dataclass(slots=True)
class ParsedPage:
    links: list[str] = field(default_factory=list)  # distinct, canonical, in document order
    anchors: dict[str, str] = field(default_factory=dict)  # link -> its text, when asked for
    title: str = ""
    text: str = ""
    canonical: str = ""  # the URL that its rel=canonical names
    noindex: bool = False
    nofollow: bool = False
    over_limit: int = 0  # links dropped beyond max_links
    may_act: int = 0  # addresses of buttons that are left out, as they may buy, delete or the like
    withheld: bool = False  # it has links, and `nofollow` forbids them all
    needs_javascript: bool = False  # it has scripts, but little text and no link into its own site


def parse_page(
    body: bytes,
    url: str,
    content_type: str,
    *,
    robots_tags: Sequence[str] = (),
    link_headers: Sequence[str] = (),
    refresh: str = "",
    agent: str = "opic",
    max_links: int = 10_000,
    anchors: bool = False,
    obey: bool = True,
    text: bool = True,
    scripts: bool = False,
    buttons: bool = True,
    listed: Sequence[str] = (),
) -> ParsedPage:
    """Parse the page fetched from `url`.

    `robots_tags`, `link_headers` and `refresh` are its X-Robots-Tag, Link and Refresh header values.
    With `scripts`, the scripts of a nearly empty page are searched for a redirect. Without `buttons`, no
    address is taken from a handler or the like. `listed` are the references of a file that is not HTML.

    Without `text` and `anchors` it is quicker, and the title and text may be empty.
    """
    result = ParsedPage()
    agent = agent.lower()
    if obey:
        for value in robots_tags:
            _obey_header(result, value, agent)
    kind = media_type(content_type, body)
    result.canonical = _header_canonical(url, link_headers) if link_headers else ""
    from_headers = _header_links(url, link_headers, refresh, obey) if link_headers or refresh else {}
    if kind not in _HTML_TYPES:
        if (from_headers or listed) and not result.nofollow:
            _add_links(
                result, from_headers | dict.fromkeys(listed, ""), url, url, "utf-8", max_links, anchors
            )
        return result

    codec = charset(body, content_type)
    if codec != "utf-8":  # the HTML parser reads UTF-8 bytes
        body = decode(body, f"{kind}; charset={codec}").encode()
    page = _read(body, kind, anchors, text)
    result.title = " ".join(page.title.lstrip()[: markup.MAX_LABEL].split())
    result.text = page.text
    result.canonical = result.canonical or _declared_canonical(page, url, codec)

    base = None
    references = dict(from_headers)
    unseen = set(from_headers)  # references that a reader of the page is not shown
    for name, attributes, label in page.elements:
        if obey and "rel" in attributes and name != "link" and "nofollow" in _words(attributes["rel"]):
            result.withheld = True
            continue
        if not _SCRIPTED.isdisjoint(attributes) or "cript:" in (attributes.get("href") or ""):
            for target in scripted_references(attributes):
                if buttons and not may_act(target, attributes, "" if name == "a" else label, url):
                    references.setdefault(target, label)
                else:
                    result.may_act += 1
        if name == "a" or name == "area":
            reference = attributes.get("href")
        elif name == "link":
            if reference := _related_page(attributes, obey):
                unseen.add(reference)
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
        elif name == "object" or name == "embed":
            reference = embedded_document(name, attributes)
        else:
            reference = (name.endswith("frame") and attributes.get("src")) or None
        if reference is None:
            continue
        if "#" in reference and not _leads_to_route(reference, body):
            # The `#` stays, so that a space before it is still inside the URL.
            reference = reference[: reference.index("#") + 1]
        if not references.get(reference):
            references[reference] = label or (anchors and attributes.get("alt")) or ""

    # An endless base would be copied into every link.
    base = (canonical(base, url, codec) if base and len(base) <= 2 * MAX_URL_LENGTH else None) or url
    few_links = len(references) - len(unseen) <= _FEW_LINKS
    if scripts and few_links and _is_short(page.text):
        shown = canonical_each(references.keys() - unseen, base, codec)
        leads_on = any(link and link != url and split(link)[0] == split(url)[0] for link in shown)
        if (not leads_on or b"location" in body) and _SCRIPT.search(body):
            whole_text = page.text or _read(body, kind, False, True).text  # a skimmed page has none
            code = markup.scripts(body) if _is_short(whole_text) else []
            targets = list(redirect_targets("\n;".join(code)))
            references = dict.fromkeys(targets, "") | references
            result.needs_javascript = bool(code) and not targets and not leads_on
    if not result.nofollow:
        _add_links(result, references, url, base, codec, max_links, anchors)
    result.withheld = not result.links and (result.withheld or (result.nofollow and bool(references)))
    return result


def is_html(content_type: str) -> bool:
    return media_type(content_type) in _HTML_TYPES


def media_type(content_type: str, body: bytes = b"", url: str = "") -> str:
    """The lower-case type without parameters. The body decides for a document, and if the header names none.

    With the URL, a text that is named as Markdown or CSV gets that type in place of a vague one.
    """
    kind = content_type.partition(";")[0].partition(",")[0].strip().lower()
    kind = documents.ALIASES.get(kind, kind)
    if not body:
        return kind
    if found := documents.type_of_bytes(body):
        return found
    named = documents.type_of_name(url) if url and is_vague(kind) else None
    if named and sniffed_type(body).startswith("text/"):
        return named
    if kind == _EXCEL and sniffed_type(body) == "text/plain":
        return documents.CSV
    return sniffed_type(body) if kind in _UNKNOWN_TYPES else kind


def is_vague(label: str) -> bool:
    """Whether servers put this type on Markdown or CSV."""
    return label in DOWNLOAD_TYPES or label in (*_UNKNOWN_TYPES, "text/plain", _EXCEL)


def sniffed_type(body: bytes) -> str:
    """The media type that the start of a body suggests."""
    if found := documents.type_of_bytes(body):
        return found
    start = decode(body[:1024], "text/plain; charset=utf-8").encode()
    if _HTML_START.match(start):
        return "text/html"
    if _OTHER_IMAGE.match(body):
        return "image/webp" if body.startswith(b"RIFF") else "image/avif"
    for signature, sniffed in _SIGNATURES:
        if body.removeprefix(b"\xef\xbb\xbf").startswith(signature):
            return sniffed
    return "application/octet-stream" if _BINARY.search(start) else "text/plain"


def _read(body: bytes, kind: str, anchors: bool, text: bool) -> markup.Markup:
    body = body.removeprefix(b"\xef\xbb\xbf")
    if kind != "text/html":
        # In XHTML <script/> is complete; an HTML parser would take the rest of the page for its content.
        body = _SELF_CLOSED.sub(rb"<\1\2></\1>", body)
    if not text and not anchors and (skimmed := skimmer.skim(body)):
        return skimmed
    if markup.suits_a_tree(body):
        return markup.parse(body, anchors)
    return fallback_tokenizer.scan(body.decode("utf-8", "replace"), anchors)


def _header_links(url: str, link_headers: Sequence[str], refresh: str, obey: bool) -> dict[str, str]:
    """They are made absolute here, because the page's <base> does not apply to them."""
    references = [_related_page(link, obey) for value in link_headers for link in header_links(value)]
    links = canonical_each(filter(None, [_refresh_target(refresh), *references]), url)
    return dict.fromkeys(filter(None, links), "")


def _related_page(attributes: Mapping[str, str | None], obey: bool) -> str | None:
    if (rel := attributes.get("rel")) in _COMMON_OTHER_RELATIONS:
        return None
    relations = _words(rel)
    followed = leads_to_page(relations, attributes) and not (obey and "nofollow" in relations)
    return attributes.get("href") if followed else None


def _leads_to_route(reference: str, body: bytes) -> bool:
    """A fragment that leads within a page without scripts, or to one of its elements, is an anchor."""
    if not is_route(reference):
        return False
    address, _, fragment = reference.partition("#")
    if address:
        return True
    has_scripts, ids = _anchors_in(body)
    return has_scripts and fragment.encode(errors="replace") not in ids


@lru_cache(1)
def _anchors_in(body: bytes) -> tuple[bool, set[bytes]]:
    return _SCRIPT.search(body) is not None, set(_ROUTE_LIKE_ID.findall(body))


def _is_short(text: str) -> bool:
    return len(" ".join(text.split(maxsplit=_LITTLE_TEXT))) < _LITTLE_TEXT


def _add_links(
    result: ParsedPage, references: dict[str, str], url: str, base: str, codec: str, limit: int, anchors: bool
) -> None:
    itself, resolved = page_url(url), canonical_each(references, base, codec)
    labels = list(references.values())
    if "#/" in (joined := "".join(references)) or "#!" in joined:
        # A route's document is a link too, for a crawl that follows no routes.
        for at, reference in enumerate(references):
            if (document := resolved[at]) and (route := route_in(reference)):
                resolved[at] = document + route
                resolved.append(document)
                labels.append("")
    if not anchors and len(resolved) <= limit:
        result.links = [link for link in dict.fromkeys(resolved) if link and link != itself]
        return
    links: dict[str, str] = {}
    dropped: set[int] = set()
    for link, label in zip(resolved, labels, strict=True):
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


def _header_canonical(url: str, link_headers: Sequence[str]) -> str:
    links = (link for value in link_headers for link in header_links(value))
    named = (canonical(link["href"], url) for link in links if "canonical" in _words(link.get("rel")))
    return next(named, None) or ""


def _declared_canonical(page: markup.Markup, url: str, codec: str) -> str:
    """Only one before the first link counts, as a later one may lie in text that a visitor wrote."""
    base = reference = None
    for name, attributes, _ in page.elements:
        if name == "a":
            break
        if name == "base":
            base = base or attributes.get("href")
        elif name == "link" and not reference and "canonical" in _words(attributes.get("rel")):
            reference = attributes.get("href")
    if not reference:
        return ""
    return canonical(reference, (base and canonical(base, url, codec)) or url, codec) or ""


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
