"""Learned yield in a swarm: the worker's copies of the site models, and the policy's verdicts on leases."""

import json
from collections import deque
from collections.abc import Sequence

from crawler.frontier.admission import STEERED
from crawler.frontier.config import FrontierConfig
from crawler.frontier.learning.policy import YieldPolicy, changed_sites
from crawler.frontier.learning.site_model import SetAside, SiteModel, pack_event, unpack_event
from crawler.store.records import DISCOUNT_SHIFT, PageFlag, State
from crawler.swarm.redis.client import SwarmClient
from crawler.swarm.redis.keys import NO_KEY, site_byte
from crawler.swarm.redis.records import VISITED
from crawler.swarm.worker.disposition import Disposition, RemoteLease, SettleMessage
from crawler.web.outcome import Outcome, Result
from crawler.web.urls import split

_CACHE_BYTES = 48 << 20
_APPLIED = "steered_families"


class SwarmLearner:
    """A model changes only by the events in its site's list in Redis, so every worker has the same one."""

    def __init__(self, client: SwarmClient, config: FrontierConfig, disposition: Disposition) -> None:
        self.set_aside: deque[SettleMessage] = deque()  # for the worker's journal, which a merge reads
        self._client = client
        self._disposition = disposition
        self._policy = YieldPolicy(config)
        self._models: dict[str, SiteModel] = {}  # the least recently used first
        self._snapshot_due: set[str] = set()
        self._bytes = 0
        self._policy.steered = client.document(_APPLIED) or {}

    def steer(self, families: dict[str, dict[str, str]]) -> None:
        """Every worker requeues the sites' URLs, as it may have set some aside while it lagged behind."""
        if names := changed_sites(self._policy.steered, families):
            self._client.scatter("reconsider", ((site_byte(name), name) for name in names))
            self._client.shared("SET", _APPLIED, json.dumps(families))
            self._policy.steered = families

    def held_back(self, leases: Sequence[RemoteLease]) -> list[SettleMessage]:
        """Give the leases their models. Return the messages that end those which are not to be sent."""
        new = [lease for lease in leases if lease.is_page and not lease.revisit]
        self._catch_up({lease.site: lease.key for lease in new})
        for lease in new:
            lease.model = self._models[lease.site]
        while self._bytes > _CACHE_BYTES and self._models:
            self._bytes -= self._models.pop(next(iter(self._models))).size
        return [message for lease in new if (message := self._judge(lease))]

    def _judge(self, lease: RemoteLease) -> SettleMessage | None:
        page, model = lease.record, lease.model
        assert page and model
        if page.state != State.QUEUED or page.flags & (PageFlag.SEED | VISITED):
            return None
        discount, linked = page.flags >> DISCOUNT_SHIFT, page.referrer != NO_KEY
        if (verdict := self._policy.overrule(*split(lease.url))) is None:
            verdict = self._policy.judge(model, split(lease.url)[1], page.depth, discount, linked)
        if verdict == discount:
            return None
        reason = verdict.rule if isinstance(verdict, SetAside) else ""
        message = self._disposition.decide(lease, Outcome(Result.REFUSED, reason), self._client.now())
        if isinstance(verdict, SetAside):
            message.payload["event"] = verdict.rule != STEERED and pack_event(verdict)
            self.set_aside.append(message)
        else:
            message.payload |= {"action": "discount", "discount": verdict}
        return message

    def _catch_up(self, sites: dict[str, bytes]) -> None:
        requests = []
        for site, key in sites.items():
            model = self._models.get(site)
            snapshot = model.pack() if model and site in self._snapshot_due else False
            self._snapshot_due.discard(site)
            requests.append((key, [site, model.events if model else -1, snapshot]))
        for answers in self._client.scatter("catch_up", requests).values():
            for name, snapshot, saved_events, events in answers:
                if model := self._models.pop(site := name.decode(), None):
                    self._bytes -= model.size
                if not model or snapshot is not False:
                    model = SiteModel.unpack(snapshot)
                for event in events:
                    model.apply(unpack_event(event))
                if model.is_worth_saving(model.events - saved_events):
                    self._snapshot_due.add(site)
                self._models[site] = model
                self._bytes += model.size
