"""Puts a page's analysis together."""

import trafilatura

from crawler.analysis.page import Analysis, words
from crawler.web import charsets, links


def analyse(body: bytes, content_type: str, url: str) -> Analysis:
    outline = links.outline(body, url, content_type, anchors=True, obey=False)
    text = charsets.decode(body, content_type)
    if links.is_html(links.media_type(content_type, body)):
        text = trafilatura.extract(text) or " ".join(outline.text.split())
    language = words.language(text)
    keywords, summary = words.digest(outline.title, text.splitlines(), language)
    return Analysis(
        title=outline.title,
        description="",
        language=language,
        text=text,
        markdown=text,
        keywords=keywords,
        summary=summary,
        images=[],
        links=[{"url": u, "anchor": a} for u, a in outline.anchors.items()],
        kind="content",
    )
