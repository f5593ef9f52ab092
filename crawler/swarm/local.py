"""A worker's own store: the pages that it fetched, and its reports. It has no queue and no link graph."""

from collections.abc import Sequence

from crawler.frontier.protocol import Kind, Lease, Result
from crawler.frontier.visits import Visits
from crawler.store.index import fingerprint
from crawler.store.records import UNIT, Page, PageFlag, State
from crawler.store.store import Store
from crawler.swarm.records import VISIT_COUNTS
from crawler.swarm.reports import Report, Reports
from crawler.swarm.verdicts import Verdict
from crawler.web.seeds import Seed
from crawler.web.sitemaps import Entry
from crawler.web.urls import split

# Those of an outcome's fields that a report holds, if they are set.
OUTCOME_FIELDS = (
    *("reason", "status", "media_type", "address", "latency", "seconds", "retry_after", "location"),
    *("has_cookies", "links", "weights", "skeleton", "noindex", "rendered", "dropped"),
)


class LocalStore:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._visits = Visits(store)
        self._reports = Reports(store.catalog)

    def seeds(self, seeds: Sequence[Seed], now: float) -> None:
        rows = [(seed.url, seed.fallback, bool(seed.credentials)) for seed in seeds]
        self._reports.add(repr(rows), {"at": now, "seeds": rows}, again=False)

    def listed(self, lease: Lease, entries: Sequence[Entry], now: float) -> None:
        report = {"at": now, "url": lease.url, "depth": lease.depth, "listed": entries}
        self._reports.add(f"listed {lease.url} {entries[0].url}", report)

    def record(self, verdict: Verdict, now: float) -> Page | None:
        """Return the page's record, if the outcome has given it a new state."""
        loan, outcome = verdict.loan, verdict.outcome
        # Dated by its lease: a worker that was frozen must not pass off an old copy as the newest.
        report: Report = {"at": loan.at, "kind": loan.kind.name, "url": loan.url, "depth": loan.depth}
        report["result"] = outcome.result.name
        report["outcome"] = {name: value for name in OUTCOME_FIELDS if (value := getattr(outcome, name))}
        if loan.entry and loan.entry.flags & PageFlag.SEED:
            report["is_seed"] = True
        if "visit" in verdict.message:
            report["counts"] = [getattr(verdict.page, name) for name in VISIT_COUNTS]
        page = self._visit(verdict, now) if verdict.is_visit else None
        if page:
            report |= {"doc_id": page.id, "digest": page.digest.hex(), "state": page.state}
        elif loan.kind is Kind.ROBOTS:
            report["body"] = outcome.body.decode("latin-1")
        lasting = page or (loan.kind is not Kind.PAGE and outcome.result is Result.FETCHED)
        self._reports.add(f"{loan.kind.name} {bool(lasting)} {loan.url}", report)
        return page

    def _visit(self, verdict: Verdict, now: float) -> Page:
        store, loan, outcome = self._store, verdict.loan, verdict.outcome
        site, path = split(loan.url)
        site_id, mark = store.site_named(site).id, fingerprint(loan.url)
        doc_id = store.index.doc_id(site_id, mark, path)
        page = store.pages[doc_id] if doc_id else store.add_page(site_id, mark, path)
        if outcome.result is Result.FETCHED:
            self._visits.fetched(page, loan.url, outcome, now)
        else:
            self._visits.without_body(page, State(verdict.page.state), outcome, now)
        for name in VISIT_COUNTS:
            setattr(page, name, getattr(verdict.page, name))
        assert loan.entry
        page.depth, page.history = loan.depth, loan.entry.history + loan.entry.cash / UNIT
        return page
