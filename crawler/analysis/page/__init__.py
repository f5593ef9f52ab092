"""The analysis of one page, as a pure function. Its libraries load on the first call."""

from typing import Literal, TypedDict

__all__ = ["VERSION", "Analysis", "Image", "Kind", "Link", "analyse_page"]

VERSION = 2  # raise it when stored analyses should be made again

Kind = Literal["content", "list", "login", "error"]


class Image(TypedDict):
    url: str
    alt: str


class Link(TypedDict):
    url: str
    anchor: str


class Analysis(TypedDict):
    title: str
    description: str
    language: str | None  # ISO 639-1
    text: str
    markdown: str
    keywords: list[str]
    summary: str
    images: list[Image]
    links: list[Link]
    kind: Kind


def analyse_page(body: bytes, content_type: str, url: str) -> Analysis:
    """Analyse HTML, XHTML or plain text; any other type has empty fields. `url` only resolves links."""
    from crawler.analysis.page.analyser import analyse

    return analyse(body, content_type, url)
