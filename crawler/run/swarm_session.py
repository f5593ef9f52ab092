"""A run as one member of a swarm: an ordinary session, and a task that keeps up its membership."""

import asyncio
import logging
import math
import shlex
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import asdict, replace
from functools import partial
from typing import Any

from crawler.errors import OpicError, UsageError
from crawler.formatting import plural
from crawler.frontier.config import stored_rules
from crawler.frontier.frontier import Frontier
from crawler.frontier.leases import Lease
from crawler.frontier.steering import Steering
from crawler.run.session import Session
from crawler.service import member_answers
from crawler.store.records import Site
from crawler.store.store import CATALOG
from crawler.store.totals import Totals
from crawler.swarm.admin.old_stores import upgrade_member_store
from crawler.swarm.admin.upgrading import upgrade_swarm
from crawler.swarm.member import joining
from crawler.swarm.member.exchange import Request, Result
from crawler.swarm.member.member import Load, Member
from crawler.swarm.redis import questions
from crawler.swarm.redis.address import Address
from crawler.swarm.redis.client import SwarmClient
from crawler.swarm.redis.connection import FullError, UnavailableError
from crawler.swarm.redis.questions import Question
from crawler.swarm.redis.shared_config import SharedConfig
from crawler.swarm.redis.shared_steering import SharedSteering

logger = logging.getLogger(__name__)

_ROUND_SECONDS = 0.25  # between rounds, unless the member waits for something that a round may bring
_EAGER_SECONDS, _LEAST_SECONDS = 0.1, 0.02
_WINDING_UP_SECONDS, _LEAVING_SECONDS = 2.0, 3.0


