"""Taking the best leases from all partitions, and knowing how they stand."""

import secrets
import time
import zlib
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from types import SimpleNamespace
from typing import Any

from crawler.frontier.protocol import Kind
from crawler.frontier.robots_cache import ParsedRobots
from crawler.store.records import State
from crawler.swarm.redis.client import SwarmClient
from crawler.swarm.redis.keys import page_key
from crawler.swarm.redis.records import SITE, STANDING, VISIT, PageRecord
from crawler.swarm.redis.shared_config import SharedConfig
from crawler.swarm.worker.disposition import RemoteLease
from crawler.swarm.worker.url_checks import UrlChecker
from crawler.web.urls import split

SAFE_PART = 0.8  # of a lease's time, in which its request may be sent
_PATIENT_ROUNDS = 4
_CAREFUL_BUDGET = 10_000  # more than all workers together lease at one moment
_ROBOTS_BYTES = 8 << 20


class Leaser:
    def __init__(self, client: SwarmClient, shared_config: SharedConfig, facts: UrlChecker) -> None:
        self.standings = [STANDING.unpack(None) for _ in range(client.partitions)]
        self._client = client
        self._shared_config = shared_config
        self._facts = facts
        self._tokens = (f"{nonce}.{number}." for nonce in [secrets.token_hex(5)] for number in count())
        self._parsed = ParsedRobots(shared_config.config.politeness.agent)
        self._robots: dict[tuple[str, float], bytes] = {}
        self._robots_bytes = 0

    def total(self, name: str) -> int:
        return sum(getattr(standing, name) for standing in self.standings)

    def look(self, most: int = 0) -> None:
        """Let every partition keep up, and read how it stands, with the places of its best `most` leases."""
        for _ in range(_PATIENT_ROUNDS):
            if not self._take(dict(enumerate(self._client.call_all("look", most)))):
                break

    def lease(self, limit: int) -> list[RemoteLease]:
        if self._client.partitions == 1:
            return self._lease({0: limit})
        with self._budget_turn() as granted:
            self.look(limit)
            if (most := self._shared_config.max_pages) is not None:
                limit = min(limit, most - self.total("spent")) if granted else 0
            places = [(-place, at) for at, found in enumerate(self.standings) for place in found.places]
            turns = [at for _, at in sorted(places)[: max(limit, 0)]]
            leased = defaultdict(list)
            for loan in reversed(self._lease(Counter(turns))):
                leased[self._client.partition_of(loan.key)].append(loan)
        return [leased[at].pop() for at in turns if leased[at]]

    @contextmanager
    def _budget_turn(self) -> Iterator[bool]:
        """No partition knows the others' spending, so near the budget's end one worker leases at a time."""
        client, most = self._client, self._shared_config.max_pages
        if most is None or most - self.total("spent") > _CAREFUL_BUDGET:
            yield True
            return
        granted = bool(client.shared("lock", "budget", client.worker, 1))
        yield granted
        if granted:
            client.shared("lock", "budget", client.worker, 0)

    def _lease(self, limits: dict[int, int]) -> list[RemoteLease]:
        good_until, spent = time.time() + SAFE_PART * self._shared_config.lease_seconds, self.total("spent")
        rows: list[tuple[float, list[Any]]] = []
        for rounds_left in reversed(range(_PATIENT_ROUNDS)):
            arguments = {
                at: [next(self._tokens), most, spent - self.standings[at].spent, rounds_left > 0]
                for at, most in limits.items()
            }
            reviewed = self._take(self._client.call("lease", arguments, grows=True))
            rows += [(self.standings[at].now, row) for at in limits for row in self.standings[at].leases]
            if not (limits := {at: limits[at] for at in reviewed}):
                break
        loans = self._through_gates([_loan(row, now, good_until) for now, row in rows])
        self._add_robots(loans)
        return loans

    def _take(self, answers: dict[int, bytes]) -> list[int]:
        """Return the partitions that asked for pages to be reviewed."""
        for at, answer in answers.items():
            self.standings[at] = STANDING.unpack(answer)
            self._client.note_time(self.standings[at].now)
        entries = [PageRecord.unpack(data) for at in answers for data in self.standings[at].reviews]
        reviews = map(self._facts.review, entries)
        self._client.scatter("receive", ((key, ["review", key, facts]) for key, facts in reviews))
        return [at for at in answers if self.standings[at].reviews]

    def _through_gates(self, loans: list[RemoteLease]) -> list[RemoteLease]:
        """Sites of several partitions can share an address. A lease that finds it in use is given back."""
        client = self._client
        if not (gated := [loan for loan in loans if loan.gate] if client.partitions > 1 else []):
            return loans
        stopped: dict[RemoteLease, float] = {}
        answers = client.shared(
            "gates", "gates", *(part for loan in gated for part in (loan.gate, loan.gate_delay))
        )
        for loan, (passed, opens) in zip(gated, answers, strict=True):
            loan.gate_opens = opens
            if not passed:
                stopped[loan] = float(opens)
                standing = self.standings[client.partition_of(loan.key)]
                standing.wake = min(standing.wake or stopped[loan], stopped[loan])
        client.scatter("release", ((loan.key, [loan.token, opens]) for loan, opens in stopped.items()))
        return [loan for loan in loans if loan not in stopped]

    def _add_robots(self, loans: list[RemoteLease]) -> None:
        if not self._shared_config.config.politeness.obey_robots:
            return
        if self._robots_bytes > _ROBOTS_BYTES:
            self._robots, self._robots_bytes = {}, 0
        client = self._client
        ruled = {loan: _robots_of(loan) for loan in loans if loan.kind in (Kind.PAGE, Kind.SITEMAP)}
        unknown = {
            name: client.partition_of(loan.key) for loan, name in ruled.items() if name not in self._robots
        }
        files = client.redis.ask_all(
            [("HGET", client.key("robots", at), name[0]) for name, at in unknown.items()]
        )
        for name, file in zip(unknown, files, strict=True):
            self._robots[name] = zlib.decompress(file)
            self._robots_bytes += len(self._robots[name]) + 300
        for loan, name in ruled.items():
            loan.robots = self._parsed[self._robots[name]]


def _robots_of(loan: RemoteLease) -> tuple[str, float]:
    return loan.site, loan.site_values.robots_at


def _loan(row: list[Any], now: float, good_until: float) -> RemoteLease:
    token, kind, url, depth, site_data, entry_data, visit_data, gate, gate_delay, own_delay = row
    url, site, visit = url.decode(), SITE.unpack(site_data), VISIT.unpack(visit_data)
    entry = PageRecord.unpack(entry_data) if entry_data else None
    return RemoteLease(
        Kind(kind),
        url,
        split(url)[0],
        0,
        depth=depth,
        site_flags=site.flags,
        address=site.address,
        revisit=bool(entry and entry.state != State.QUEUED),
        validators=_validators(visit) if entry and entry.state == State.FETCHED else None,
        good_until=good_until,
        cookies=[(at.decode(), [value.decode() for value in values]) for at, values in site.cookies or ()],
        token=token,
        key=page_key(url),
        at=now,
        site_values=site,
        entry=entry,
        visit=visit,
        gate=gate or b"",
        gate_delay=gate_delay,
        own_delay=None if own_delay is False else own_delay,
    )


def _validators(visit: SimpleNamespace) -> dict[str, str]:
    found = {"If-None-Match": visit.etag, "If-Modified-Since": visit.modified}
    return {name: value.decode() for name, value in found.items() if value}
