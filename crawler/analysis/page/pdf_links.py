"""The links in a PDF. A crawl reads them in an analysis process, where a bad file harms nothing else."""

import ctypes
from collections.abc import Iterator
from contextlib import closing, suppress
from itertools import islice
from typing import Any

import pypdfium2
from pypdfium2 import raw

_MOST_LINKS = 100_000
_LONGEST = 8192


def read_links(body: bytes, *_: str) -> dict[str, Any]:
    """The references, as the file has them."""
    found: dict[str, None] = {}
    with suppress(pypdfium2.PdfiumError), closing(pypdfium2.PdfDocument(body)) as document:
        found = dict.fromkeys(filter(None, islice(_references(document), _MOST_LINKS)))
    return {"links": list(found)}


def _references(document: pypdfium2.PdfDocument) -> Iterator[str]:
    for number in range(len(document)):
        with suppress(pypdfium2.PdfiumError), closing(document[number]) as page:  # the others may be sound
            at, link = ctypes.c_int(), raw.FPDF_LINK()
            while raw.FPDFLink_Enumerate(page, at, ctypes.byref(link)):
                yield _target(document, raw.FPDFLink_GetAction(link))


def _target(document: pypdfium2.PdfDocument, action: object) -> str:
    text, kind = ctypes.create_string_buffer(_LONGEST), raw.FPDFAction_GetType(action)
    if kind == raw.PDFACTION_URI:
        raw.FPDFAction_GetURIPath(document, action, text, _LONGEST)
    elif kind == raw.PDFACTION_REMOTEGOTO:
        raw.FPDFAction_GetFilePath(action, text, _LONGEST)
    return text.value.decode(errors="replace")
