"""The `Backend` for a crawl in a swarm. It reads what the members have published, so none need be running."""

import heapq
import re
import sys
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from dataclasses import asdict
from functools import cached_property
from pathlib import Path
from typing import Any

from crawler.errors import OpicError, UsageError
from crawler.export.rows import Row, iso_time
from crawler.frontier.admission import YIELD_RULES
from crawler.frontier.learning.site_model import SiteModel
from crawler.frontier.steering import Steering
from crawler.service import member_answers
from crawler.service.explain import Explanation
from crawler.service.listing import Listing, PageFilter
from crawler.service.lookup import candidate_urls, has_other_scheme, opened
from crawler.service.rankings import site_row
from crawler.service.sites import SiteTable
from crawler.service.status import UNFETCHED_STATES, Snapshot
from crawler.store.problems import Progress
from crawler.store.records import STATE_NAMES, PageFlag, State
from crawler.store.tally import total_tally
from crawler.store.totals import Totals
from crawler.swarm import entries
from crawler.swarm.admin.old_stores import upgrade_member_store
from crawler.swarm.admin.upgrading import upgrade_swarm
from crawler.swarm.marker import WORKER
from crawler.swarm.partition.index import UNLOGGED
from crawler.swarm.partition.sites import SiteDetails, SiteRow
from crawler.swarm.redis import logs, questions, registry
from crawler.swarm.redis.client import HISTORY, SwarmClient
from crawler.swarm.redis.shared_config import SharedConfig
from crawler.swarm.redis.shared_steering import SharedSteering
from crawler.swarm.slots import SHARED, slot_of
from crawler.web.depth import is_unlinked, public_depth
from crawler.web.scope import Rules, Scope, host_key, site_names
from crawler.web.text import printable
from crawler.web.urls import redact, split

_CURSOR = re.compile(r"(\d{1,4})-(\d{1,20})", re.ASCII)
_SHOWN_MEMBERS = 200
_MOST_SITES = 10_000
_LONGEST_CHAIN = 50


