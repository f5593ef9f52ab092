"""The shared frontier's operations, as blocking calls to Redis."""

import time
from collections.abc import Collection, Sequence
from typing import Any

from crawler.frontier import cash
from crawler.frontier.assets import LONGEST_ASSET_WAIT
from crawler.frontier.politeness import REVIVAL_SECONDS
from crawler.frontier.protocol import Lease
from crawler.frontier.seed_answers import GIVEN
from crawler.frontier.steering import Steering
from crawler.store.records import PageFlag
from crawler.swarm.redis.client import SwarmClient
from crawler.swarm.redis.shared_config import SharedConfig
from crawler.swarm.worker.disposition import Disposition, RemoteLease, SettleMessage
from crawler.swarm.worker.learner import SwarmLearner
from crawler.swarm.worker.leasing import SAFE_PART, Leaser
from crawler.swarm.worker.outbox_relay import OutboxRelay
from crawler.swarm.worker.planner import Planner
from crawler.swarm.worker.url_checks import ScopeForecast, UrlChecker
from crawler.web.outcome import Outcome, Result
from crawler.web.scope import folder_root
from crawler.web.seeds import Seed
from crawler.web.sitemaps import Entry
from crawler.web.urls import MAX_URL_LENGTH, split

_PLANNING_STEPS = 4
_LEASING_ROUNDS = 100


