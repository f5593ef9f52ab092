"""The `Backend` for a crawl in a swarm."""

from dataclasses import asdict
from typing import Any

from crawler.errors import UsageError
from crawler.export.rows import Row, iso_time
from crawler.frontier.admission import YIELD_RULES
from crawler.frontier.learning.site_model import SiteModel
from crawler.frontier.steering import Steering
from crawler.service import swarm_listing
from crawler.service.explain import Explanation
from crawler.service.listing import Listing, PageFilter
from crawler.service.lookup import candidate_urls, has_other_scheme
from crawler.service.rankings import site_row
from crawler.service.sites import SiteTable
from crawler.service.status import UNFETCHED_STATES, Snapshot
from crawler.store.problems import Progress
from crawler.store.records import STATE_NAMES, PageFlag, State
from crawler.store.tally import total_tally
from crawler.swarm.redis import queries, registry
from crawler.swarm.redis.client import SwarmClient
from crawler.swarm.redis.keys import page_key
from crawler.swarm.redis.records import LEASED, PageRecord, site_record
from crawler.swarm.redis.shared_config import SharedConfig
from crawler.swarm.redis.shared_steering import SharedSteering
from crawler.swarm.worker.heartbeat import HISTORY
from crawler.web.scope import Rules, Scope, host_key, site_names
from crawler.web.text import printable
from crawler.web.urls import redact, split

_SHOWN_WORKERS = 200
_MOST_SITES = 10_000
_LONGEST_CHAIN = 50


