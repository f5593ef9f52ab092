"""Merging stores by replaying their fetches, oldest first, in the output store's embedded frontier.

The result is what one process would have stored: duplicates, links, cash, changes and the queue all come
from crawler.analysis.content_changes import apply_rules
from crawler.store.version_merging import add_copies
from the code that crawls, and Redis is not needed.
"""

import heapq
import shutil
import time
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import asdict, replace
from operator import itemgetter
from pathlib import Path

from crawler.analysis import selectors
from crawler.analysis.content_changes import apply_rules
from crawler.errors import UsageError
from crawler.frontier import orders
from crawler.frontier.admission import StoredRoots
from crawler.frontier.config import FrontierConfig, save_rules, stored_rules
from crawler.frontier.embedded import EmbeddedFrontier
from crawler.frontier.protocol import Kind, Lease
from crawler.frontier.recording import record
from crawler.frontier.recrawl.stats import Survey
from crawler.store import changes
from crawler.store.lock import WriterLock
from crawler.store.log_files import copy_log
from crawler.store.problems import Progress
from crawler.store.records import Page, State
from crawler.store.store import CATALOG, Store, storage_errors
from crawler.store.tally import total_tally
from crawler.store.version_merging import add_copies
from crawler.swarm.admin.sources import Source
from crawler.swarm.marker import WORKER, WORKER_STORES
from crawler.swarm.redis.records import VISIT_COUNTS
from crawler.swarm.worker.fetch_journal import Report, unpack_outcome
from crawler.web.outcome import Outcome, Result
from crawler.web.scope import Root
from crawler.web.seeds import Seed
from crawler.web.sitemaps import Entry

_MERGED = "merged"  # the catalog's entry that says how far each worker's reports have been taken
_BATCH = 1000
_REPORTS_A_COMMIT = 20_000
_DIRTY_RECORDS = 150_000


def merge(directories: Sequence[Path], into: Path, progress: Progress, lock: WriterLock | None = None) -> int:
    """Merge stores, and return the number of fetches. A repeated or resumed merge takes only new ones."""
    with storage_errors(into), ExitStack() as stack:
        paths = {path.resolve(): path for path in directories if path.resolve() != into.resolve()}
        sources = [Source(stack.enter_context(Store(path))) for path in paths.values()]
        if (into / CATALOG).exists():
            with Store(into) as store:
                if Source(store).worker:
                    raise UsageError(f"{into} is a worker's store: name a new one with --store")
        if not sources:
            return 0
        sources.sort(key=lambda source: changes.last(source.store.catalog))
        return _Merge(stack.enter_context(Store(into, create=True, lock=lock)), sources).run(progress)


def merge_local_workers(directory: Path, progress: Progress, lock: WriterLock | None = None) -> int:
    """Merge the stores that `opic crawl --workers` keeps inside a store, and remove them."""
    if not (workers := directory / WORKER_STORES).exists():
        return 0
    with storage_errors(directory), ExitStack() as locks:
        if lock is None:
            locks.callback((lock := WriterLock(directory)).release)
        stores = sorted(path.parent for path in workers.glob(f"*/{CATALOG}"))
        for path in stores:
            locks.callback(WriterLock(path).release)
        count = merge(list(filter(_has_reports, stores)), directory, progress, lock)
        for path in stores:
            (path / CATALOG).unlink()  # first, so that what an interruption leaves is no store
        shutil.rmtree(workers)
    return count


def _has_reports(directory: Path) -> bool:
    try:
        with Store(directory) as store:
            return bool(store.catalog.get(WORKER))
    except UsageError:  # its worker ended before its first commit
        return False


