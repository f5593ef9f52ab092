"""Leasing the best requests across all partitions."""

import secrets
import time
import zlib
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from types import SimpleNamespace
from typing import Any

from crawler.frontier import priority_ranges
from crawler.frontier.config import FrontierConfig
from crawler.frontier.protocol import Kind
from crawler.frontier.robots_cache import ParsedRobots
from crawler.frontier.trouble import tries_used
from crawler.store.records import State
from crawler.swarm.redis.client import SwarmClient
from crawler.swarm.redis.keys import page_key
from crawler.swarm.redis.records import POINTS, SITE, STATUS, VISIT, PageRecord
from crawler.swarm.redis.shared_config import SharedConfig
from crawler.swarm.worker.disposition import RemoteLease
from crawler.swarm.worker.url_checks import UrlChecker
from crawler.web.urls import split

SAFE_PART = 0.8  # of a lease's time, in which its request may be sent
_REVIEW_ROUNDS = 4
_ASSET_KEY = priority_ranges.ASSET << 33  # as sites.lua makes a sort key
_BUDGET_MARGIN = 10_000  # more than all workers together lease at one moment
_ROBOTS_BYTES = 8 << 20


class Leaser:
    """Takes leases, and keeps the status that each partition last reported."""

    def __init__(self, client: SwarmClient, shared: SharedConfig, checker: UrlChecker) -> None:
        self.statuses = [STATUS.unpack(None) for _ in range(client.partitions)]
        self._client = client
        self._shared = shared
        self._checker = checker
        self._tokens = (f"{nonce}.{number}." for nonce in [secrets.token_hex(5)] for number in count())
        self._parsed = ParsedRobots(shared.config.politeness.agent)
        self._robots: dict[tuple[str, float], bytes] = {}
        self._robots_bytes = 0

    def total(self, name: str) -> int:
        return sum(getattr(status, name) for status in self.statuses)

    def poll(self, most: int = 0) -> None:
        """Run each partition's upkeep and read its status, with the sort keys of its best `most` requests."""
        for _ in range(_REVIEW_ROUNDS):
            if not self._update(dict(enumerate(self._client.call_all("poll", most)))):
                break

    def lease(self, limit: int) -> list[RemoteLease]:
        if self._client.partitions == 1:
            return self._lease({0: limit}, {0: limit})
        with self._budget_lock() as granted:
            self.poll(limit)
            left = limit
            if (most := self._shared.max_pages) is not None:
                left = max(most - self.total("spent"), 0) if granted else 0
            best = sorted((-key, at) for at, found in enumerate(self.statuses) for key in found.sort_keys)[
                :limit
            ]
            assets = [at for key, at in best if -key >= _ASSET_KEY and self._shared.config.rules.assets]
            pages = [at for _, at in best[len(assets) :][:left]]
            turns = assets + pages
            leased = defaultdict(list)
            for lease in reversed(self._lease(Counter(turns), Counter(pages))):
                leased[self._client.partition_of(lease.key)].append(lease)
        return [leased[at].pop() for at in turns if leased[at]]

    @contextmanager
    def _budget_lock(self) -> Iterator[bool]:
        """No partition knows the others' spending, so near the budget's end one worker leases at a time."""
        client, most = self._client, self._shared.max_pages
        if most is None or most - self.total("spent") > _BUDGET_MARGIN:
            yield True
            return
        granted = bool(client.shared("lock", "budget", client.worker, 1))
        yield granted
        if granted:
            client.shared("lock", "budget", client.worker, 0)

    def _lease(self, limits: dict[int, int], pages: dict[int, int]) -> list[RemoteLease]:
        """By partition: the most leases, and the most of them that are not for assets."""
        good_until, spent = time.time() + SAFE_PART * self._shared.lease_seconds, self.total("spent")
        rows: list[tuple[float, list[Any]]] = []
        for rounds_left in reversed(range(_REVIEW_ROUNDS)):
            arguments = {
                at: [next(self._tokens), most, spent - self.statuses[at].spent, rounds_left > 0, pages[at]]
                for at, most in limits.items()
            }
            reviewed = self._update(self._client.call("lease", arguments, grows=True))
            rows += [(self.statuses[at].now, row) for at in limits for row in self.statuses[at].leases]
            if not (limits := {at: limits[at] for at in reviewed}):
                break
        config = self._shared.config
        leases = self._reserve_addresses([_remote_lease(row, now, good_until, config) for now, row in rows])
        self._add_robots(leases)
        return leases

    def _update(self, answers: dict[int, bytes]) -> list[int]:
        """Store the statuses and check the pages that they list for review. Return their partitions."""
        for at, answer in answers.items():
            self.statuses[at] = STATUS.unpack(answer)
            self._client.note_time(self.statuses[at].now)
        records = [PageRecord.unpack(data) for at in answers for data in self.statuses[at].reviews]
        reviews = map(self._checker.review, records)
        self._client.scatter("receive", ((key, ["review", key, checks]) for key, checks in reviews))
        return [at for at in answers if self.statuses[at].reviews]

    def _reserve_addresses(self, leases: list[RemoteLease]) -> list[RemoteLease]:
        """Sites of several partitions can share an address. A lease that finds it in use is given back."""
        client = self._client
        if not (delayed := [lease for lease in leases if lease.address_key] if client.partitions > 1 else []):
            return leases
        refused: dict[RemoteLease, float] = {}
        wanted = [part for lease in delayed for part in (lease.address_key, lease.address_delay)]
        answers = client.shared("reserve", "gates", *wanted)
        for lease, (passed, opens) in zip(delayed, answers, strict=True):
            lease.address_free_at = opens
            if not passed:
                refused[lease] = float(opens)
                status = self.statuses[client.partition_of(lease.key)]
                status.wake = min(status.wake or refused[lease], refused[lease])
        client.scatter("release", ((lease.key, [lease.token, opens]) for lease, opens in refused.items()))
        return [lease for lease in leases if lease not in refused]

    def _add_robots(self, leases: list[RemoteLease]) -> None:
        if not self._shared.config.politeness.obey_robots:
            return
        if self._robots_bytes > _ROBOTS_BYTES:
            self._robots, self._robots_bytes = {}, 0
        client = self._client
        names = {
            lease: _robots_of(lease) for lease in leases if lease.kind not in (Kind.ADDRESS, Kind.ROBOTS)
        }
        unknown = {name: lease.key for lease, name in names.items() if name not in self._robots}
        reads = [("HGET", client.key_for("robots", key), site) for (site, _), key in unknown.items()]
        for name, file in zip(unknown, client.redis.ask_all(reads), strict=True):
            self._robots[name] = zlib.decompress(file)
            self._robots_bytes += len(self._robots[name]) + 300
        for lease, name in names.items():
            lease.robots = self._parsed[self._robots[name]]


