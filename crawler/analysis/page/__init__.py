"""The analysis of one page, as a pure function. Its libraries load on the first call.

`python -m benchmarks.extraction` measures a change on labelled pages and on Debian's manuals, and
`benchmarks.extraction_manuals` on any other manual. After a change to the signs of a listing,
`benchmarks.extraction_fit` refits that model. Raise `VERSION` when stored analyses should be made again.
"""

from typing import Any, Literal, NamedTuple, TypedDict

__all__ = [
    "VERSION",
    "Analysis",
    "Content",
    "Data",
    "DocumentAnalysis",
    "Heading",
    "Image",
    "Kind",
    "Link",
    "Product",
    "analyse_page",
]

VERSION = 6  # raise it when stored analyses should be made again

Kind = Literal["content", "list", "login", "error"]


class Image(TypedDict):
    url: str
    alt: str


class Link(TypedDict):
    url: str
    anchor: str


class Heading(TypedDict):
    level: int
    text: str
    anchor: str  # the fragment that leads to it on the page, without `#`; or empty


class Data(TypedDict):
    """Microdata has the form of JSON-LD. A property that is given several times has a list."""

    json_ld: list[dict[str, Any]]
    microdata: list[dict[str, Any]]
    open_graph: dict[str, Any]


class Product(TypedDict):
    name: str | None
    price: str | None  # an exact decimal, such as "12.50"
    currency: str | None  # ISO 4217
    sku: str | None
    availability: str | None  # as schema.org names it, such as "InStock"


class Analysis(TypedDict):
    title: str
    description: str
    language: str | None  # ISO 639-1
    text: str
    markdown: str
    headings: list[Heading]  # those of the Markdown, in order
    keywords: list[str]
    summary: str
    images: list[Image]
    links: list[Link]
    kind: Kind
    published: str | None  # ISO 8601
    modified: str | None
    author: str | None
    canonical: str | None
    data: Data | None
    product: Product | None


class DocumentAnalysis(Analysis):
    analysis_error: str | None  # "encrypted", "damaged", "too_large" or "no_text"


class Content(NamedTuple):
    """What two copies of a page are compared by."""

    title: str
    lines: list[str]
    links: list[str]
    images: list[str]
    formatting: int = 0  # a hash of where emphasis, headings, pictures and the like stand


def analyse_page(body: bytes, content_type: str, url: str, content: str = "", remove: str = "") -> Analysis:
    """Analyse HTML, XHTML, plain text or a document; any other type has empty fields. Nothing is fetched.

    `content` and `remove` are lists of CSS selectors: the main regions, and the parts to leave out.
    If `content` matches nothing, the regions are found automatically.
    """
    from crawler.analysis.page.analyser import analyse

    return analyse(body, content_type, url, content, remove)


def analyse_without_language(
    body: bytes, content_type: str, url: str, content: str = "", remove: str = ""
) -> Analysis:
    """For one page's text: the model of languages takes longer to load than all the rest."""
    from crawler.analysis.page.analyser import analyse

    return analyse(body, content_type, url, content, remove, lambda *_: None)
