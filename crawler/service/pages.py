"""Queries about single pages. They need the records and bodies, which only a store has."""

from msgspec import structs

from crawler.analysis.results import Results
from crawler.analysis.value import values_of
from crawler.errors import OpicError
from crawler.export.rows import Row, page_row, url_of
from crawler.service.history import analysis_of, copies_of, copy_at
from crawler.service.lookup import known_page, lacking
from crawler.store.reading import along_redirects
from crawler.store.records import UNIT, Page, PageFlag
from crawler.store.store import Store
from crawler.store.versions import Copy
from crawler.web.headers import header_value, parse_head
from crawler.web.urls import redact

# Fields of the record that the row already holds under a plainer name.
_RENAMED = ("id", "media_type", "points_to")


def title(store: Store, page: Page) -> str | None:
    from crawler.web.links import parse_page  # most commands never parse a page

    page, head, body = store.read_content(page)
    if not body:
        return None
    content_type = header_value(head, "content-type") or store.labels[page.media_type]
    return parse_page(body, store.index.url(page), content_type).title or None


def details(store: Store, text: str) -> Row:
    """The document of `opic show --json`."""
    url, page = known_page(store, text)
    page, head, _ = store.read_content(page)
    record = page_row(store, page, url) | {"value": values_of(store).of(page), "title": title(store, page)}
    record["canonical"] = url_of(store, page.canonical)
    record["links"] = len(store.index.links(page.id))
    with Results(store) as results:
        if analysis := results.get(page):
            analysis["near_duplicate_of"] = url_of(store, analysis["near_duplicate_of"] or 0)
    record |= {
        name: value for name, value in structs.asdict(page).items() if name not in (*record, *_RENAMED)
    }
    record["cash"] = page.cash / UNIT
    record["flags"] = [
        name.lower() for name, bit in vars(PageFlag).items() if name.isupper() and page.flags & bit
    ]
    status_line, headers = parse_head(head)
    headers = [(name, redact(value)) for name, value in headers]
    return record | {"status_line": status_line or None, "headers": headers, "analysis": analysis}


def analysis(store: Store, page: Page, copy: Copy | None = None) -> Row | None:
    """Of a page or one of its earlier copies; None if its type has no text. It is made now if need be."""
    from crawler.analysis.runner import analysed

    if copy and copy.ended:
        return analysis_of(store, store.index.url(page), copy)
    [(_, found)] = analysed(store, [page], workers=1)
    return found


def markdown(store: Store, text: str, moment: float | None) -> Row:
    """The analysis of a page, after any redirects, or of its copy at a time. It must have some text."""
    if moment is None:
        url, first = known_page(store, text)
        if not (chain := list(along_redirects(store, first)))[-1].body_at:
            raise lacking(store, url, chain, "body")
        found = analysis(store, chain[-1])
    else:
        url, copies = copies_of(store, text)
        found = analysis(store, known_page(store, url)[1], copy_at(url, copies, moment))
    if not found or not (found["markdown"] or found["title"] or found["analysis_error"]):
        raise OpicError(f"{url} has no text; without --markdown you get its body")
    if not found["markdown"] and found["analysis_error"]:
        raise OpicError(f"cannot read {url}: {found['analysis_error']}")
    return found


def content(store: Store, text: str) -> tuple[bytes, str]:
    """A page's body and Content-Type, after any redirects."""
    url, page = known_page(store, text)
    chain = list(along_redirects(store, page))
    chain[-1], head, body = store.read_content(chain[-1])
    if body is None:
        raise lacking(store, url, chain, "body")
    return body, header_value(head, "content-type")
