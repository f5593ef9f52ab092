"""The frontier that a swarm shares."""

import time
from collections.abc import Collection, Sequence
from typing import Any

from crawler.frontier import cash
from crawler.frontier.politeness import REVIVAL_SECONDS
from crawler.frontier.protocol import Kind, Lease
from crawler.frontier.steering import Steering
from crawler.store.records import Page, PageFlag
from crawler.swarm.redis.client import Queen
from crawler.swarm.redis.shared_config import Agreement
from crawler.swarm.worker.disposition import Judge, Loan, Verdict
from crawler.swarm.worker.leasing import SAFE_PART, Lending
from crawler.swarm.worker.outbox_relay import Courier
from crawler.swarm.worker.planner import Planner
from crawler.swarm.worker.url_checks import FactFinder, ScopeForecast
from crawler.web.outcome import Outcome, Result
from crawler.web.seeds import Seed
from crawler.web.sitemaps import Entry
from crawler.web.urls import MAX_URL_LENGTH

_PLANNING_STEPS = 4


class RedisFrontier:
    """Implements `Frontier` for a worker that has joined. Every call blocks, and is safe to repeat.

    A settled page stays leased until `confirm`, so that it is fetched again if its copy never reaches a disk.
    """

    def __init__(self, queen: Queen, agreement: Agreement) -> None:
        self.judge = Judge(agreement.config)
        self.queen = queen
        self.courier = Courier(queen)
        self.agreement = agreement
        self._config = config = agreement.config
        self._facts = FactFinder(config, queen.now())
        self._forecast = ScopeForecast(queen, config.rules.scope)
        self._lending = Lending(queen, agreement, self._facts)
        self._planner = Planner(queen, config)
        self._relays = 0 if config.undamped else cash.RELAYS_PER_FETCH
        self._revived_at = queen.now()
        self._seeds = 0
        self.total = self._lending.total

    def add(self, seeds: Sequence[Seed]) -> None:
        kept = [self._facts.seed(seed) for seed in seeds if len(seed.url) <= MAX_URL_LENGTH]
        messages = ((seed[0], ["seed", *seed, order]) for order, seed in enumerate(kept, self._seeds))
        self.queen.scatter("receive", messages, grows=True)
        self._seeds += len(kept)
        self._forecast.forget()

    def add_listed(self, lease: Lease, entries: Sequence[Entry]) -> None:
        messages: list[list[Any]] = [
            ["sitemap", *self._facts.arrival(entry.url), lease.depth + 1]
            if entry.is_sitemap
            else ["listed", *self._facts.arrival(entry.url), entry.lastmod or False]
            for entry in entries
            if not entry.is_sitemap or len(entry.url) <= MAX_URL_LENGTH
        ]
        self.queen.scatter("receive", ((message[1], message) for message in messages))

    def lease(self, limit: int) -> list[Lease]:
        return list(self.borrow(limit))

    def borrow(self, limit: int) -> list[Loan]:
        self._plan()
        loans = self._lending.lease(limit)
        self._carry_waiting()
        # A page due for a revisit was let in under rules that may since have changed.
        barred = [
            self.judge.verdict(loan, Outcome(Result.REFUSED, rule), self.queen.now())
            for loan in loans
            if loan.revisit and (rule := self._rule_against(loan))
        ]
        self.settle_all(barred)
        return [loan for loan in loans if all(loan is not verdict.loan for verdict in barred)]

    def settle(self, lease: Lease, outcome: Outcome) -> Page | None:
        assert isinstance(lease, Loan)
        verdict = self.judge.verdict(lease, outcome, self.queen.now())
        return verdict.page if self.settle_all([verdict]) and lease.kind is Kind.PAGE else None

    def settle_all(self, verdicts: Sequence[Verdict]) -> int:
        """Return how many of the leases still stood."""
        messages = {verdict: self._message(verdict) for verdict in verdicts}
        if self.queen.partitions > 1:
            self._forecast_barred(messages)
            self._find_originals(messages)
        answers = self.queen.scatter(
            "settle", ((verdict.loan.key, sent) for verdict, sent in messages.items())
        )
        stood = {at: iter(flags) for at, flags in answers.items()}
        for verdict, message in messages.items():
            if next(stood[self.queen.partition_of(verdict.loan.key)]) and "found" in message:
                self._facts.note_told(message["found"], verdict.loan.depth)
        self.courier.carry(answers.keys())
        for verdict in verdicts:
            if verdict.loan.gate_opens and verdict.outcome.result is Result.REFUSED:  # nothing was sent
                self.queen.shared("reopen", "gates", verdict.loan.gate, verdict.loan.gate_opens)
        self._revive(verdicts)
        return sum(map(sum, answers.values()))

    def confirm(self, loans: Sequence[Loan]) -> None:
        """The copies of these settled pages are on the worker's disk."""
        self.queen.scatter("confirm", ((loan.key, loan.token) for loan in loans))

    def release(self, lease: Lease) -> None:
        assert isinstance(lease, Loan)
        self.release_all([lease])

    def release_all(self, loans: Sequence[Loan]) -> None:
        self.queen.scatter("release", ((loan.key, [loan.token]) for loan in loans))

    def renew(self, loans: Collection[Loan]) -> None:
        good_until = time.time() + SAFE_PART * self.agreement.lease_seconds
        answers = self.queen.scatter("renew", ((loan.key, loan.token) for loan in loans))
        lost = {token for tokens in answers.values() for token in tokens}
        for loan in loans:
            loan.good_until = 0.0 if loan.token in lost else good_until

    def next_wake(self) -> float | None:
        self.look()
        return self.last_wake

    def look(self) -> None:
        self._plan()
        self._lending.look()
        self._carry_waiting()

    @property
    def last_wake(self) -> float | None:
        """`next_wake` as of the last `look` or `lease`."""
        standings = self._lending.standings
        if self._planner.busy or self.total("in_transit"):
            return self.queen.now()
        times = [standing.wake for standing in standings if standing.wake is not False]
        if standings[0].planning or self._config.mode == "continuous":
            times.append(standings[0].plan_at)
        return min(times, default=None)

    def is_still(self) -> bool:
        """Whether nothing is leased or in transit. Partitions are read in turn, so it looks twice."""
        if self.total("leased") or self.total("in_transit"):
            return False
        version = self.total("version")
        if self.queen.partitions > 1:
            self._lending.look()
        return version == self.total("version") and not (self.total("leased") or self.total("in_transit"))

    def upcoming(self, seconds: float) -> list[str]:
        queen, now = self.queen, self.queen.now()
        most = max(200 // queen.partitions, 1)
        commands = [
            ("ZRANGEBYSCORE", queen.key("waiting", at), now, now + seconds, "LIMIT", 0, most)
            for at in range(queen.partitions)
        ]
        names = (name for found in queen.redis.ask_all(commands) for name in found)
        return [name.decode() for name in names if name.startswith(b"http")]

    def steer(self, steering: Steering) -> None:
        hosts = {
            host: [steering.delays.get(host, False), host in steering.blocked]
            for host in {*steering.delays, *steering.blocked}
        }
        self.queen.call_all("steer", steering.version, hosts)

    def close(self, finished: bool = True) -> None:
        """What is still leased goes back, and what is settled but not confirmed is fetched again."""
        self.queen.call_all("leave")
        if finished:
            self.queen.call_all("end_batch")

    def recover(self) -> None:
        """After an outage, in which Redis may have restarted and lost its last moments."""
        self._facts.forget_told()
        self.queen.call_all("restart_passes")

    def _revive(self, verdicts: Sequence[Verdict]) -> None:
        """Dead sites are tried again only while others answer, or they would keep each other going."""
        answered = any(
            verdict.message.get("health") and not verdict.site.failure_score for verdict in verdicts
        )
        if answered and self.queen.now() - self._revived_at > REVIVAL_SECONDS:
            self.queen.call_all("revive")
            self._revived_at = self.queen.now()

    def _plan(self) -> None:
        for _ in range(0 if self._config.mode == "discover" else _PLANNING_STEPS):
            first = self._lending.standings[0]
            if not first.now:
                self._lending.look()
            elif self._planner.busy or (
                first.plan_at <= self.queen.now() and (first.planning or self._config.mode == "continuous")
            ):
                self._planner.step()
                if not self._planner.busy:
                    break

    def _rule_against(self, loan: Loan) -> str | None:
        if loan.entry and loan.entry.flags & PageFlag.SEED:
            return None
        facts = self._facts.link(loan.url)[1]
        return facts.get("rule") if loan.depth else facts.get("rule_from_seed", facts.get("rule"))

    def _message(self, verdict: Verdict) -> dict[str, Any]:
        loan, outcome, facts = verdict.loan, verdict.outcome, self._facts
        if outcome.weights is not None:
            self._relays = 0  # stored links have no weights, so a relay would pay them all alike
        level = loan.depth + 1 if loan.kind is Kind.SITEMAP else 0
        sitemaps = [
            ["sitemap", *facts.arrival(url), level] for url in verdict.sitemaps if len(url) <= MAX_URL_LENGTH
        ]
        message = verdict.message | {"relays": self._relays, "messages": sitemaps}
        if verdict.is_visit and outcome.result is Result.REDIRECTED:
            message["target"] = facts.arrival(outcome.location, with_root=True)
            if not loan.depth:  # it widens the scope
                self._forecast.forget()
        elif verdict.is_visit:
            message["found"] = facts.links(loan.url, outcome, loan.depth, verdict.page.visits == 1)
        return message

    def _forecast_barred(self, messages: dict[Verdict, dict[str, Any]]) -> None:
        pages = [
            (verdict.outcome.links, sent["found"]) for verdict, sent in messages.items() if "found" in sent
        ]
        urls = {url for links, _ in pages for url in links}
        barred = self._forecast.outside(urls) | {url for url in urls if "rule" in self._facts.link(url)[1]}
        for links, found in pages if barred else ():
            found["barred"] = {at: True for at, url in enumerate(links, 1) if url in barred}

    def _find_originals(self, messages: dict[Verdict, dict[str, Any]]) -> None:
        """A body's first page is noted in the partition of its digest."""
        queen, fetched = self.queen, {at.loan.key: sent for at, sent in messages.items() if "digest" in sent}
        claims = [
            (queen.key("originals", queen.partition_of(sent["digest"])), sent["digest"], key)
            for key, sent in fetched.items()
        ]
        for message, original in zip(fetched.values(), queen.small("claim", claims), strict=True):
            message["original"] = original

    def _carry_waiting(self) -> None:
        self.courier.carry([at for at, standing in enumerate(self._lending.standings) if standing.in_transit])
