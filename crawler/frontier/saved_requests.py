"""A stock spider's saved requests. Each has a page record; a second one for a URL gets `#id` appended."""

import math
import zlib
from dataclasses import replace

from crawler.frontier.discovery import Discovery
from crawler.frontier.disposition import Disposition
from crawler.frontier.orders import cash_rank
from crawler.frontier.page_queue import PageQueue
from crawler.frontier.priority_ranges import EVERYTHING
from crawler.store.files import checked, checksummed
from crawler.store.records import UNIT, Page, PageFlag, State
from crawler.store.schema import doc_id_at
from crawler.store.store import Store
from crawler.web.depth import one_deeper
from crawler.web.outcome import Outcome, Result

_CASH_BITS = 15
_MIDDLE = 1 << 13
_EXACT = 4096


def request_rank(page: Page) -> int:
    """A request's priority lies in the high bits of its rank, so cash decides only among equals."""
    return page.rank >> _CASH_BITS << _CASH_BITS | cash_rank(page)


def _level(priority: float) -> int:
    size = min(abs(priority), 1e18)
    level = int(size) if size <= _EXACT else _EXACT + int(64 * math.log2(size / _EXACT))
    return _MIDDLE + (level if priority > 0 else -level)


class SavedRequests:
    """The requests that are still to be made, and the fingerprints of all, in the catalog."""

    def __init__(self, store: Store, queue: PageQueue, discovery: Discovery) -> None:
        self._store = store
        self._catalog = store.catalog
        self._queue = queue
        self._discovery = discovery
        self.round: int = self._catalog.get("round", 0)  # how many runs have reached the end

    def finish_round(self) -> None:
        self._catalog.set("round", self.round + 1)

    def forget(self) -> None:
        """Let every request that has been made be made again."""
        self._catalog.execute("DELETE FROM fingerprints")

    def next_of(self, site_id: int) -> int | None:
        """The doc id of the site's best queued request."""
        best = self._queue.best(site_id, set(), EVERYTHING)
        return None if best is None else doc_id_at(best)

    def add(self, url: str, fingerprint: bytes, source_id: int, redirect: bool) -> tuple[int, bool]:
        """Return the request's doc id, and whether it must now be given to `save`."""
        store = self._store
        if doc_id := self._catalog.value("SELECT doc_id FROM fingerprints WHERE value = ?", (fingerprint,)):
            return doc_id, self._is_missing(store.pages[doc_id])
        page, is_new = self._discovery.seen.find_or_add(url)
        if not is_new:
            page = self._discovery.seen.page(f"{url}#{store.pages.count + 1}")
        page.flags |= PageFlag.REQUEST
        if source_id:
            depth = store.pages[source_id].depth
            page.referrer, page.depth = source_id, depth if redirect else one_deeper(depth)
        self._discovery.ledger.mint(page, 0 if redirect else UNIT)
        self._catalog.execute("INSERT INTO fingerprints VALUES (?, ?)", (fingerprint, page.id))
        return page.id, True

    def save(self, doc_id: int, data: bytes | None, priority: float, queue: bool) -> None:
        """`data` is None for a request that its caller must keep in memory."""
        page = self._store.pages[doc_id]
        self._queue.remove(page)
        self._store.set_state(page, State.QUEUED)
        page.rank = _level(priority) << _CASH_BITS
        if data is None:
            self._catalog.execute("DELETE FROM requests WHERE doc_id = ?", (doc_id,))
        else:
            self._catalog.execute(
                "REPLACE INTO requests VALUES (?, ?)", (doc_id, checksummed(zlib.compress(data, 1)))
            )
        if queue:
            self._queue.push(page)

    def load(self, doc_id: int) -> bytes | None:
        blob = self._catalog.value("SELECT request FROM requests WHERE doc_id = ?", (doc_id,))
        return None if blob is None else zlib.decompress(checked(blob, f"the request of page {doc_id}"))

    def _is_missing(self, page: Page) -> bool:
        """Whether the request is still to be made, but could not be saved or restored."""
        if page.state == State.EXCLUDED:
            return self._store.labels[page.reason] == "not_saved"
        return page.state == State.QUEUED and not self._catalog.value(
            "SELECT 1 FROM requests WHERE doc_id = ?", (page.id,)
        )


class StockDisposition(Disposition):
    """The disposition of a stock spider's requests. Its own middlewares decide on retries and redirects."""

    def settle(self, page: Page, url: str, outcome: Outcome, now: float) -> None:
        if outcome.targets is None or outcome.result is Result.REFUSED:
            super().settle(page, url, outcome, now)
            return
        store = self._store
        self._queue.remove(page)
        if outcome.again:
            page.attempts = min(page.attempts + 1, 255)
            store.pages.dirty.add(page)
            self._discovery.postponed.add(page.id, now + self._politeness.backoff(page.attempts))
            return
        store.catalog.execute("DELETE FROM requests WHERE doc_id = ?", (page.id,))
        targets = [store.pages[doc_id] for doc_id in outcome.targets if doc_id != page.id]
        if outcome.result is Result.REDIRECTED and targets and not self._leads_back(targets[0], page):
            self._visits.without_body(page, State.REDIRECTED, outcome, now)
            page.points_to = targets[0].id
        elif outcome.result is not Result.FETCHED:
            reason = outcome.reason or f"http_{outcome.status}"
            self._visits.without_body(page, State.FAILED, replace(outcome, reason=reason), now)
        store.index.set_links(page.id, [target.id for target in targets])
        self._discovery.cash.share(page, targets)
