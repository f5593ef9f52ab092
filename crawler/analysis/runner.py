"""Feeds a store's pages to the worker pool and saves the results."""

from collections import deque
from collections.abc import Generator, Iterable, Iterator
from concurrent.futures import Future
from contextlib import closing

from crawler.analysis import selectors
from crawler.analysis.pool import Pool
from crawler.analysis.results import Result, Results, originals
from crawler.store.lock import is_locked
from crawler.store.problems import Progress
from crawler.store.records import Page
from crawler.store.store import Store
from crawler.web.headers import header_value

# Read far enough ahead that one slow page does not leave the other workers idle.
_AHEAD_PER_WORKER = 64
_AHEAD_BYTES = 64 << 20

Analysed = Generator[tuple[Page, Result | None], None, None]
_Answer = Future[Result] | Result | None


def analysed(store: Store, pages: Iterable[Page], workers: int | None = None) -> Analysed:
    """Yield the pages in the same order, each with its result, or with None if its type has no analysis.

    If a running crawl has replaced a page's body, the newer record comes back. Closing the iterator
    ends the workers.
    """
    with Results(store) as results, closing(Pool(workers)) as pool:
        yield from stream(store, results, pool, pages)


def analyse_store(store: Store, progress: Progress, workers: int | None = None) -> int:
    """Analyse whatever has no result, then group near-duplicates. Return how many pages were analysed."""
    with Results(store) as results:
        done = _analyse_missing(store, results, progress, workers)
        if results.was_discarded:  # perhaps along with results that had been passed over
            done += _analyse_missing(store, results, progress, workers)
    return done


def _analyse_missing(store: Store, results: Results, progress: Progress, workers: int | None) -> int:
    total, done = sum(1 for _ in missing(store, results)), 0
    progress("pages", 0, total)
    pages = missing(store, results) if total else ()
    with closing(Pool(workers)) as pool, closing(stream(store, results, pool, pages)) as answers:
        for _, result in answers:
            done += result is not None
            progress("pages", done, max(done, total))
    results.save()
    if store.writable or (store.is_current and not is_locked(store.directory)):
        results.drop_stale()
    results.revise_kinds()
    results.group(progress)
    return done


def missing(store: Store, results: Results, changed_since: float = 0) -> Iterator[Page]:
    for doc_id in originals(store, changed_since):
        page = store.pages[doc_id]
        if results.analysable(page) and not results.has(page):
            yield page


def stream(store: Store, results: Results, pool: Pool, pages: Iterable[Page]) -> Analysed:
    """As `analysed`, with the caller's results and pool."""
    waiting: deque[tuple[Page, _Answer]] = deque()
    held = 0

    def take() -> tuple[Page, Result | None]:
        nonlocal held
        page, answer = waiting.popleft()
        held -= page.length
        if not isinstance(answer, Future):
            return page, answer
        return page, results.put(page, answer.result()) | {"near_duplicate_of": None}

    def is_due() -> bool:
        answer = waiting[0][1]
        full = len(waiting) >= _AHEAD_PER_WORKER * pool.size or held > _AHEAD_BYTES
        return full or not isinstance(answer, Future) or answer.done()

    try:
        for page in pages:
            waiting.append(_begin(store, results, pool, page, waiting))
            held += waiting[-1][0].length
            while waiting and is_due():
                yield take()
        while waiting:
            yield take()
    finally:
        for page, answer in waiting:
            if isinstance(answer, Future) and answer.done() and not answer.exception():
                results.put(page, answer.result())


def _begin(
    store: Store, results: Results, pool: Pool, page: Page, waiting: Iterable[tuple[Page, _Answer]]
) -> tuple[Page, _Answer]:
    """Find the page's result in the database or among the waiting pages, or else submit the page."""
    owner, result = page.points_to or page.id, results.get(page)
    if (result and not (result["analysis_error"] and owner in results.due)) or not results.analysable(page):
        return page, result
    results.writer()  # a read-only store is refused before any work
    page, head, body = store.read_content(page)
    if body is None or not results.analysable(page):
        return page, None
    owner = page.points_to or page.id  # of the newer record
    for other, answer in waiting:
        if other.digest == page.digest and (other.points_to or other.id) == owner and answer:
            return page, answer
    original = page
    if page.points_to and (found := store.read_content(store.pages[owner]))[0].digest == page.digest:
        original, head, _ = found
    content_type = header_value(head, "content-type") or store.labels[page.media_type]
    url = store.index.url(original)
    return page, pool.submit(body, content_type, url, *selectors.of_url(results.selectors, url))
