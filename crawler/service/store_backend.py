"""The `Backend` for a crawl in one store."""

import math
import time
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path

from crawler.analysis.results import Results
from crawler.analysis.value import values_of
from crawler.errors import UsageError
from crawler.export.rows import Row, iso_time, page_row
from crawler.frontier.admission import YIELD_RULES, StoredRoots
from crawler.frontier.config import stored_rules
from crawler.frontier.learning.site_model import SiteModel
from crawler.frontier.learning.stored_models import stored_model
from crawler.frontier.robots_cache import stored_robots
from crawler.frontier.steering import Steering, SteeringFiles
from crawler.frontier.walls.known import held_walls
from crawler.service import listing, rankings
from crawler.service.explain import Explanation
from crawler.service.listing import Listing, PageFilter
from crawler.service.lookup import (
    disk_bytes,
    failed_revisit,
    find_page,
    find_site,
    has_other_scheme,
    known_page,
)
from crawler.service.pages import title
from crawler.service.sites import SiteTable
from crawler.service.status import Snapshot
from crawler.store.lock import is_locked
from crawler.store.problems import Progress
from crawler.store.reading import page_at
from crawler.store.records import Page, PageFlag, Site
from crawler.store.schema import sort_key
from crawler.store.store import CATALOG, Store
from crawler.swarm.marker import WORKER
from crawler.web.depth import is_unlinked
from crawler.web.scope import Rules, Scope, host_key, site_names
from crawler.web.urls import redact, split

_COMMIT_SECONDS = 1.0
_STALE_SECONDS = 10.0  # an idle crawl commits nothing, so its last rate would stay on show


class StoreBackend:
    """The `Backend` for a crawl in one store."""

    def __init__(self, directory: Path, resources: ExitStack) -> None:
        if not (directory / CATALOG).exists():
            raise UsageError(f"there is no store at {directory.absolute()}; name one with --store")
        self.steering = SteeringFiles(directory)
        self._directory, self._resources = directory, resources

    @cached_property
    def _store(self) -> Store:
        """Opened on first use, so that a crawl can be paused or stopped even if its store is unreadable."""
        return self._resources.enter_context(Store(self._directory))

    def is_running(self) -> bool:
        return is_locked(self._directory)

    def check_accepts_seeds(self) -> None:
        spider, is_stock_spider = self._store.catalog.get("spider", ["", False])
        if is_stock_spider:
            raise UsageError(f"URLs cannot be added: the spider {spider} makes its own requests")

    def find_host(self, site: str) -> tuple[str, bool]:
        host = host_key(split(find_page(self._store, site)[0])[0])
        return host, any(map(self._store.index.site_id, site_names(host)))

    def walls(self, host: str) -> list[str]:
        site_ids = filter(None, map(self._store.index.site_id, site_names(host)))
        return [wall.reason for site_id in site_ids for wall in held_walls(self._store, site_id)]

    def status(self) -> Row:
        from crawler.frontier.recrawl.stats import estimated_freshness

        snapshot, store = self._snapshot(), self._store
        worker = store.catalog.get(WORKER)
        with Results(store) as results:
            analysis = results.summary()
        return snapshot.status() | {
            "worker": worker and {"name": worker["name"], "swarm": worker["swarm"]},
            "duplicates": store.totals.duplicates,
            "freshness": estimated_freshness(store, time.time()),
            "body_bytes": store.totals.body_bytes,
            "content_bytes": store.totals.content_end,
            "disk_bytes": disk_bytes(self._directory),
            "analysis": analysis,
        }

    def dashboard(self) -> Row:
        snapshot, now = self._snapshot(), time.time()
        run = snapshot.run or {}
        snapshot.running &= bool(run and not run["finish_reason"])  # other commands take the lock too
        if run:
            # The counts are those of the last commit, so the time runs on only if another is overdue.
            run["seconds"] = (
                max(run["updated"], now - _COMMIT_SECONDS if snapshot.running else 0) - run["started"]
            )
            if snapshot.state != "running" or now - run["updated"] >= _STALE_SECONDS:
                run["rate"] = run["byte_rate"] = 0.0
        found = snapshot.dashboard(self._store.catalog.get("spider", [None])[0], run.pop("history", []))
        return found | {"disk_bytes": disk_bytes(self._directory), "swarm": None}

    def top(self, count: int, by: str, progress: Progress) -> tuple[list[Row], int]:
        store = self._store
        pages = rankings.top_pages(store, count, by, progress)
        value = values_of(store).of
        rows = [page_row(store, page) | {"value": value(page), "title": title(store, page)} for page in pages]
        return rows, store.totals.count("fetched")

    def sites(self, count: int | None) -> tuple[list[Row], int]:
        best, steering = rankings.best_sites(self._store, count), self.steering.read()
        return [
            self._site_row(site, steering) | {"importance": total} for site, total in best
        ], self._store.sites.count

    def site_table(self) -> SiteTable:
        store, steering = self._store, self.steering.read()
        blocks = (block for _, block in store.sites.scan())
        return SiteTable(
            blocks, store.labels.__getitem__, lambda at: self._site_row(store.sites[at + 1], steering)
        )

    def site(self, name: str) -> Row | None:
        return self._site_row(site, self.steering.read()) if (site := find_site(self._store, name)) else None

    def site_model(self, name: str) -> SiteModel:
        return stored_model(self._store.catalog, name)

    def knows(self, url: str) -> bool:
        return find_page(self._store, url)[1] is not None

    def known_url(self, text: str) -> str:
        return known_page(self._store, text)[0]

    def list_pages(self, wanted: PageFilter, cursor: str, limit: int) -> Listing:
        return listing.list_pages(self._store, wanted, cursor, limit)

    def count_pages(self, wanted: PageFilter) -> int | None:
        return listing.count_pages(self._store, wanted)

    def explain(self, text: str) -> Explanation:
        store = self._store
        rules = stored_rules(store.catalog)
        if has_other_scheme(text):
            return Explanation(redact(text)).refused("scheme", rules)
        url, page = find_page(store, text)
        site, steering = find_site(store, split(url)[0]), self.steering.read()
        found = Explanation(url, site=self._site_row(site, steering) if site else None)
        found.check_robots(
            stored_robots(store.catalog, site.id) if site else None, store.catalog.get("agent", "opic")
        )
        if page:
            row = found.page = page_row(store, page, url)
            found.state, found.referrers = row["state"], _referrers(store, page)
            found.unlinked = is_unlinked(page.depth)
            found.queue, found.retry_at = _queue_position(store, page)
            if row["reason"] in YIELD_RULES:
                return found.set_aside(row["reason"], self.site_model(split(url)[0]), steering)
            if found.state == "excluded":
                return found.refused(row["reason"], rules)
            if found.state != "queued":
                reason = store.labels[page.reason]
                if failure := failed_revisit(store, page):
                    found.failed_revisit = {"time": iso_time(failure.at), "reason": failure.reason}
                return found.visited(row["last_visit"], row["status"], reason, _remark(row, page))
        elif any(url in (seed.url, seed.fallback) for seed in self.steering.waiting()):
            return found.added()
        if rule := _refusing_rule(store, rules, url, page, site) or (
            found.robots == "disallowed" and "robots"
        ):
            return found.refused(rule, rules)
        if blocked := found.blocked(steering):
            return blocked
        if page is None:
            verdict = "Never seen: no rule bars it, but no link that the crawl followed leads to it."
            return found.never_seen(verdict, "give it as a seed", store.totals)
        return found.queued(page.attempts, steering)

    def _snapshot(self) -> Snapshot:
        running = self.is_running()  # before the store is read, or a run that just ended would look cut short
        name, run, added = (
            str(self._directory.absolute()),
            self._store.catalog.get("run"),
            self.steering.waiting(),
        )
        return Snapshot(name, running, run, self._store.totals, self.steering.read(), added)

    def _site_row(self, site: Site, steering: Steering) -> Row:
        store = self._store
        run_delay = store.catalog.get("run", {}).get("delay")
        return rankings.site_row(
            store.index.site_name(site.id), site, store.labels[site.reason], run_delay, steering
        )


