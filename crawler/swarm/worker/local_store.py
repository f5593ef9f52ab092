"""A worker's own store: the pages that it fetched, and its journal. It has no queue and no link graph."""

from base64 import b64encode
from collections.abc import Sequence

from crawler.frontier.protocol import Kind, Lease
from crawler.store.index import fingerprint
from crawler.store.records import Page, PageFlag, State
from crawler.store.store import Store
from crawler.store.visits import Visits
from crawler.swarm.redis.records import VISIT_COUNTS
from crawler.swarm.worker.disposition import SettleMessage
from crawler.swarm.worker.fetch_journal import FetchJournal, Report, pack_outcome
from crawler.web.outcome import Result
from crawler.web.seeds import Seed
from crawler.web.sitemaps import Entry
from crawler.web.urls import split


class LocalStore:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._visits = Visits(store)
        self._journal = FetchJournal(store.catalog)

    def seeds(self, seeds: Sequence[Seed], now: float) -> None:
        rows = [(seed.url, seed.fallback, bool(seed.credentials)) for seed in seeds]
        self._journal.add(repr(rows), {"at": now, "seeds": rows}, again=False)

    def listed(self, lease: Lease, entries: Sequence[Entry], now: float) -> None:
        report = {"at": now, "url": lease.url, "depth": lease.depth, "listed": entries}
        self._journal.add(f"listed {lease.url} {entries[0].url}", report)

    def record(self, message: SettleMessage, now: float) -> Page | None:
        """Return the page's record, if the outcome has given it a new state."""
        lease, outcome = message.lease, message.outcome
        # Dated by its lease: a worker that was frozen must not report an old copy as the newest.
        report: Report = {"at": lease.at, "kind": lease.kind.name, "url": lease.url, "depth": lease.depth}
        report["result"] = outcome.result.name
        report["outcome"] = pack_outcome(outcome)
        if lease.asset:
            report["asset"] = True
        if lease.record and lease.record.flags & PageFlag.SEED:
            report["is_seed"] = True
        if outcome.body and (event := message.payload.get("event")):  # so that a merge need not read the body
            report["event"] = b64encode(event).decode()
        if "visit" in message.payload:
            report["counts"] = [getattr(message.page, name) for name in VISIT_COUNTS]
        page = self._visit(message, now) if message.is_visit else None
        if page:
            report |= {"doc_id": page.id, "digest": page.digest.hex(), "state": page.state}
        elif lease.kind is Kind.ROBOTS:
            report["body"] = outcome.body.decode("latin-1")
        lasting = page or (lease.kind is not Kind.PAGE and outcome.result is Result.FETCHED)
        self._journal.add(f"{lease.kind.name} {bool(lasting)} {lease.url}", report)
        return page

    def page(self, url: str) -> Page:
        """The URL's record in this store, created if there is none."""
        store, (site, path) = self._store, split(url)
        site_id, mark = store.site_named(site).id, fingerprint(url)
        doc_id = store.index.doc_id(site_id, mark, path)
        return store.pages[doc_id] if doc_id else store.add_page(site_id, mark, path)

    def _visit(self, message: SettleMessage, now: float) -> Page:
        lease, outcome, page = message.lease, message.outcome, self.page(message.lease.url)
        if outcome.result is not Result.FETCHED:  # `record` has already written a fetched page
            self._store.set_asset(page, lease.asset)
            self._visits.without_body(page, State(message.page.state), outcome, now)
        for name in VISIT_COUNTS:
            setattr(page, name, getattr(message.page, name))
        assert lease.record
        page.depth, page.history = lease.depth, lease.record.importance
        return page