def _robots_of(lease: RemoteLease) -> tuple[str, float]:
    return lease.site, lease.site_values.robots_at


def _remote_lease(row: list[Any], now: float, good_until: float, config: FrontierConfig) -> RemoteLease:
    token, kind, url, depth, site_data, record_data, visit_data, address_key, address_delay, own_delay = row[
        :-1
    ]
    url, site, visit = url.decode(), SITE.unpack(site_data), VISIT.unpack(visit_data)
    record = PageRecord.unpack(record_data) if record_data else None
    # A copy that was never read for its assets must come again, as it lies on some worker's disk.
    has_copy = record and record.state == State.FETCHED and (visit.has_assets or not config.rules.assets)
    return RemoteLease(
        Kind(kind),
        url,
        split(url)[0],
        0,
        depth=depth,
        site_flags=site.flags,
        address=site.address,
        revisit=bool(record and record.state != State.QUEUED),
        validators=_validators(visit) if has_copy else None,
        asset=bool(record and record.is_asset),
        attempts=tries_used(record.attempts) if record else 0,
        is_last_try=bool(record and tries_used(record.attempts) >= config.politeness.retries),
        copy_size=int(visit.length) if visit.digest and record and not record.flags & POINTS else 0,
        good_until=good_until,
        cookies=[(at.decode(), [value.decode() for value in values]) for at, values in site.cookies or ()],
        token=token,
        key=page_key(url),
        referrers=[split(referrer.decode())[1] for referrer in row[-1]],
        at=now,
        site_values=site,
        record=record,
        visit=visit,
        address_key=address_key or b"",
        address_delay=address_delay,
        own_delay=None if own_delay is False else own_delay,
    )


def _validators(visit: SimpleNamespace) -> dict[str, str]:
    found = {"If-None-Match": visit.etag, "If-Modified-Since": visit.modified}
    return {name: value.decode() for name, value in found.items() if value}