class _Merge:
    def __init__(self, store: Store, sources: list[Source]) -> None:
        self._store = store
        self._sources = sources
        self._latest = latest = sources[-1]
        self._now = changes.last(latest.store.catalog)
        self._taken: dict[str, int] = store.catalog.get(_MERGED, {})
        if latest.worker:
            self._config = FrontierConfig.from_dict(latest.worker["agreement"]["config"])
        else:
            owner = store if store.catalog.get("rules") else latest.store
            self._config = FrontierConfig(stored_rules(owner.catalog))

    def run(self, progress: Progress) -> int:
        store, config, rules = self._store, self._config, self._config.rules
        # A user's own order may not be importable here, and ranks the queue at each start anyway.
        ranked = rules if rules.order in orders.ORDERS else replace(rules, order="opic")
        changes.set_last(store.catalog, self._now)
        self._frontier = EmbeddedFrontier(
            store, replace(config, mode="discover", rules=ranked), lambda: self._now, replays=True
        )
        store.before_commit.append(lambda: store.catalog.set(_MERGED, self._taken))
        self._copy_settings()
        apply_rules(store, rules)
        total, count = sum(source.size for source in self._sources), 0
        if revisits := config.mode != "discover" and store.pages.count > 0:
            (survey := Survey(store).of_everything()).hold_importance()
            survey.declare_dividend(total)
        streams = [source.reports(self._taken.get(_id(source), 0)) for source in self._sources]
        for done, report in enumerate(heapq.merge(*streams, key=itemgetter("at")), 1):
            self._now = report["at"] or self._now
            replayed = self._replay(report)
            count += replayed
            if "doc_id" in report and (report["source"].has_versions or not replayed):
                self._take_versions(report, replayed)
            if "number" in report:
                self._taken[_id(report["source"])] = report["number"]
            if done % _BATCH == 0:
                progress("merging", done, total)
            if self._is_commit_due(done):
                self._commit()
        if revisits:
            Survey(store).of_everything().hold_importance()
        self._copy_logs()
        self._frontier.close()
        return count

    def _is_commit_due(self, done: int) -> bool:
        """Far less often than in a crawl, as each commit ranks and writes every page that has been paid."""
        store = self._store
        if len(store.pages.dirty) > _DIRTY_RECORDS or done % _REPORTS_A_COMMIT == 0:
            return True
        return store.content_file.freed_bytes > max(store.content_file.space.end // 32, 1 << 20)

    def _commit(self) -> None:
        discovery = self._frontier.discovery
        while pages := discovery.postponed.take_due(self._now, _BATCH):
            for page in pages:
                discovery.reconsider(page)
        self._store.commit()

    def _copy_settings(self) -> None:
        catalog, latest = self._store.catalog, self._latest.store.catalog
        save_rules(catalog, self._config.rules)
        catalog.set("admission", self._config.admission)
        for key in ("spider", "user_agent", "agent", "crawl_file"):
            if value := latest.get(key):
                catalog.set(key, value)
        selectors.remember_sites(catalog, selectors.stored(latest).get("sites", {}))
        if self._config.mode != "discover":
            catalog.set("intervals", [self._config.intervals.shortest, self._config.intervals.longest])
        roots, runs = StoredRoots(catalog), []
        for other in (source.store.catalog for source in self._sources):
            selectors.remember(catalog, selectors.stored(other))
            addresses = other.execute("SELECT * FROM seed_addresses")
            catalog.many("INSERT OR IGNORE INTO seed_addresses VALUES (?)", addresses)
            for root in other.execute("SELECT * FROM roots"):
                roots.add(Root(*root))
            if changes.last(other) == changes.last(latest) and other.get("run"):
                runs.append(other.get("run"))
        if runs:
            sums = {name: sum(run[name] for run in runs) for name in ("pages", "bytes")}
            start = {
                "started": min(run["started"] for run in runs),
                "history": [],
                "tally": asdict(total_tally(runs)),
            }
            catalog.set("run", max(runs, key=itemgetter("updated")) | sums | start)

    def _copy_logs(self) -> None:
        for source in self._sources:
            if source.worker:
                copy_log(source.store.directory, self._store.directory, self._taken, f"log {_id(source)}")

    def _replay(self, report: Report) -> bool:
        """Replay one report. Return whether it gave a page a new copy or state."""
        frontier = self._frontier
        if "seeds" in report:
            seeds = [Seed(url, http, ("", "") if login else None) for url, http, login in report["seeds"]]
            frontier.add([seed for seed in seeds if not self._is_deleted(seed.url)])
            return False
        if "listed" in report:
            lease = Lease(Kind.SITEMAP, report["url"], "", 0, depth=report["depth"])
            frontier.add_listed(lease, [Entry(*entry) for entry in report["listed"]])
            return False
        kind, result = Kind[report["kind"]], Result[report["result"]]
        if kind is Kind.PAGE and not self._is_newer(report, result):
            return False
        if not (content := report["source"].content(report, self._store)):
            return False
        if report.get("is_seed"):
            frontier.add([Seed(report["url"], None, None)])
        lease = frontier.adopt(kind, report["url"], report["depth"], report.get("asset", False))
        if result is Result.RETRY and kind is Kind.PAGE:  # it is still queued, whatever its tries
            frontier.release(lease)
            return False
        outcome = unpack_outcome(report, *content)
        if outcome.packed and self._needs_body(lease, outcome):
            outcome.body = self._store.contents.unpack(outcome.packed)
        page = record(self._store, frontier, lease, outcome)
        if page and "counts" in report:
            self._take_counts(page, report)
        return "doc_id" in report

    def _needs_body(self, lease: Lease, outcome: Outcome) -> bool:
        """Whether it is to be scored, or compared with an earlier copy or with its canonical page."""
        page = self._store.pages[lease.doc_id]
        return bool(page.body_at) or not outcome.event or outcome.canonical not in ("", lease.url)

    def _take_versions(self, report: Report, replayed: bool) -> None:
        """Keep the source's earlier copies of a page, and its last one too if a newer was here already."""
        other: Store = report["source"].store
        if replayed and not other.versions.of(report["doc_id"]):
            return
        page = self._page(report["url"])
        if (
            page
            and page.visits
            and report["doc_id"] <= other.pages.count
            and not self._is_deleted(report["url"])
        ):
            add_copies(self._store, page, report["url"], other.read_copies(other.pages[report["doc_id"]])[1])

    def _page(self, url: str) -> Page | None:
        return self._frontier.discovery.seen.find(url)

    def _is_deleted(self, url: str) -> bool:
        page = self._page(url)
        return page is not None and self._store.labels[page.reason] == "deleted"

    def _is_newer(self, report: Report, result: Result) -> bool:
        page = self._page(report["url"])
        if result is Result.UNCHANGED and not (page and page.state == State.FETCHED):
            return False  # the copy that the 304 is about is in none of these stores
        # A worker's report is replayed only once anyway, and may be from the same second as the last.
        at = int(report["at"]) + ("once" not in report)
        # A visit that is dated in the future must not keep out every later one.
        is_later = (
            not page or not page.visits or at > page.last_visit or at - 1 <= time.time() < page.last_visit
        )
        return is_later and not self._is_deleted(report["url"])

    def _take_counts(self, page: Page, report: Report) -> None:
        """Copy the swarm's visit counts, since a worker's store has only each page's last visit."""
        counts = dict(zip(VISIT_COUNTS, report["counts"], strict=True))
        if counts["visits"] > page.visits:
            del counts["last_visit"]
            for name, value in counts.items():
                setattr(page, name, value)
        if report.get("state") == State.GONE and page.state == State.FAILED:
            self._store.set_state(page, State.GONE, self._store.labels[page.reason])


def _id(source: Source) -> str:
    return source.worker["id"] if source.worker else ""