def _refusing_rule(store: Store, rules: Rules, url: str, page: Page | None, site: Site | None) -> str | None:
    """The rule that would refuse the URL when its turn came, under the arguments of the latest run."""
    if not (page and page.flags & PageFlag.SEED):
        scope = Scope(rules, StoredRoots(store.catalog))
        if rule := scope.refusal(url, *split(url), from_seed=page is not None and page.depth == 0):
            return rule
    if (page.depth if page else 1) > rules.max_depth:
        return "max_depth"
    full = site and rules.max_site_pages is not None and site.visited >= rules.max_site_pages
    return "max_site_pages" if full else None


def _remark(row: Row, page: Page) -> str:
    if row["redirect_to"]:
        return f" It leads to {row['redirect_to']}"
    if row["duplicate_of"] and not page.points_to:
        return (
            f" Only `export --all` lists it, as it has the text of its canonical page {row['duplicate_of']}"
        )
    if row["duplicate_of"]:
        return f" Only `export --all` lists it, as it is a duplicate of {row['duplicate_of']}"
    return " Only `export --all` lists it, as it says noindex." if row["noindex"] else ""


def _referrers(store: Store, page: Page) -> list[str]:
    """The pages that lead here, nearest first."""
    chain, passed = [], {page.id}
    while page.referrer and page.referrer not in passed:
        page = page_at(store, page.referrer)
        passed.add(page.id)
        chain.append(store.index.url(page))
    return chain


def _queue_position(store: Store, page: Page) -> tuple[dict[str, int] | None, str | None]:
    """The page's position among its site's queued pages, and the time of its next retry."""
    query = "SELECT due FROM postponed WHERE doc_id = ? AND due < ?"  # infinity means the next run
    due = iso_time(store.catalog.value(query, (page.id, math.inf)) or 0)
    if not page.flags & PageFlag.IN_QUEUE:
        return None, due
    query = "SELECT total(place > ?), count(*) FROM queue WHERE site_id = ?"
    ahead, length = store.catalog.execute(query, (sort_key(page.rank, page.id), page.site_id)).fetchone()
    return {"place": int(ahead) + 1, "of": length}, due
