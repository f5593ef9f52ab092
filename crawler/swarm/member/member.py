"""`Member`: an ordinary crawl as one member of a swarm.

It works in rounds of three steps: `prepare` and `apply` use the store, and between them `exchange.run`
talks to Redis, on any thread.
"""

import math
import secrets
import time
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace
from itertools import takewhile
from typing import Any

from crawler.frontier.frontier import Frontier
from crawler.frontier.steering import Steering
from crawler.store.store import Store
from crawler.swarm.member.budget import Budget
from crawler.swarm.member.exchange import Exchange, Request, Result
from crawler.swarm.member.gate import SlotGate
from crawler.swarm.partition.index import UNLOGGED
from crawler.swarm.partition.partition import Partition
from crawler.swarm.partition.sites import SiteDetails, SiteRow, adopt_site
from crawler.swarm.redis.client import SwarmClient
from crawler.swarm.redis.connection import FullError
from crawler.swarm.redis.heartbeat import Beat
from crawler.swarm.redis.registry import Membership
from crawler.swarm.slots import SHARED, slots_for
from crawler.web.seeds import Seed

# In a run that revisits, a slot waits for the member that has its copies, which may be slow to start.
_LONGEST_ABSENCE, _IDLE_ABSENCE = 30.0, 2.0


@dataclass
class Load:
    """What the crawl is doing."""

    is_busy: bool = False  # it has work in flight, or some that is worth waiting for
    used: int = 0  # tokens: its page requests, made or in flight
    sites: Collection[int] = ()  # with requests in flight
    patience: float = 0.0  # seconds that a page is worth waiting for
    report: dict[str, Any] = field(default_factory=dict)


@dataclass
class _Handover:
    has_snapshot: bool = False  # one was begun after the slot's last request had ended
    commit: float = math.inf  # that holds the end of the snapshot