class RedisFrontier:
    """The Redis side of a worker that has joined. Every call blocks, and is safe to repeat.

    A settled page stays leased until `confirm`, so that it is fetched again if its copy never reaches a disk.
    """

    def __init__(self, client: SwarmClient, shared_config: SharedConfig) -> None:
        self.disposition = Disposition(shared_config.config, client.now())
        self.trouble = self.disposition.trouble
        self.client = client
        self.outbox = OutboxRelay(client)
        self.shared_config = shared_config
        self._config = config = shared_config.config
        self._checker = UrlChecker(config)
        self.learner = SwarmLearner(client, config, self.disposition)
        self._forecast = ScopeForecast(client, config.rules.scope)
        self._leaser = Leaser(client, shared_config, self._checker)
        self._planner = Planner(client, config)
        self._relays = 0 if config.undamped else cash.RELAYS_PER_FETCH
        self._revived_at = client.now()
        self._seeds = 0
        self.total = self._leaser.total

    def add(self, seeds: Sequence[Seed]) -> None:
        kept = [self._checker.seed(seed) for seed in seeds if len(seed.url) <= MAX_URL_LENGTH]
        payloads = ((seed[0], ["seed", *seed, order]) for order, seed in enumerate(kept, self._seeds))
        self.client.scatter("receive", payloads, grows=True)
        self._seeds += len(kept)
        self._forecast.forget()

    def add_listed(self, lease: Lease, entries: Sequence[Entry]) -> None:
        payloads: list[list[Any]] = []
        for url, lastmod, is_sitemap in entries:
            fits, arrival = len(url) <= MAX_URL_LENGTH, self._checker.arrival(url)
            if not is_sitemap:
                prefix = lease.depth >= GIVEN and folder_root(url).prefix
                payloads.append(["listed", *arrival, lastmod or False, fits, prefix])
            elif fits:
                payloads.append(["sitemap", *arrival, lease.depth + 1, split(url)[0] == split(lease.url)[0]])
        self.client.scatter("receive", ((payload[1], payload) for payload in payloads))

    def lease(self, limit: int) -> list[RemoteLease]:
        self._plan()
        kept: list[RemoteLease] = []
        for _ in range(_LEASING_ROUNDS):
            leases = self._leaser.lease(limit - len(kept))
            self._forward_pending()
            self._hear_of_outage()
            # A page due for a revisit was let in under rules that may since have changed.
            ended = [
                self.disposition.decide(lease, Outcome(Result.REFUSED, rule), self.client.now())
                for lease in leases
                if (lease.revisit or lease.asset) and (rule := self._rule_against(lease))
            ]
            ended += self.learner.held_back(leases)
            self.settle_all(ended)
            kept += [lease for lease in leases if all(lease is not message.lease for message in ended)]
            if not ended:
                return kept
        self._leaser.poll()
        return kept

    def settle_all(self, messages: Sequence[SettleMessage]) -> int:
        """Return how many of the leases had not expired."""
        client, payloads = self.client, {message: self._payload(message) for message in messages}
        if self.client.partitions > 1:
            self._forecast_barred(payloads)
            self._find_originals(payloads)
        answers = client.scatter("settle", ((one.lease.key, payload) for one, payload in payloads.items()))
        accepted = {at: iter(flags) for at, flags in answers.items()}
        for message, payload in payloads.items():
            lease = message.lease
            if next(accepted[client.partition_of(lease.key)]) and "found" in payload:
                self._checker.note_sent(payload["found"], lease.depth)
            if lease.address_free_at and message.outcome.result is Result.REFUSED:  # nothing was sent
                client.shared("unreserve", "gates", lease.address_key, lease.address_free_at)
            if lease.address_free_at and (pause := (payload.get("health") or {}).get("address_pause")):
                client.shared("ZADD", "gates", "GT", client.now() + pause, lease.address_key)
        self.outbox.forward(answers.keys())
        self._revive(messages)
        return sum(map(sum, answers.values()))

    def confirm(self, leases: Sequence[RemoteLease]) -> None:
        """End the leases of settled pages whose copies are now on the worker's disk."""
        self.client.scatter("confirm", ((lease.key, lease.token) for lease in leases))

    def release_all(self, leases: Sequence[RemoteLease]) -> None:
        self.client.scatter("release", ((lease.key, [lease.token]) for lease in leases))

    def renew(self, leases: Collection[RemoteLease]) -> None:
        good_until = time.time() + SAFE_PART * self.shared_config.lease_seconds
        answers = self.client.scatter("renew", ((lease.key, lease.token) for lease in leases))
        lost = {token for tokens in answers.values() for token in tokens}
        for lease in leases:
            lease.good_until = 0.0 if lease.token in lost else good_until

    def poll(self) -> None:
        self._plan()
        self._leaser.poll()
        self._forward_pending()

    @property
    def last_wake(self) -> float | None:
        """When there may next be work, as of the last `poll` or `lease`."""
        statuses = self._leaser.statuses
        if self._planner.busy or self.total("in_transit"):
            return self.client.now()
        times = [status.wake for status in statuses if status.wake is not False]
        if statuses[0].planning or self._config.mode == "continuous":
            times.append(statuses[0].plan_at)
        return min(times, default=None)

    def has_whole_pages(self) -> bool:
        """Whether no asset is on its way or can be leased soon, as of the last `poll` or `lease`."""
        if not self._config.rules.assets:
            return True
        soon = self.client.now() + LONGEST_ASSET_WAIT
        return self.is_idle() and all(
            one.asset_at is False or one.asset_at > soon for one in self._leaser.statuses
        )

    def is_idle(self) -> bool:
        """Whether nothing is leased or in transit. Partitions are read in turn, so it looks twice."""
        if self.total("leased") or self.total("in_transit"):
            return False
        version = self.total("version")
        if self.client.partitions > 1:
            self._leaser.poll()
        return version == self.total("version") and not (self.total("leased") or self.total("in_transit"))

    def upcoming(self, seconds: float) -> list[str]:
        client, now = self.client, self.client.now()
        most = max(200 // client.partitions, 1)
        found = client.ask_each("ZRANGEBYSCORE", "waiting", now, now + seconds, "LIMIT", 0, most)
        return [name.decode() for names in found for name in names if name.startswith(b"http")]

    def steer(self, steering: Steering) -> None:
        delays, blocked = steering.delays, steering.blocked
        hosts = {host: [delays.get(host, False), host in blocked] for host in {*delays, *blocked}}
        self.client.call_all("steer", steering.version, hosts)
        self.learner.steer(steering.families)

    def close(self, finished: bool = True) -> None:
        """Give up this worker's leases. Pages that are settled but not confirmed are fetched again."""
        self.client.call_all("leave")
        if finished:
            self.client.call_all("end_batch")

    def recover(self) -> None:
        """Call after an outage, in which Redis may have restarted and lost its latest writes."""
        self._checker.forget_sent()
        self.client.call_all("restart_passes")

    def _hear_of_outage(self) -> None:
        statuses = self._leaser.statuses
        self.trouble.started = statuses[0].started
        for status in statuses:
            self.trouble.hear(status.answered_at, status.lost_at, status.now)

    def _revive(self, messages: Sequence[SettleMessage]) -> None:
        """Retry suspended sites, but only while others answer: otherwise the crawl would never end."""
        answered = any(one.payload.get("health") and not one.site.failure_score for one in messages)
        if answered and abs(self.client.now() - self._revived_at) > REVIVAL_SECONDS:
            self.client.call_all("revive")
            self._revived_at = self.client.now()

    def _plan(self) -> None:
        for _ in range(0 if self._config.mode == "discover" else _PLANNING_STEPS):
            first = self._leaser.statuses[0]
            if not first.now:
                self._leaser.poll()
            elif self._planner.busy or (
                first.plan_at <= self.client.now() and (first.planning or self._config.mode == "continuous")
            ):
                self._planner.step()
                if not self._planner.busy:
                    break

    def _rule_against(self, lease: RemoteLease) -> str | None:
        if lease.record and lease.record.flags & PageFlag.SEED:
            return None
        checks = self._checker.link(lease.url)[1]
        is_exempt_from_allow = lease.asset or not lease.depth
        return (
            checks.get("rule")
            if not is_exempt_from_allow
            else checks.get("rule_from_seed", checks.get("rule"))
        )

    def _payload(self, message: SettleMessage) -> dict[str, Any]:
        lease, outcome, checker = message.lease, message.outcome, self._checker
        if outcome.weights is not None:
            self._relays = 0  # stored links have no weights, so a relay would pay them all alike
        kept = ((url, level) for url, level in message.sitemaps if len(url) <= MAX_URL_LENGTH)
        sitemaps = [["sitemap", *checker.arrival(url), level] for url, level in kept]
        payload = message.payload | {"relays": self._relays, "sitemaps": sitemaps}
        if payload.get("action") == "redirect":
            payload["target"] = checker.arrival(outcome.location, with_root=True)
            if not lease.depth:  # it widens the scope
                self._forecast.forget()
        elif message.is_visit:
            payload["found"] = checker.links(outcome, lease.depth)
            payload["assets"] = [checker.arrival(url) for url in outcome.assets if len(url) <= MAX_URL_LENGTH]
        return payload

    def _forecast_barred(self, payloads: dict[SettleMessage, dict[str, Any]]) -> None:
        pages = [(one.outcome.links, sent["found"]) for one, sent in payloads.items() if "found" in sent]
        urls = {url for links, _ in pages for url in links}
        barred = self._forecast.outside(urls) | {url for url in urls if "rule" in self._checker.link(url)[1]}
        for links, found in pages if barred else ():
            found["barred"] = {at: True for at, url in enumerate(links, 1) if url in barred}

    def _find_originals(self, payloads: dict[SettleMessage, dict[str, Any]]) -> None:
        """Look up the first page with each body, which the partition of the body's digest records."""
        client = self.client
        fetched = {message.lease.key: sent for message, sent in payloads.items() if "digest" in sent}
        claims = [
            (client.key_for("originals", at["digest"]), at["digest"], key) for key, at in fetched.items()
        ]
        for payload, original in zip(fetched.values(), client.shared_many("claim", claims), strict=True):
            payload["original"] = original

    def _forward_pending(self) -> None:
        self.outbox.forward([at for at, status in enumerate(self._leaser.statuses) if status.in_transit])
