"""The kinds of documents that are read, and how each is known from its bytes or its name."""

import re

from crawler.web.urls import split

PDF, MARKDOWN, CSV, RTF = "application/pdf", "text/markdown", "text/csv", "application/rtf"
_OFFICE = "application/vnd.openxmlformats-officedocument."
_OPEN = "application/vnd.oasis.opendocument."
BY_EXTENSION = {
    "pdf": PDF,
    "docx": f"{_OFFICE}wordprocessingml.document",
    "xlsx": f"{_OFFICE}spreadsheetml.sheet",
    "pptx": f"{_OFFICE}presentationml.presentation",
    "doc": "application/msword",
    "xls": "application/vnd.ms-excel",
    "ppt": "application/vnd.ms-powerpoint",
    "odt": f"{_OPEN}text",
    "ods": f"{_OPEN}spreadsheet",
    "odp": f"{_OPEN}presentation",
    "epub": "application/epub+zip",
    "rtf": RTF,
    "csv": CSV,
    "md": MARKDOWN,
    "markdown": MARKDOWN,
}
TYPES = frozenset(BY_EXTENSION.values())
# Other names that servers give to the same types.
ALIASES = {
    "text/x-markdown": MARKDOWN,
    "application/csv": CSV,
    "text/x-csv": CSV,
    "text/comma-separated-values": CSV,
    "text/rtf": RTF,
}

START_BYTES = 64  # enough for `may_start_document`
_PDF_START = re.compile(rb"(?:\xef\xbb\xbf)?\s{0,32}%PDF-")
_RTF_START, _COMPOUND_START = b"{\\rtf", b"\xd0\xcf\x11\xe0"
# A ZIP archive whose first member belongs to an office file or a book.
_PACKAGE_START = re.compile(
    rb"PK\x03\x04.{26}(?:mimetype|\[Content_Types]|\[trash]|(?:_rels|docProps|word|xl|ppt|customXml"
    rb"|META-INF|OEBPS|EPUB|Configurations2|Thumbnails)/|(?:content|meta|styles|settings)\.xml)",
    re.DOTALL,
)
_PACKAGE_PARTS = {b"word/document": "docx", b"xl/workbook.": "xlsx", b"ppt/presentation.xml": "pptx"}
_PACKAGE_PARTS |= {BY_EXTENSION[name].encode(): name for name in ("odt", "ods", "odp", "epub")}
_PACKAGE_PARTS |= {b"META-INF/container.xml": "epub"}
_LOCKED_STREAM = "EncryptedPackage"  # which kind of file it holds cannot be seen
_STREAMS = {
    "PowerPoint Document": "ppt",
    "WordDocument": "doc",
    "Workbook": "xls",
    _LOCKED_STREAM: "docx",
}


def may_start_document(start: bytes) -> bool:
    """Whether a body that begins so may prove to be a binary document or RTF."""
    return start.startswith((_RTF_START, _COMPOUND_START)) or bool(
        _PDF_START.match(start) or _PACKAGE_START.match(start)
    )


def type_of_bytes(body: bytes) -> str | None:
    """The type of a document with a signature. Nothing is unpacked, so this is safe within the crawl."""
    if not may_start_document(body):
        return None
    if body.startswith(_RTF_START):
        return RTF
    if body.startswith(_COMPOUND_START):
        found = (name for stream, name in _STREAMS.items() if stream.encode("utf-16-le") in body)
    elif body.startswith(b"PK"):
        found = (name for part, name in _PACKAGE_PARTS.items() if part in body)
    else:
        return PDF
    return BY_EXTENSION.get(next(found, ""))


def is_locked_package(body: bytes) -> bool:
    return body.startswith(_COMPOUND_START) and _LOCKED_STREAM.encode("utf-16-le") in body


def type_of_name(url: str) -> str | None:
    """Markdown and CSV have no signature, and many servers have no label for them."""
    named = BY_EXTENSION.get(split(url)[1].partition("?")[0].rpartition(".")[2].lower())
    return named if named in (MARKDOWN, CSV) else None