class SwarmBackend:
    """Counts come ready made. A question about pages reads the log of their slot, or of every slot.

    Links, and the details of a visit, are in the members' stores. Those that run are asked for them.
    """

    def __init__(self, client: SwarmClient, directory: Path) -> None:
        """`directory` is read too, if it is the store of one of the swarm's members."""
        upgrade_swarm(client)
        self.steering = SharedSteering(client)
        self._client, self._directory = client, directory
        self._linked: dict[tuple[str, str], tuple[list[entries.Row], str]] = {}
        self._metadata = metadata = client.require()
        self._reports = registry.read_reports(client)
        self._living = registry.live_members(metadata, self._reports, client.now())
        self._shared = SharedConfig.from_dict(metadata["run"]["agreement"]) if metadata["run"] else None
        self._last_slot: tuple[int, dict[str, entries.Row]] = SHARED, {}

    def is_running(self) -> bool:
        return bool(self._living)

    def check_accepts_seeds(self) -> None:
        """A swarm always accepts them."""

    def find_host(self, site: str) -> tuple[str, bool]:
        host = host_key(split(candidate_urls(site)[0])[0])
        return host, any(self._site_value("site_rows", name) for name in site_names(host))

    def walls(self, host: str) -> list[str]:
        found = total_tally(self._reports.values()).walls
        return [found[name] for name in site_names(host) if name in found]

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
        fetched = (
            page
            for page in self._every_page()
            if page.state == State.FETCHED and not page.flags & (entries.DUPLICATE | PageFlag.ASSET)
        )
        best = heapq.nlargest(count, fetched, key=lambda page: page.importance)
        return [{"url": page.url, "importance": page.importance, "title": None} for page in best], len(best)

    def sites(self, count: int | None) -> tuple[list[Row], int]:
        best = heapq.nlargest(
            _MOST_SITES if count is None else count, self._sites(), key=lambda one: one[1].site.importance
        )
        steering = self.steering.read()
        return [
            self._site_row(name, row, steering) | {"importance": row.site.importance} for name, row in best
        ], len(best)

    def site_table(self) -> SiteTable:
        import numpy as np

        sites, steering = list(self._sites()), self.steering.read()
        causes = [*dict.fromkeys(["", *(row.reason for _, row in sites)])]
        columns = ["flags", *STATE_NAMES]
        rows = [
            (0, causes.index(row.reason), *(getattr(row.site, name) for name in columns)) for _, row in sites
        ]
        block = np.array(rows, [(name, "i8") for name in ("siterank", "reason", *columns)])
        return SiteTable([block], causes.__getitem__, lambda at: self._site_row(*sites[at], steering))

    def site(self, name: str) -> Row | None:
        data = self._site_value("site_rows", name)
        return self._site_row(name, SiteRow.unpack(data), self.steering.read()) if data else None

    def site_model(self, name: str) -> SiteModel:
        return SiteModel.unpack(SiteDetails.unpack(self._site_value("site_details", name)).model)

    def known_url(self, text: str) -> str:
        return self._known_page(text).url

    def list_pages(self, wanted: PageFilter, cursor: str, limit: int) -> Listing:
        """A cursor is a slot, and a place among its sorted URLs."""
        if wanted.links_to or wanted.linked_from:
            return self._list_links(wanted, cursor, limit)
        if wanted.kind or wanted.change or wanted.revisit:
            raise UsageError("this list needs the pages' content, which a swarm has once it is merged")
        found = _CURSOR.fullmatch(cursor or "0-0")
        if not found or int(found[1]) >= self._client.partitions:
            raise UsageError(f"{cursor[:50]!r} is not a position in this list")
        first, place = map(int, found.groups())
        rows: list[Row] = []
        for slot in (at for at in self._slots(wanted) if at >= first):
            pages, place = self._admitted(wanted, slot), place * (slot == first)
            end = place + limit - len(rows)
            rows += map(_listed, pages[place:end])
            if end < len(pages):
                return Listing(rows, f"{slot}-{end}")
        return Listing(rows, None)

    def count_pages(self, wanted: PageFilter) -> int | None:
        if wanted.links_to or wanted.linked_from:
            return len(self._list_links(wanted, "", sys.maxsize).rows)
        if wanted.names <= {"state", "cause", "assets"}:
            return wanted.count_in(self._totals)
        return sum(len(self._admitted(wanted, slot)) for slot in self._slots(wanted)) if wanted.site else None

    def explain(self, text: str) -> Explanation:
        config = self._shared.config if self._shared else None
        rules = config.rules if config else Rules()
        if has_other_scheme(text):
            return Explanation(redact(text)).refused("scheme", rules)
        page, steering = self._find(text), self.steering.read()
        url = page.url if page else max(candidate_urls(text), key=lambda one: bool(self.site(split(one)[0])))
        if page and page.last_visit and (told := self._ask([page.member], "explain", url)):
            found = Explanation(**told[page.member])
            found.verdict += f" It is in the store of the worker {page.member}."
            return found
        name, path = split(url)
        found = Explanation(url, site=self.site(name), robots="unknown")
        if config:
            found.check_robots(
                SiteDetails.unpack(self._site_value("site_details", name)).robots, config.politeness.agent
            )
        if page is None:
            if any(url in (seed.url, seed.fallback) for seed in self.steering.waiting()):
                return found.added()
            rule = Scope(rules, logs.roots(self._client)).refusal(url, name, path)
            if rule := rule or (found.robots == "disallowed" and "robots") or None:
                return found.refused(rule, rules)
            verdict = "Never seen: no link that the swarm followed leads to it."
            return found.blocked(steering) or found.never_seen(verdict, "opic add URL", self._totals)
        found.state, found.page = STATE_NAMES[page.state], {"depth": public_depth(page.depth)}
        found.referrers, found.unlinked = self._referrers(page), is_unlinked(page.depth)
        if page.reason in YIELD_RULES:
            return found.set_aside(page.reason, self.site_model(name), steering)
        if page.state == State.EXCLUDED:
            return found.refused(page.reason, rules)
        if page.state == State.QUEUED:
            return found.blocked(steering) or found.queued(0, steering)
        remark = f" It is in the store of the worker {page.member}." if page.member else ""
        if page.target:
            remark += (
                f" It {'is a duplicate of' if page.state == State.FETCHED else 'leads to'} {page.target}"
            )
        return found.visited(iso_time(page.last_visit), page.status, page.reason, remark)

    @cached_property
    def _totals(self) -> Totals:
        return logs.totals(self._client, self._reports)

    @cached_property
    def _member_at_hand(self) -> Any:
        """The name of the member whose store was named, or None."""
        with suppress(OpicError), opened(self._directory) as store:
            if (known := store.catalog.get(WORKER, {})).get("swarm_id") == self._metadata["id"]:
                return known["name"]
        return None

    def _ask(self, members: Collection[str], topic: str, url: str) -> dict[str, Any]:
        """The answers of those whose store is at hand, or who are running."""
        found: dict[str, Any] = {}
        if self._member_at_hand in members:
            upgrade_member_store(self._directory)
            found[self._member_at_hand] = member_answers.answer(self._directory, topic, url)
        others = [name for name in members if name in self._living and name not in found]
        return found | questions.ask(self._client, others, topic, url)

    def _list_links(self, wanted: PageFilter, cursor: str, limit: int) -> Listing:
        if not (found := _CURSOR.fullmatch(cursor or "0-0")):
            raise UsageError(f"{cursor[:50]!r} is not a position in this list")
        key = ("links_to", wanted.links_to) if wanted.links_to else ("linked_from", wanted.linked_from)
        if key not in self._linked:
            self._linked[key] = self._links(key[0], self._known_page(key[1]))
        (linked, note), start = self._linked[key], int(found[2])
        pages, end = list(filter(_admits(wanted), linked)), start + limit
        return Listing([*map(_listed, pages[start:end])], f"0-{end}" if end < len(pages) else None, note)

    def _links(self, topic: str, page: entries.Row) -> tuple[list[entries.Row], str]:
        """The linked pages, and a note. The logs stand in for a store that cannot be asked."""
        if topic == "links_to":
            members = [*self._metadata["workers"], *[entries.IMPORTED] * ("imported" in self._metadata)]
        else:
            members = [page.member] if page.last_visit else []
        answers = self._ask(members, topic, page.url)
        urls = [url for found in answers.values() for url in found]
        if missing := sorted(name or "the imported one" for name in members if name not in answers):
            if topic == "links_to":
                urls += filter(None, [page.referrer])
            else:
                urls += (one.url for one in self._every_page() if one.referrer == page.url)
        by_slot = sorted(set(urls), key=lambda url: slot_of(split(url)[0], self._client.partitions))
        pages = {
            url: self._page(url) or entries.Row(url, state=State.EXCLUDED, reason=UNLOGGED) for url in by_slot
        }
        note = (
            f"Links may be missing, as some workers' stores cannot be asked ({', '.join(missing[:5])}). "
            "Run those workers, or join the stores with `opic merge`."
        )
        return [pages[url] for url in dict.fromkeys(urls)], note if missing else ""

    def _every_page(self) -> Iterator[entries.Row]:
        return (page for slot in range(self._client.partitions) for page in self._pages(slot).values())

    def _pages(self, slot: int) -> dict[str, entries.Row]:
        if self._last_slot[0] != slot:
            self._last_slot = slot, logs.rows(self._client, slot)
        return self._last_slot[1]

    def _page(self, url: str) -> entries.Row | None:
        return self._pages(slot_of(split(url)[0], self._client.partitions)).get(url)

    def _find(self, text: str) -> entries.Row | None:
        return next(filter(None, map(self._page, candidate_urls(text))), None)

    def _known_page(self, text: str) -> entries.Row:
        if page := self._find(text):
            return page
        raise OpicError(f"{candidate_urls(text)[0]} is not in the swarm; `opic explain` says why")

    def _referrers(self, page: entries.Row) -> list[str]:
        chain: list[str] = []
        referrer = page.referrer
        while referrer and referrer not in chain and len(chain) < _LONGEST_CHAIN:
            chain.append(referrer)
            referrer = found.referrer if (found := self._page(referrer)) else ""
        return chain

    def _slots(self, wanted: PageFilter) -> range:
        if not wanted.site:
            return range(self._client.partitions)
        slot = slot_of(split(candidate_urls(wanted.site)[0])[0], self._client.partitions)
        return range(slot, slot + 1)

    def _admitted(self, wanted: PageFilter, slot: int) -> list[entries.Row]:
        return sorted(filter(_admits(wanted), self._pages(slot).values()))

    def _sites(self) -> Iterator[tuple[str, SiteRow]]:
        for slot in range(self._client.partitions):
            yield from (
                (name.decode(), SiteRow.unpack(data)) for name, data in self._client.scan("site_rows", slot)
            )

    def _site_value(self, key: str, name: str) -> bytes | None:
        client = self._client
        found: bytes | None = client.redis.ask(
            "HGET", client.key(key, slot_of(name, client.partitions)), name
        )
        return found

    def _site_row(self, name: str, row: SiteRow, steering: Steering) -> Row:
        delay = self._shared.config.politeness.delay if self._shared else None
        return site_row(name, row.site, row.reason, delay, steering) | {"site_id": None}

    def _snapshot(self) -> Snapshot:
        name, added = printable(self._client.address.url), self.steering.waiting()
        return Snapshot(name, self.is_running(), self._run(), self._totals, self.steering.read(), added)

    def _swarm_row(self) -> Row:
        memory, full = self._client.memory()
        row: Row = {"partitions": self._client.partitions, "leased": self._sum("in_flight")}
        return row | {
            "in_transit": self._sum("unsent"),
            "memory_bytes": memory,
            "full": full,
            "workers": self._members(),
        }

    def _sum(self, key: str) -> Any:
        return sum(self._reports.get(name, {}).get(key, 0) for name in self._living)

    def _run(self) -> dict[str, Any] | None:
        if not (run := self._metadata["run"]) or not self._shared:
            return None
        reports = sorted(
            (one for one in self._reports.values() if one["run"] == run["number"]), key=lambda one: one["at"]
        )
        updated = (
            self._client.now() if self._living else max([run["started"], *(one["at"] for one in reports)])
        )
        outages = [self._reports.get(name, {}).get("outage_since") for name in self._living]
        return {
            "number": run["number"],
            "started": run["started"],
            "updated": updated,
            "seconds": updated - run["started"],
            "mode": self._shared.config.mode,
            "max_pages": self._shared.max_pages,
            **{key: sum(one[key] for one in reports) for key in ("pages", "bytes")},
            **{key: self._sum(key) for key in ("rate", "byte_rate")},
            "outage_since": min(filter(None, outages), default=None),
            "tally": asdict(total_tally(reports)),
            "fail_above": reports[-1].get("fail_above") if reports else None,
            "finish_reason": reports[-1]["ending"] if reports and not self._living else None,
        }

    def _members(self) -> list[Row]:
        rows, working = [], "paused" if self.steering.read().paused else "running"
        for name in sorted(self._metadata["workers"], key=lambda name: (name not in self._living, name)):
            report, lives = self._reports.get(name, {}), name in self._living
            rows.append(
                {
                    "name": name,
                    "state": working if lives else "left" if report.get("ending") else "silent",
                    "host": printable(report.get("host", "")),
                    "pid": report.get("pid"),
                    "slots": report.get("slots", []) if lives else [],
                    "last_heard": iso_time(report.get("at", 0)),
                    **{key: report.get(key, 0) for key in ("pages", "bytes")},
                    **{key: report.get(key, 0) if lives else 0 for key in ("rate", "in_flight")},
                }
            )
        return rows[: max(_SHOWN_MEMBERS, len(self._living))]


def _admits(wanted: PageFilter) -> Callable[[entries.Row], bool]:
    sites = [split(url)[0] for url in candidate_urls(wanted.site)] if wanted.site else []
    return lambda page: (
        wanted.admits(page.state, page.reason, bool(page.flags & PageFlag.ASSET))
        and (not sites or split(page.url)[0] in sites)
        and wanted.admits_url(page.url)
    )


def _listed(page: entries.Row) -> Row:
    return {
        "url": page.url,
        "state": STATE_NAMES[page.state],
        "reason": page.reason or None,
        "status": page.status or None,
        "depth": public_depth(page.depth),
        "importance": page.importance,
        "last_visit": iso_time(page.last_visit),
        "referrer": page.referrer or None,
    }