class SwarmSession(Session):
    """A session whose budget, totals and end are the swarm's."""

    _rounds: asyncio.Task[None] | None = None
    _is_over = False
    _warned = ""

    @property
    def budget_left(self) -> int | None:
        return None if self._max_pages is None else max(self._member.budget.granted - self._used, 0)

    @property
    def has_reached_budget(self) -> bool:
        return self._max_pages is not None and self._member.budget.is_spent(self._used)

    @property
    def outlasts_budget(self) -> bool:
        return True  # more tokens may come

    @property
    def waits_for_others(self) -> bool:
        return not self._member.has_ended

    @property
    def totals(self) -> Totals:
        return self._member.exchange.totals

    @property
    def share(self) -> float:
        return 1 / (1 + len(self._member.others))

    @property
    def started(self) -> float:
        return self._member.started

    def closing_lines(self) -> list[str]:
        store = shlex.quote(str(self.store.directory))
        return [
            f"This is the worker {self._name}. The swarm has fetched"
            f" {plural(self.totals.count('fetched'), 'page')}; to join them:",
            f"  opic merge {store} OTHER_WORKERS... --store OUT",
        ]

    def start(self) -> None:
        super().start()
        self._hurry = asyncio.Event()
        self._answered: set[str] = set()
        self._rounds = asyncio.ensure_future(self._keep_membership())

    def lease(self, limit: int) -> list[Lease]:
        leases = super().lease(limit)
        if self._member.gate.waits_for_turns or (leases and self.budget_left == len(leases)):
            self._hurry.set()
        return leases

    async def finish(self, reason: str, before_closing: Callable[[], None]) -> None:
        self._is_over = True
        if self._rounds:
            self._hurry.set()
            await self._rounds
        await super().finish(reason, before_closing)

    @property
    def _used(self) -> int:
        return self.stats.pages + self.pages_out

    def _prepare(self) -> Steering:
        options, address = self.options, Address.parse(self.options.swarm)
        upgrade_member_store(self.directory)
        self._merge_leftovers()
        seconds = math.inf if joining.has_joined(self.directory, address) else joining.FIRST_WAIT_SECONDS
        self._client = client = joining.retry_while_unavailable(partial(SwarmClient, address), seconds)
        upgrade_swarm(client)
        if not (options.seeds or options.sweep or client.metadata() or (self.directory / CATALOG).exists()):
            raise UsageError(
                f"give seeds, as with --seeds FILE: there is no crawl to join at {client.address}"
            )
        for risk in client.redis.risks():
            logger.warning("%s", risk)
        return SharedSteering(client).read()

    def _open_frontier(self) -> None:
        store, options, client = self.store, self.options, self._client
        config = options.frontier_config(joining.shared_rules(client) or stored_rules(store.catalog))
        wanted = SharedConfig(config, options.max_pages, options.lease_seconds, self.spider_name)
        joined = joining.join(store, client, options.worker, wanted)
        self._name, self._run, self._max_pages = joined.name, joined.run, joined.shared.max_pages
        self.config = replace(config, revisit_budget=self._max_pages)
        self.frontier = Frontier(store, self.config, time.time)
        self.steering_source = self._member = Member(store, self.frontier, client, joined)
        self._member.partition.seed_addresses = self.network.guard.seed_addresses
        if not joined.began_run:
            self.seeding.skip_sweep()  # each address is probed once, not once for each member
        for _ in range(2):  # the first shows who else there is, and the second takes slots
            request = self._member.prepare(Load(True))
            result = joining.retry_while_unavailable(partial(self._member.exchange.run, request))
            for _ in self._member.apply(request, result):
                pass

    async def _keep_membership(self) -> None:
        member = self._member
        while not self._is_over and not self.error:
            self._hurry.clear()
            await self.ready()
            if not (request := self.attempt(member.prepare, self._load())):
                return
            if result := await self._exchange(request):
                self._take_questions(result.answer.questions)
                await self._do(member.apply(request, result))
            await self._do(member.partition.work_for(_ROUND_SECONDS))
            if member.needs_commit and not self.error:
                self.committer.changed(at_once=not self.fetches and not self.has_work())
            self.wake()
            await asyncio.sleep(_LEAST_SECONDS)
            is_eager = not self.has_work() or self._max_pages is not None or member.is_in_transition
            with suppress(TimeoutError):
                await asyncio.wait_for(self._hurry.wait(), _EAGER_SECONDS if is_eager else _ROUND_SECONDS)

    async def _exchange(self, request: Request) -> Result | None:
        try:
            result = await asyncio.to_thread(self._member.exchange.run, request)
        except UnavailableError as error:
            self._member.note_cut_off()
            self._warn("away", f"Waiting for the swarm: {error}")
        except Exception as error:
            self.fail(error)
        else:
            is_full = isinstance(result.obstacle, FullError)
            self._warn("full" * is_full, f"Waiting for the swarm: {result.obstacle}")
            return result
        return None

    def _take_questions(self, asked: list[Question]) -> None:
        for question in asked:
            if self._name in question.members and question.id not in self._answered:
                asyncio.get_running_loop().run_in_executor(None, self._answer, question)
        self._answered = {question.id for question in asked}

    def _answer(self, question: Question) -> None:
        """Runs in a thread, and reads the store as a command would. The asker copes with silence."""
        with suppress(OpicError):
            answer = member_answers.answer(self.directory, question.topic, question.url)
            questions.reply(self._client, question, self._name, answer)

    async def _do(self, steps: Iterator[None]) -> None:
        """Give the event loop a turn whenever the steps have held it for a while."""
        since = time.monotonic()
        await self.ready()
        while self.attempt(next, steps, True) is None and not self.error:
            if time.monotonic() - since > _LEAST_SECONDS:
                self.committer.changed()
                await asyncio.sleep(0)
                await self.ready()
                since = time.monotonic()

    def _warn(self, kind: str, message: str) -> None:
        if kind and kind != self._warned:
            logger.warning("%s", message)
        self._warned = kind

    def _load(self, ending: str | None = None) -> Load:
        run = self.stats
        report: dict[str, Any] = {"pages": run.pages, "bytes": run.bytes, "in_flight": len(self.fetches)}
        report |= {"rate": run.last_rate, "byte_rate": run.last_byte_rate, "ending": ending}
        report |= {"tally": asdict(run.tally), "fail_above": self.options.fail_above}
        report["outage_since"] = self._outage_since()
        sites = {fetch.lease.site_id for fetch in self.fetches}
        is_busy = bool(sites) or self.has_work() or not self.seeding.done
        return Load(is_busy, self._used, sites, self.frontier.health.patience, report)

    def _is_own(self, site: Site) -> bool:
        partition = self._member.partition
        return partition.index.of(site.id) in partition.owned and super()._is_own(site)

    def _committed(self) -> None:
        super()._committed()
        self._hurry.set()

    def _save(self) -> None:
        if self.network.new_seed_addresses:
            self._member.partition.outbox.shared.seed_addresses += self.network.new_seed_addresses
        super()._save()

    def _run_record(self) -> dict[str, Any]:
        return super()._run_record() | {"number": self._run}

    def _close_frontier(self, reason: str) -> None:
        member = self._member
        self.attempt(member.wind_up, _WINDING_UP_SECONDS)
        super()._close_frontier(reason)
        if request := self.attempt(member.prepare, self._load(reason), True):
            try:
                joining.retry_while_unavailable(partial(member.exchange.run, request), _LEAVING_SECONDS)
            except OpicError:
                logger.warning("The swarm did not hear this worker leave: its slots will go to others")