class SwarmBackend:
    def __init__(self, client: SwarmClient) -> None:
        self.steering = SharedSteering(client)
        self._client = client
        self._metadata = metadata = client.require()
        self._beats = registry.read_heartbeats(client)
        self._living = registry.live_workers(metadata, self._beats, client.now())
        self._shared = SharedConfig.from_dict(metadata["run"]["agreement"]) if metadata["run"] else None

    def is_running(self) -> bool:
        return bool(self._living)

    def check_accepts_seeds(self) -> None:
        """A swarm always accepts them."""

    def find_host(self, site: str) -> tuple[str, bool]:
        host = host_key(split(candidate_urls(site)[0])[0])
        return host, any(queries.sites(self._client, site_names(host)))

    def status(self) -> Row:
        return self._snapshot().status(UNFETCHED_STATES) | {"swarm": self._swarm_row()}

    def dashboard(self) -> Row:
        snapshot, saved = self._snapshot(), self._client.document(HISTORY)
        is_current = snapshot.run and saved and saved["run"] == snapshot.run["number"]
        history = saved["history"]["samples"] if saved and is_current else []
        found = snapshot.dashboard(self._shared.spider if self._shared else None, history)
        return found | {"dropped": snapshot.totals.dropped, "disk_bytes": None, "swarm": self._swarm_row()}

    def top(self, count: int, by: str, progress: Progress) -> tuple[list[Row], int]:
        if by == "value":
            raise UsageError("value needs the pages' text, which a swarm has in one store once it is merged")
        if by not in ("importance", "quick_value"):
            raise UsageError("PageRank needs the link graph, which a swarm has once it is merged")
        pages = queries.best_pages(self._client, count) if count else []
        return [{"url": page.url, "importance": page.importance, "title": None} for page in pages], len(pages)

    def sites(self, count: int | None) -> tuple[list[Row], int]:
        if count == 0:
            return [], 0
        best, steering = queries.best_sites(self._client, count or _MOST_SITES), self.steering.read()
        found = queries.sites(self._client, [name for name, _ in best])
        return [
            self._site_row(name, values, steering) | {"importance": cash}
            for (name, cash), values in zip(best, found, strict=True)
        ], len(best)

    def site_table(self) -> SiteTable:
        import numpy as np

        sites, steering = [*queries.all_sites(self._client).items()], self.steering.read()
        causes = [*dict.fromkeys([b"", *(values.reason for _, values in sites)])]
        columns = ["flags", *STATE_NAMES]
        rows = [
            (0, causes.index(site.reason), *(getattr(site, name) for name in columns)) for _, site in sites
        ]
        block = np.array(rows, [(name, "i8") for name in ("siterank", "reason", *columns)])
        return SiteTable(
            [block], lambda at: causes[at].decode(), lambda at: self._site_row(*sites[at], steering)
        )

    def site(self, name: str) -> Row | None:
        [values] = queries.sites(self._client, [name])
        return self._site_row(name, values, self.steering.read()) if values else None

    def site_model(self, name: str) -> SiteModel:
        return queries.site_model(self._client, name)

    def known_url(self, text: str) -> str:
        return swarm_listing.known_page(self._client, text).url

    def list_pages(self, wanted: PageFilter, cursor: str, limit: int) -> Listing:
        return swarm_listing.list_pages(self._client, wanted, cursor, limit)

    def count_pages(self, wanted: PageFilter) -> int | None:
        return swarm_listing.count_pages(self._client, wanted)

    def explain(self, text: str) -> Explanation:
        client, config = self._client, self._shared.config if self._shared else None
        rules = config.rules if config else Rules()
        if has_other_scheme(text):
            return Explanation(redact(text)).refused("scheme", rules)
        page, steering = swarm_listing.find_page(client, text), self.steering.read()
        url = page.url if page else max(candidate_urls(text), key=lambda one: bool(self.site(split(one)[0])))
        name, path = split(url)
        found = Explanation(url, site=self.site(name), robots="unknown")
        if config:
            found.check_robots(queries.robots(client, name), config.politeness.agent)
        if page is None:
            if any(url in (seed.url, seed.fallback) for seed in self.steering.waiting()):
                return found.added()
            rule = Scope(rules, queries.SharedRoots(client)).refusal(url, name, path)
            if rule := rule or (found.robots == "disallowed" and "robots") or None:
                return found.refused(rule, rules)
            if blocked := found.blocked(steering):
                return blocked
            verdict = "Never seen: no link that the swarm followed leads to it."
            return found.never_seen(verdict, "opic add URL", queries.totals(client))
        found.state, found.page = STATE_NAMES[page.state], {"depth": page.depth}
        found.referrers = self._referrers(page)
        if page.reason in YIELD_RULES:
            return found.set_aside(page.reason, self.site_model(name), steering)
        if page.state == State.EXCLUDED:
            return found.refused(page.reason, rules)
        if page.state != State.QUEUED:
            return self._visited(found, page)
        position, due = queries.queue_position(client, page)
        found.queue, found.retry_at = position if page.flags & PageFlag.IN_QUEUE else None, iso_time(due)
        if blocked := found.blocked(steering):
            return blocked
        if page.flags & LEASED:
            return found.conclude("A worker is fetching it.")
        return found.queued(page.attempts, steering)

    def _visited(self, found: Explanation, page: PageRecord) -> Explanation:
        visit = queries.visit(self._client, page_key(page.url))
        names = {worker["number"]: name for name, worker in self._metadata["workers"].items()}
        remark = f" It is in the store of the worker {names[visit.worker]}." if visit.worker in names else ""
        if other := queries.url_of(self._client, visit.points_to):
            remark += f" It {'is a duplicate of' if page.state == State.FETCHED else 'leads to'} {other}"
        return found.visited(iso_time(visit.last_visit), visit.status, page.reason, remark)

    def _referrers(self, page: PageRecord) -> list[str]:
        chain: list[str] = []
        while len(chain) < _LONGEST_CHAIN:
            [referrer] = queries.page_records(self._client, [page.referrer])
            if not referrer or referrer.url in chain:
                break
            chain.append((page := referrer).url)
        return chain

    def _site_row(self, name: str, values: Any, steering: Steering) -> Row:
        delay = self._shared.config.politeness.delay if self._shared else None
        return site_row(name, site_record(values), values.reason.decode(), delay, steering) | {
            "site_id": None
        }

    def _snapshot(self) -> Snapshot:
        name, totals, added = (
            printable(self._client.address.url),
            queries.totals(self._client),
            self.steering.waiting(),
        )
        return Snapshot(name, self.is_running(), self._run(), totals, self.steering.read(), len(added))

    def _swarm_row(self) -> Row:
        memory, full = queries.memory(self._client)
        row: Row = {"partitions": self._client.partitions, **queries.outstanding(self._client)}
        return row | {"memory_bytes": memory, "full": full, "workers": self._workers()}

    def _run(self) -> dict[str, Any] | None:
        if not (run := self._metadata["run"]) or not self._shared:
            return None
        states = queries.partitions(self._client)
        lost_at = max(state.lost_at for state in states)
        beats = sorted((b for b in self._beats.values() if b["run"] == run["number"]), key=lambda b: b["at"])
        updated = (
            self._client.now() if self._living else max([run["started"], *(beat["at"] for beat in beats)])
        )
        return {
            "number": run["number"],
            "started": run["started"],
            "updated": updated,
            "seconds": updated - run["started"],
            "mode": self._shared.config.mode,
            "pages": sum(state.spent - state.out for state in states),
            "bytes": sum(state.bytes for state in states),
            **{
                key: sum(self._beats.get(name, {}).get(key, 0) for name in self._living)
                for key in ("rate", "byte_rate")
            },
            "outage_since": lost_at if lost_at > max(state.answered_at for state in states) else None,
            "tally": asdict(total_tally(beats)),
            "fail_above": beats[-1].get("fail_above") if beats else None,
            "finish_reason": beats[-1]["ending"] if beats and not self._living else None,
        }

    def _workers(self) -> list[Row]:
        rows, working = [], "paused" if self.steering.read().paused else "running"
        for name in sorted(self._metadata["workers"], key=lambda name: (name not in self._living, name)):
            beat, lives = self._beats.get(name, {}), name in self._living
            rows.append(
                {
                    "name": name,
                    "state": working if lives else "left" if beat.get("ending") else "silent",
                    "host": printable(beat.get("host", "")),
                    "pid": beat.get("pid"),
                    "last_heard": iso_time(beat.get("at", 0)),
                    **{key: beat.get(key, 0) for key in ("pages", "bytes")},
                    **{key: beat.get(key, 0) if lives else 0 for key in ("rate", "in_flight")},
                }
            )
        return rows[: max(_SHOWN_WORKERS, len(self._living))]
