"""The analysis of a PDF. Its Markdown marks where each page begins, as `<!-- page 3 -->`."""

import re
from contextlib import closing, suppress
from datetime import date

import pypdfium2

from crawler.analysis.page import DocumentAnalysis, Heading, words
from crawler.analysis.page.pdf_layout import Paragraph, paragraphs
from crawler.analysis.page.pdf_lines import Line, lines_of

_LONGEST_LABEL = 200
_LOCKED = (pypdfium2.raw.FPDF_ERR_PASSWORD, pypdfium2.raw.FPDF_ERR_SECURITY)
_MARKUP = re.compile(r"[\\`*\[\]<|~]|(?<![^\W_])_|_(?![^\W_])|&(?=#?\w+;)|^[#>+=-]|#$")
_LIST_NUMBER = re.compile(r"^(\d+)([.)](?: |$))")
_DATE = re.compile(r"(?:D:)?(\d{4})(\d\d)(\d\d)")
# What a program puts in place of a title.
_NO_TITLE = re.compile(r"untitled\b.*|.*\.(?:docx?|dvi|indd|odt|pdf|pptx?|ps|rtf|tex|xlsx?)", re.IGNORECASE)


def analyse(body: bytes) -> DocumentAnalysis:
    try:
        with closing(pypdfium2.PdfDocument(body)) as document:
            lines = [_lines(document, number) for number in range(len(document))]
            declared = {key: _declared(document, key) for key in pypdfium2.PdfDocument.METADATA_KEYS}
    except pypdfium2.PdfiumError as error:
        return _analysis([], {}, "encrypted" if error.err_code in _LOCKED else "damaged")
    return _analysis(paragraphs(lines), declared, None if any(lines) else "no_text")


def _lines(document: pypdfium2.PdfDocument, number: int) -> list[Line]:
    try:
        return list(lines_of(document[number]))
    except pypdfium2.PdfiumError:  # the other pages may be sound
        return []


def _declared(document: pypdfium2.PdfDocument, key: str) -> str:
    try:
        text = " ".join(document.get_metadata_value(key).split())
    except UnicodeDecodeError:
        return ""
    return "".join(filter(str.isprintable, text[:_LONGEST_LABEL]))


def _analysis(pages: list[list[Paragraph]], declared: dict[str, str], error: str | None) -> DocumentAnalysis:
    everything = [paragraph for page in pages for paragraph in page]
    prose = [text for tag, text in everything if tag != "pre"]
    title = declared.get("Title", "")
    if not title or _NO_TITLE.fullmatch(title):
        title = _first_heading(next(filter(None, pages), []))
    language = words.language("\n".join(prose) or title)
    keywords, summary = words.digest(title, prose, language, [text for tag, text in everything if tag == "p"])
    blocks: list[str] = []
    headings: list[Heading] = []
    for number, page in enumerate(pages, 1):
        blocks += [f"<!-- page {number} -->", *map(_markdown, page)] if page else []
        headings += [
            Heading(level=int(tag[1]), text=text, anchor=f"page={number}")
            for tag, text in page
            if tag[0] == "h"
        ]
    return DocumentAnalysis(
        title=title,
        description=declared.get("Subject", ""),
        language=language,
        text="\n".join(text for _, text in everything).replace("\t", " | "),
        markdown="\n\n".join(blocks),
        headings=headings,
        keywords=keywords,
        summary=summary,
        images=[],
        links=[],
        kind="content",
        published=_date(declared.get("CreationDate", "")),
        modified=_date(declared.get("ModDate", "")),
        author=declared.get("Author") or None,
        canonical=None,
        data=None,
        product=None,
        analysis_error=error,
    )


def _first_heading(page: list[Paragraph]) -> str:
    """The page's first heading of the highest level, or else its first line."""
    best = min(page, key=lambda paragraph: paragraph.tag if paragraph.tag[0] == "h" else "p", default=None)
    return best.text.partition("\n")[0].replace("\t", " ").strip()[:_LONGEST_LABEL] if best else ""


def _markdown(paragraph: Paragraph) -> str:
    tag, text = paragraph
    if tag == "pre":
        fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
        return f"{fence}\n{text}\n{fence}"
    text = _MARKUP.sub(r"\\\g<0>", text)
    if tag == "table":
        head, *rows = (line.split("\t") for line in text.split("\n"))
        return "\n".join(f"| {' | '.join(cells)} |" for cells in (head, ["---"] * len(head), *rows))
    if tag[0] == "h":
        return f"{'#' * int(tag[1])} {text}"
    return "- " * (tag == "li") + _LIST_NUMBER.sub(r"\1\\\2", text)


def _date(text: str) -> str | None:
    with suppress(ValueError):
        if found := _DATE.match(text):
            return date(*map(int, found.groups())).isoformat()
    return None
