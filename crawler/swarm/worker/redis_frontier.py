"""The frontier that a swarm shares."""

import time
from collections.abc import Collection, Sequence
from typing import Any

from crawler.frontier import cash
from crawler.frontier.politeness import REVIVAL_SECONDS
from crawler.frontier.protocol import Kind, Lease
from crawler.frontier.steering import Steering
from crawler.store.records import Page, PageFlag
from crawler.swarm.redis.client import SwarmClient
from crawler.swarm.redis.shared_config import SharedConfig
from crawler.swarm.worker.disposition import Disposition, RemoteLease, SettleMessage
from crawler.swarm.worker.leasing import SAFE_PART, Leaser
from crawler.swarm.worker.outbox_relay import OutboxRelay
from crawler.swarm.worker.planner import Planner
from crawler.swarm.worker.url_checks import ScopeForecast, UrlChecker
from crawler.web.outcome import Outcome, Result
from crawler.web.seeds import Seed
from crawler.web.sitemaps import Entry
from crawler.web.urls import MAX_URL_LENGTH

_PLANNING_STEPS = 4


class RedisFrontier:
    """Implements `Frontier` for a worker that has joined. Every call blocks, and is safe to repeat.

    A settled page stays leased until `confirm`, so that it is fetched again if its copy never reaches a disk.
    """

    def __init__(self, client: SwarmClient, shared_config: SharedConfig) -> None:
        self.disposition = Disposition(shared_config.config)
        self.client = client
        self.outbox = OutboxRelay(client)
        self.shared_config = shared_config
        self._config = config = shared_config.config
        self._facts = UrlChecker(config, client.now())
        self._forecast = ScopeForecast(client, config.rules.scope)
        self._leaser = Leaser(client, shared_config, self._facts)
        self._planner = Planner(client, config)
        self._relays = 0 if config.undamped else cash.RELAYS_PER_FETCH
        self._revived_at = client.now()
        self._seeds = 0
        self.total = self._leaser.total

    def add(self, seeds: Sequence[Seed]) -> None:
        kept = [self._facts.seed(seed) for seed in seeds if len(seed.url) <= MAX_URL_LENGTH]
        payloads = ((seed[0], ["seed", *seed, order]) for order, seed in enumerate(kept, self._seeds))
        self.client.scatter("receive", payloads, grows=True)
        self._seeds += len(kept)
        self._forecast.forget()

    def add_listed(self, lease: Lease, entries: Sequence[Entry]) -> None:
        payloads: list[list[Any]] = [
            ["sitemap", *self._facts.arrival(entry.url), lease.depth + 1]
            if entry.is_sitemap
            else ["listed", *self._facts.arrival(entry.url), entry.lastmod or False]
            for entry in entries
            if not entry.is_sitemap or len(entry.url) <= MAX_URL_LENGTH
        ]
        self.client.scatter("receive", ((payload[1], payload) for payload in payloads))

    def lease(self, limit: int) -> list[Lease]:
        return list(self.borrow(limit))

    def borrow(self, limit: int) -> list[RemoteLease]:
        self._plan()
        loans = self._leaser.lease(limit)
        self._carry_waiting()
        # A page due for a revisit was let in under rules that may since have changed.
        barred = [
            self.disposition.decide(loan, Outcome(Result.REFUSED, rule), self.client.now())
            for loan in loans
            if loan.revisit and (rule := self._rule_against(loan))
        ]
        self.settle_all(barred)
        return [loan for loan in loans if all(loan is not message.loan for message in barred)]

    def settle(self, lease: Lease, outcome: Outcome) -> Page | None:
        assert isinstance(lease, RemoteLease)
        message = self.disposition.decide(lease, outcome, self.client.now())
        return message.page if self.settle_all([message]) and lease.kind is Kind.PAGE else None

    def settle_all(self, messages: Sequence[SettleMessage]) -> int:
        """Return how many of the leases still stood."""
        payloads = {message: self._payload(message) for message in messages}
        if self.client.partitions > 1:
            self._forecast_barred(payloads)
            self._find_originals(payloads)
        answers = self.client.scatter(
            "settle", ((message.loan.key, sent) for message, sent in payloads.items())
        )
        stood = {at: iter(flags) for at, flags in answers.items()}
        for message, payload in payloads.items():
            if next(stood[self.client.partition_of(message.loan.key)]) and "found" in payload:
                self._facts.note_told(payload["found"], message.loan.depth)
        self.outbox.forward(answers.keys())
        for message in messages:
            if message.loan.gate_opens and message.outcome.result is Result.REFUSED:  # nothing was sent
                self.client.shared("reopen", "gates", message.loan.gate, message.loan.gate_opens)
        self._revive(messages)
        return sum(map(sum, answers.values()))

    def confirm(self, loans: Sequence[RemoteLease]) -> None:
        """The copies of these settled pages are on the worker's disk."""
        self.client.scatter("confirm", ((loan.key, loan.token) for loan in loans))

    def release(self, lease: Lease) -> None:
        assert isinstance(lease, RemoteLease)
        self.release_all([lease])

    def release_all(self, loans: Sequence[RemoteLease]) -> None:
        self.client.scatter("release", ((loan.key, [loan.token]) for loan in loans))

    def renew(self, loans: Collection[RemoteLease]) -> None:
        good_until = time.time() + SAFE_PART * self.shared_config.lease_seconds
        answers = self.client.scatter("renew", ((loan.key, loan.token) for loan in loans))
        lost = {token for tokens in answers.values() for token in tokens}
        for loan in loans:
            loan.good_until = 0.0 if loan.token in lost else good_until

    def next_wake(self) -> float | None:
        self.look()
        return self.last_wake

    def look(self) -> None:
        self._plan()
        self._leaser.look()
        self._carry_waiting()

    @property
    def last_wake(self) -> float | None:
        """`next_wake` as of the last `look` or `lease`."""
        standings = self._leaser.standings
        if self._planner.busy or self.total("in_transit"):
            return self.client.now()
        times = [standing.wake for standing in standings if standing.wake is not False]
        if standings[0].planning or self._config.mode == "continuous":
            times.append(standings[0].plan_at)
        return min(times, default=None)

    def is_idle(self) -> bool:
        """Whether nothing is leased or in transit. Partitions are read in turn, so it looks twice."""
        if self.total("leased") or self.total("in_transit"):
            return False
        version = self.total("version")
        if self.client.partitions > 1:
            self._leaser.look()
        return version == self.total("version") and not (self.total("leased") or self.total("in_transit"))

    def upcoming(self, seconds: float) -> list[str]:
        client, now = self.client, self.client.now()
        most = max(200 // client.partitions, 1)
        commands = [
            ("ZRANGEBYSCORE", client.key("waiting", at), now, now + seconds, "LIMIT", 0, most)
            for at in range(client.partitions)
        ]
        names = (name for found in client.redis.ask_all(commands) for name in found)
        return [name.decode() for name in names if name.startswith(b"http")]

    def steer(self, steering: Steering) -> None:
        hosts = {
            host: [steering.delays.get(host, False), host in steering.blocked]
            for host in {*steering.delays, *steering.blocked}
        }
        self.client.call_all("steer", steering.version, hosts)

    def close(self, finished: bool = True) -> None:
        """What is still leased goes back, and what is settled but not confirmed is fetched again."""
        self.client.call_all("leave")
        if finished:
            self.client.call_all("end_batch")

    def recover(self) -> None:
        """After an outage, in which Redis may have restarted and lost its last moments."""
        self._facts.forget_told()
        self.client.call_all("restart_passes")

    def _revive(self, messages: Sequence[SettleMessage]) -> None:
        """Dead sites are tried again only while others answer, or they would keep each other going."""
        answered = any(
            message.payload.get("health") and not message.site.failure_score for message in messages
        )
        if answered and self.client.now() - self._revived_at > REVIVAL_SECONDS:
            self.client.call_all("revive")
            self._revived_at = self.client.now()

    def _plan(self) -> None:
        for _ in range(0 if self._config.mode == "discover" else _PLANNING_STEPS):
            first = self._leaser.standings[0]
            if not first.now:
                self._leaser.look()
            elif self._planner.busy or (
                first.plan_at <= self.client.now() and (first.planning or self._config.mode == "continuous")
            ):
                self._planner.step()
                if not self._planner.busy:
                    break

    def _rule_against(self, loan: RemoteLease) -> str | None:
        if loan.entry and loan.entry.flags & PageFlag.SEED:
            return None
        facts = self._facts.link(loan.url)[1]
        return facts.get("rule") if loan.depth else facts.get("rule_from_seed", facts.get("rule"))

    def _payload(self, message: SettleMessage) -> dict[str, Any]:
        loan, outcome, facts = message.loan, message.outcome, self._facts
        if outcome.weights is not None:
            self._relays = 0  # stored links have no weights, so a relay would pay them all alike
        level = loan.depth + 1 if loan.kind is Kind.SITEMAP else 0
        sitemaps = [
            ["sitemap", *facts.arrival(url), level] for url in message.sitemaps if len(url) <= MAX_URL_LENGTH
        ]
        payload = message.payload | {"relays": self._relays, "messages": sitemaps}
        if message.is_visit and outcome.result is Result.REDIRECTED:
            payload["target"] = facts.arrival(outcome.location, with_root=True)
            if not loan.depth:  # it widens the scope
                self._forecast.forget()
        elif message.is_visit:
            payload["found"] = facts.links(loan.url, outcome, loan.depth, message.page.visits == 1)
        return payload

    def _forecast_barred(self, payloads: dict[SettleMessage, dict[str, Any]]) -> None:
        pages = [
            (message.outcome.links, sent["found"]) for message, sent in payloads.items() if "found" in sent
        ]
        urls = {url for links, _ in pages for url in links}
        barred = self._forecast.outside(urls) | {url for url in urls if "rule" in self._facts.link(url)[1]}
        for links, found in pages if barred else ():
            found["barred"] = {at: True for at, url in enumerate(links, 1) if url in barred}

    def _find_originals(self, payloads: dict[SettleMessage, dict[str, Any]]) -> None:
        """A body's first page is noted in the partition of its digest."""
        client, fetched = (
            self.client,
            {at.loan.key: sent for at, sent in payloads.items() if "digest" in sent},
        )
        claims = [
            (client.key("originals", client.partition_of(sent["digest"])), sent["digest"], key)
            for key, sent in fetched.items()
        ]
        for payload, original in zip(fetched.values(), client.small("claim", claims), strict=True):
            payload["original"] = original

    def _carry_waiting(self) -> None:
        self.outbox.forward([at for at, standing in enumerate(self._leaser.standings) if standing.in_transit])
