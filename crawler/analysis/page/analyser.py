"""Puts a page's analysis together."""

import re
from collections.abc import Callable
from urllib.parse import unquote

from crawler.analysis.page import (
    Analysis,
    DocumentAnalysis,
    Image,
    Kind,
    Link,
    kind,
    listing,
    main_text,
    markdown,
    product,
    structured,
    weights,
    words,
    zones,
)
from crawler.analysis.page.blocks import Block
from crawler.analysis.page.inline import image_source
from crawler.analysis.page.tree import Element, text_of
from crawler.web.decoding import charset, decode
from crawler.web.documents import CSV, MARKDOWN, PDF, TYPES
from crawler.web.links import is_html, media_type, sniffed_type
from crawler.web.routes import page_url, route_in
from crawler.web.urls import MAX_URL_LENGTH, canonical, canonical_each

MAX_LABEL = 1000  # characters of a title, description, anchor or alt text
MAX_REFERENCES = 10_000  # links, and images

_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f]")

Detect = Callable[[str, str], str | None]  # the language, from the text and what the page declares


def analyse(
    body: bytes, content_type: str, url: str, content: str, remove: str, detect: Detect = words.language
) -> Analysis:
    media = media_type(content_type, body, url)
    if media in TYPES - {PDF, MARKDOWN} and is_html(
        sniffed_type(body)
    ):  # as many "Word" and "Excel" exports are
        media = "text/html"
    if media == PDF:
        from crawler.analysis.page import pdf  # most workers never need PDFium

        return pdf.analyse(body)
    if media in TYPES:
        return _document(body, media, content_type, url, detect)
    if is_html(media):
        return _html(decode(body, content_type), url, charset(body, content_type), content, remove, detect)
    return _plain(decode(body, content_type) if media == "text/plain" else "", detect)


def _document(body: bytes, media: str, content_type: str, url: str, detect: Detect) -> DocumentAnalysis:
    from crawler.analysis.page import documents

    try:
        if media == CSV:
            found = _plain(decode(body, content_type), detect)
            found.update({"title": "", "summary": "", "markdown": documents.csv_table(found["text"])})
        else:
            found = _html(documents.as_html(body, media, content_type), url, "utf-8", "body", "", detect)
        error = None if found["text"] or media in (CSV, MARKDOWN) else "no_text"
    except documents.UnreadableError as unreadable:
        found, error = _plain(""), str(unreadable)
    name = unquote(url.partition("?")[0].rpartition("/")[2])
    # A workbook's headings only name its sheets.
    is_titled = found["headings"] and "sheet" not in media and "excel" not in media
    found["title"] = found["title"] or _label(found["headings"][0]["text"] if is_titled else name)
    found["kind"], found["product"] = "content", None
    return {**found, "analysis_error": error}


def _plain(source: str, detect: Detect = words.language) -> Analysis:
    text = _CONTROL.sub("", "\n".join(source.splitlines())).rstrip().lstrip("\n")
    blocks = [Block("p", line) for part in re.split(r"\n\s*\n", text) if (line := " ".join(part.split()))]
    title = _label(text.lstrip().partition("\n")[0])[:200]
    language = detect(text, "")
    keywords, summary = words.digest(title, (block.text for block in blocks), language)
    return Analysis(
        title=title,
        description="",
        language=language,
        text=text,
        markdown=markdown.verbatim(text),  # its layout is all its structure
        headings=[],
        keywords=keywords,
        summary=summary,
        images=[],
        links=[],
        kind="error" if len(text) < 300 and kind.is_error(title, blocks) else "content",
        published=None,
        modified=None,
        author=None,
        canonical=None,
        data=None,
        product=None,
    )


def _html(source: str, url: str, codec: str, content: str, remove: str, detect: Detect) -> Analysis:
    page = main_text.read(source)
    root, meta = page.root, page.declared.meta
    document, blocks = main_text.choose(page, content, remove)
    blocks = [block for block in blocks if block.text]
    heading = next((block.text for block in page.blocks if block.tag == "h1"), "")
    title = _label(root.findtext(".//title")) or meta.get("og:title") or _label(heading)
    prose = [b.text for b in blocks if b.tag != "pre" and not b.zone & zones.CAPTION]
    language = detect("\n".join(prose) or title, root.get("lang") or root.get("xml:lang") or "")
    quotable = [block.text for block in blocks if block.tag in ("p", "li")]
    keywords, summary = words.digest(title, prose, language, quotable)
    href = next((element.get("href") for element in root.iter("base") if "href" in element.attrib), "")
    base = (href and len(href) <= MAX_URL_LENGTH and canonical(href, url, codec)) or url
    data = structured.read(root, page.declared.json_ld, base, codec)
    written, headings = markdown.write(document, base, codec)
    return Analysis(
        title=title,
        description=meta.get("description")
        or meta.get("og:description")
        or meta.get("twitter:description", ""),
        language=language,
        text="\n".join(block.text for block in blocks),
        markdown=written,
        headings=headings,
        keywords=keywords,
        summary=summary,
        images=[Image(url=u, alt=alt) for u, alt in _resolve(_images(root), base, codec).items()],
        links=[
            Link(url=link, anchor=anchor)
            for link, anchor in _resolve(_links(root), base, codec, itself=page_url(url)).items()
        ],
        kind=_kind(page, title),
        published=page.declared.published(),
        modified=page.declared.modified(),
        author=page.declared.author(),
        canonical=page.declared.canonical(base, codec),
        data=data if any(data.values()) else None,
        product=product.read(root, data),
    )


def _kind(page: main_text.Reading, title: str) -> Kind:
    if kind.is_error(title, page.blocks):
        return "error"
    if kind.is_login(page.root, title, page.blocks):
        return "login"
    return "list" if listing.is_list(page, weights.LIST) else "content"


def _images(root: Element) -> list[tuple[str, str]]:
    return [
        (source, _label(image.get("alt"))) for image in root.iter("img") if (source := image_source(image))
    ]


def _links(root: Element) -> list[tuple[str, str]]:
    return [
        (
            href,
            text_of(link)[:MAX_LABEL] or _label(next(filter(None, (e.get("alt") for e in link.iter())), "")),
        )
        for link in root.iter("a", "area")
        if (href := link.get("href")) is not None and (not href.startswith("#") or route_in(href))
    ]


def _resolve(
    found: list[tuple[str, str]], base: str, codec: str, itself: str | None = None
) -> dict[str, str]:
    """Each distinct http(s) URL with the first label that it was given."""
    labels: dict[str, str] = {}
    documents = canonical_each((reference for reference, _ in found), base, codec)
    for document, (reference, label) in zip(documents, found, strict=True):
        url = document and document + route_in(reference)
        if url and url != itself and not labels.get(url):
            labels[url] = label
            if len(labels) == MAX_REFERENCES:
                break
    return labels


def _label(text: str | None) -> str:
    return " ".join(text.lstrip()[:MAX_LABEL].split()) if text else ""
