"""A store that is being merged, as a stream of reports with their bodies."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from crawler.errors import StoreDamagedError, UsageError
from crawler.frontier.protocol import Kind
from crawler.store.assets import needed_by
from crawler.store.records import Page, PageFlag, State
from crawler.store.store import Store
from crawler.swarm.marker import WORKER
from crawler.swarm.redis.records import VISIT_COUNTS
from crawler.swarm.worker.fetch_journal import FetchJournal, Report
from crawler.web.outcome import PackedBody, Result

_RESULTS: dict[int, Result] = {
    State.FETCHED: Result.FETCHED,
    State.REDIRECTED: Result.REDIRECTED,
    State.EXCLUDED: Result.UNWANTED,
}
_REFUSALS = ("robots", "private_address", "sign_out", "deleted")
_URLS_AT_ONCE = 500
_READ_TRIES = 20


class Source:
    """The reports of a store: a worker's journal, or reports made from any other store's records."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self.worker: dict[str, Any] | None = store.catalog.get(WORKER)
        spider, is_stock = store.catalog.get("spider", ["", False])
        if is_stock:
            raise UsageError(
                f"{store.directory} cannot be merged: the spider {spider} makes its own requests"
            )
        self._adopted: dict[int, int | None] = {}  # by its dictionaries' ids, theirs in the output
        self._journal = FetchJournal(store.catalog)
        self.has_versions = any(store.versions.doc_ids())
        self.size = len(self._journal) if self.worker else store.pages.count

    def reports(self, after: int) -> Iterator[Report]:
        """Yield the reports, roughly oldest first. A worker's start after a number, and it may be running."""
        for report in self._journal.after(after) if self.worker else self._from_records():
            report["source"] = self
            yield report

    def content(self, report: Report, into: Store) -> tuple[bytes, bytes, PackedBody | None] | None:
        """The headers, and either the body or, where `into` can take that, its compressed form.

        None if they have been replaced or deleted since the report.
        """
        if "doc_id" not in report:
            return b"", report.get("body", "").encode("latin-1"), None
        store = self.store
        for _ in range(_READ_TRIES):
            try:
                page = store.pages[report["doc_id"]] if report["doc_id"] <= store.pages.count else None
                if page and page.digest.hex() == report["digest"]:
                    return store.contents.headers(page), *self._body(page, into)
            except StoreDamagedError:
                if store.is_current:
                    raise
            if store.is_current:
                break
            store.reopen()  # its worker is running
        return None

    def _body(self, page: Page, into: Store) -> tuple[bytes, PackedBody | None]:
        if not page.body_at:
            return b"", None
        packed, compression = self.store.contents.packed_body(page), self.store.content_file.compression
        if packed.dictionary not in self._adopted:
            self._adopted[packed.dictionary] = into.content_file.compression.adopt(
                compression, packed.dictionary
            )
        if (dictionary := self._adopted[packed.dictionary]) is None:
            return self.store.contents.unpack(packed), None
        packed.dictionary = dictionary
        return b"", packed

    def _from_records(self) -> Iterator[Report]:
        store, times = self.store, [np.zeros(0, np.uint32)]
        for first, block in store.pages.scan():
            times.append(block["last_visit"].copy())
            for at in np.flatnonzero(block["flags"] & PageFlag.SEED).tolist():
                yield self._seed(store.pages[first + at])
        visits = np.concatenate(times)
        # The pages that were never visited go last, when links have brought most of them in.
        for at in np.argsort(visits - np.uint32(1), kind="stable"):
            if report := self._report(store.pages[int(at) + 1]):
                yield report

    def _seed(self, page: Page) -> Report:
        url = self.store.index.url(page)
        fallback = url.replace("https", "http", 1) if page.flags & PageFlag.TRY_HTTP else None
        return {"at": 0, "seeds": [(url, fallback, False)]}

    def _report(self, page: Page) -> Report | None:
        store, reason = self.store, self.store.labels[page.reason]
        report = {"kind": Kind.PAGE.name, "url": store.index.url(page), "depth": page.depth, "once": True}
        report["asset"] = bool(page.flags & PageFlag.ASSET)
        if page.state == State.QUEUED or (page.state == State.EXCLUDED and reason in _REFUSALS):
            result = Result.RETRY if page.state == State.QUEUED else Result.REFUSED
            return report | {"at": 0, "result": result.name, "outcome": {"reason": reason}}
        if not page.visits:
            return None
        links = self._links(page)
        outcome = {
            "reason": reason,
            "status": page.status,
            "media_type": store.labels[page.media_type],
            "latency": page.latency_ms / 1000,
            "seconds": page.length / page.speed if page.speed else 0.0,
            "assets": [store.index.url(asset) for asset in needed_by(store, page) if page.body_at],
            "noindex": bool(page.flags & PageFlag.NOINDEX),
            "rendered": bool(page.flags & PageFlag.RENDERED),
            "canonical": store.index.url(store.pages[page.canonical]) if page.canonical else "",
            **({"location": links[0]} if page.state == State.REDIRECTED and links else {"links": links}),
        }
        return report | {
            "at": page.last_visit,
            "result": _RESULTS.get(page.state, Result.FAILED).name,
            "state": page.state,
            "outcome": outcome,
            "counts": [getattr(page, name) for name in VISIT_COUNTS],
            "doc_id": page.id,
            "digest": page.digest.hex(),
        }

    def _links(self, page: Page) -> list[str]:
        index, ids, urls = self.store.index, self.store.index.links(page.id), {}
        for at in range(0, len(ids), _URLS_AT_ONCE):
            urls.update(index.urls(ids[at : at + _URLS_AT_ONCE]))
        return [urls[doc_id] for doc_id in ids if doc_id in urls]