class Member:
    """Also implements `SteeringSource`, from what the last round brought."""

    def __init__(self, store: Store, frontier: Frontier, client: SwarmClient, joined: Membership) -> None:
        self.partition = Partition(store, frontier, joined.name, client.partitions, client.generation)
        self.exchange = Exchange(client, joined.disk, joined.started)
        self.budget = Budget()
        self.others: dict[str, int | None] = {}
        self.has_ended = False
        self.started = min(joined.started - client.now(), 0) + time.time()  # the run, by this machine's clock
        frontier.gate = self.gate = SlotGate(frontier, self.partition.index)
        shared = joined.shared
        self._beat = Beat(
            joined.name, secrets.token_hex(3), joined.run, shared.lease_seconds, shared.max_pages
        )
        self._store, self._frontier, self._slots = store, frontier, client.partitions
        self._steering = Steering()
        self._opens: dict[int, float] = {}
        self._leaving: dict[int, _Handover] = {}  # by slot
        self._behind: set[int] = set()
        self._read_through: int | None = None
        self._finished_batches: set[str] = set()  # of added seeds, which are committed
        self._was_cut_off = self._is_stalled = False
        self._busy_at = self._requeued_at = time.time()

    def read(self) -> Steering:
        return self._steering

    def batches(self) -> list[str]:
        return [name for name in self.exchange.added if name not in self._finished_batches]

    def seeds(self, batch: str) -> list[Seed]:
        return self.exchange.added.get(batch, [])

    def remove(self, name: str) -> None:
        self._finished_batches.add(name)

    @property
    def needs_commit(self) -> bool:
        store, partition = self._store, self.partition
        has_counts = not partition.caught_up.isdisjoint(partition.index.recounted)
        is_awaited = any(partition.outbox.commits < one.commit < math.inf for one in self._leaving.values())
        return bool(
            store.pages.dirty or store.sites.dirty or partition.outbox.has_drafts or has_counts or is_awaited
        )

    @property
    def is_in_transition(self) -> bool:
        """Whether slots are being taken over or given up."""
        partition = self.partition
        return bool(
            self._behind or self._leaving or partition.chores or partition.owned != partition.caught_up
        )

    def prepare(self, load: Load, is_leaving: bool = False) -> Request:
        partition, outbox, now = self.partition, self.partition.outbox, time.time()
        outbox.committed()
        outbox.drop_sent(time.monotonic())
        beat = replace(self._beat, is_first=self._read_through is None, was_cut_off=self._was_cut_off)
        beat.is_leaving, beat.addresses = is_leaving, self.gate.wished_turns()
        if not is_leaving:
            beat.slots = sorted(partition.owned if beat.is_first else self._wanted_slots(load))
        is_busy = load.is_busy or self._is_busy()
        if beat.max_pages is not None:
            is_busy |= self._ask_for_tokens(beat, load, now)
        self._busy_at = now if is_busy else self._busy_at
        beat.idle = None if is_busy else self._read_through
        has_waited = now - self.started > _LONGEST_ABSENCE or now - self._busy_at > _IDLE_ABSENCE
        beat.takes_from_absent = self._frontier.config.mode == "discover" or has_waited
        unsent = [batch for batch in outbox.batches if not batch.sent_at]
        cursors = {slot: position.cursor for slot, position in partition.positions.items()}
        return Request(
            beat,
            unsent,
            cursors,
            set(self._behind),
            self._report(load, len(unsent)),
            [*self._finished_batches],
        )

    def apply(self, request: Request, result: Result) -> Iterator[None]:
        """In steps, between which the store may be used and committed."""
        answer, partition, beat = result.answer, self.partition, request.beat
        self._was_cut_off, self._is_stalled = False, isinstance(result.obstacle, FullError)
        self._steering, self.others = answer.steering, answer.others
        self.budget.granted, self.budget.left = answer.tokens, answer.left
        self._finished_batches &= {*answer.added}
        self._change_slots(result)
        self.gate.good_until, self.gate.is_alone = result.asked_at + 0.9 * beat.lease, not answer.others
        self.gate.grant(
            (address for address, _ in beat.addresses), answer.turns, result.asked_at, result.answered_at
        )
        self._open_slots()
        if answer.forgotten != partition.inbox.forgotten:
            partition.inbox.forgotten = answer.forgotten
            self._requeue_visited(partition.caught_up)
        yield from self._adopt_sites(result)
        yield from self._read_logs(result)
        self._read_through, self.has_ended = answer.activity, answer.has_ended
        config = self._frontier.config
        if config.mode == "continuous" and time.time() - self._requeued_at > config.intervals.shortest:
            self._requeue_visited(partition.caught_up)
            self._requeued_at = time.time()
        self._open_slots()

    def note_cut_off(self) -> None:
        """Call when a round has failed. Redis may come back without its last writes."""
        self._was_cut_off = True
        self.exchange.forget_reads()
        for batch in self.partition.outbox.batches:
            batch.sent_at = 0.0

    def wind_up(self, seconds: float) -> None:
        """Leave short logs with the latest cash behind, as far as time allows."""
        partition = self.partition
        for slot in partition.caught_up:
            if partition.positions[slot].size or partition.index.counts(slot).get("queued"):
                partition.snapshot(slot)
        for _ in partition.work_for(seconds):
            pass

    def _is_busy(self) -> bool:
        partition = self.partition
        is_telling = self.needs_commit or partition.outbox.sent_commits < partition.outbox.commits
        return is_telling or self.is_in_transition or self.gate.waits_for_turns or self._is_stalled

    def _ask_for_tokens(self, beat: Beat, load: Load, now: float) -> bool:
        """Return whether the member has pages that it may yet get tokens for."""
        wake = self._frontier.next_page_wake()
        has_pages = not beat.is_leaving and (bool(load.sites) or (wake is not None and wake < now + 1))
        is_paused = self._steering.paused or not self._opens
        beat.best = None if is_paused else self._frontier.best_cash_rank()
        beat.tokens = self.budget.wish(
            load.used, has_pages and not is_paused, beat.best, self.others.values()
        )
        return wake is not None and wake < now + load.patience and not self.budget.is_spent(load.used)

    def _wanted_slots(self, load: Load) -> set[int]:
        """A slot that should be another's is closed, and given up once its pages and cash are in its log."""
        partition, wanted = self.partition, slots_for(self._beat.name, self.others, self._slots)
        self._leaving = {slot: self._leaving.get(slot) or _Handover() for slot in partition.owned - wanted}
        in_flight = set(map(partition.index.of, load.sites)) if self._leaving else set()
        self._open_slots()
        for slot, handover in self._leaving.items():
            if slot in in_flight or slot in partition.snapshotting:
                continue
            if not handover.has_snapshot and slot in partition.caught_up:
                partition.snapshot(slot)
                handover.has_snapshot = True
            else:
                handover.commit = min(handover.commit, partition.outbox.commits + 1)
        return wanted | {
            slot for slot, one in self._leaving.items() if one.commit > partition.outbox.sent_commits
        }

    def _change_slots(self, result: Result) -> None:
        answer, partition = result.answer, self.partition
        partition.caught_up &= answer.owned - answer.gained
        self._behind = self._behind & {SHARED, *answer.owned} | answer.owned - partition.caught_up
        self._leaving = {slot: one for slot, one in self._leaving.items() if slot in answer.owned}
        # A member that lost its slot may have sent requests until the last moment.
        later = time.time() + self._frontier.config.politeness.delay
        self._opens = {
            at: later if at in answer.abandoned else self._opens.get(at, 0.0) for at in answer.owned
        }
        partition.owned = answer.owned

    def _open_slots(self) -> None:
        slots = set() if self._is_stalled else self.partition.caught_up - self._leaving.keys()
        self.gate.set_open({slot: self._opens[slot] for slot in slots})

    def _adopt_sites(self, result: Result) -> Iterator[None]:
        stale = 0.0 if self._frontier.config.mode == "discover" else self.started
        for at, (name, data, details) in enumerate(result.sites, 1):
            if (row := SiteRow.unpack(data)).member != self._beat.name:
                adopt_site(self._store, self._frontier, name, row, SiteDetails.unpack(details), stale)
            if at % 200 == 0:
                yield

    def _read_logs(self, result: Result) -> Iterator[None]:
        partition, new = self.partition, set()
        deadline = time.monotonic() + min(self._beat.lease / 4, 1.0)  # the next beat must not be late
        for slot, entries in result.entries.items():
            self._behind.add(slot)
            for one in takewhile(lambda _: time.monotonic() < deadline, entries):
                yield from partition.read(slot, one.position, one.data, one.process == self._beat.process)
                yield
            if slot in result.unfinished or (
                entries and partition.positions[slot].cursor != entries[-1].position
            ):
                continue
            self._behind.discard(slot)
            if slot != SHARED and slot not in partition.caught_up:
                new.add(slot)
            if slot != SHARED and partition.positions[slot].has_grown:
                partition.snapshot(slot)
        partition.caught_up |= new
        partition.index.recounted |= new
        self._requeue_visited(new)

    def _requeue_visited(self, slots: set[int]) -> None:
        """A page whose copy is on another member's disk can only be revisited by fetching it anew."""
        config, partition = self._frontier.config, self.partition
        before = {"refresh": self.started, "continuous": time.time() - config.intervals.shortest}.get(
            config.mode, 0.0
        )
        if slots and (before or partition.inbox.forgotten):
            partition.chores.append(partition.inbox.requeue_visited(set(slots), before))

    def _report(self, load: Load, unsent: int) -> dict[str, Any]:
        totals = self._store.totals
        unlogged = {name: count for name, count in totals.counts.items() if name.endswith(f":{UNLOGGED}")}
        own = {"unlogged": unlogged, "dropped": dict(totals.dropped), "unsent": unsent}
        return load.report | own | {"slots": sorted(self.partition.owned)}
