"""`Partition`: the slots that a store has, and how far it has read their logs."""

import time
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass

from crawler.frontier.frontier import Frontier
from crawler.store.store import Store
from crawler.swarm.entries import Entry
from crawler.swarm.partition.inbox import Inbox
from crawler.swarm.partition.index import SlotIndex
from crawler.swarm.partition.outbox import Outbox
from crawler.swarm.slots import SHARED
from crawler.web.scope import Root

_KEY = "swarm logs"
# A log may grow to this size, which is about three times that of a snapshot, before it gets a new one.
_BYTES_A_ROW, _LEAST_LOG_BYTES = 90, 8000


@dataclass
class Position:
    cursor: str = "0"  # the last entry that is applied
    size: int = 0  # bytes read since the last snapshot began
    rows: int = 0  # in that snapshot

    @property
    def has_grown(self) -> bool:
        return self.size > self.rows * _BYTES_A_ROW + _LEAST_LOG_BYTES


class Partition:
    """A log is kept short by snapshots: its owner tells all its pages again, and what it had read is trimmed.

    That is safe even for a member that has lost the slot, as it repeats all that it trims.
    """

    def __init__(self, store: Store, frontier: Frontier, name: str, slots: int, generation: str) -> None:
        self.owned: set[int] = set()
        self.caught_up: set[int] = set()  # those of them whose log has been read to its end
        self.index = SlotIndex(store, slots, name)
        self.outbox = Outbox(store, frontier, self.index, name)
        self.inbox = Inbox(store, frontier, self.index, name)
        self.chores: deque[Iterator[object]] = deque()  # long work, done a step at a time
        self.seed_addresses: set[str] = set()  # other members' are added to it
        self.snapshotting: set[int] = set()
        self._store, self._frontier, self._slots, self._generation = store, frontier, slots, generation
        saved = store.catalog.get(_KEY, {})
        known = saved["positions"] if saved.get("generation") == generation else {}
        self.positions = {at: Position(**known.get(str(at), {})) for at in (SHARED, *range(slots))}
        self._is_told = bool(known) and saved["is_told"]
        if not self._is_told:
            self.chores.append(self._tell_everything(store.pages.count > 0))
        frontier.discovery.roots.on_add = self._share_root
        store.before_commit.insert(0, self._stage)

    def read(self, slot: int, position: str, data: bytes, is_own: bool) -> Iterator[None]:
        """Apply the next entry of a slot's log, in steps. One of this process's own repeats its pages."""
        entry, roots = Entry.unpack(data), self._frontier.discovery.roots
        if slot == SHARED:
            roots.on_add = None
            self._store.index.add_seed_addresses(entry.seed_addresses)
            self.seed_addresses.update(entry.seed_addresses)
        yield from self.inbox.apply(entry, with_pages=not is_own)
        roots.on_add = self._share_root
        self.positions[slot].cursor = position
        self.positions[slot].size += len(data)

    def snapshot(self, slot: int) -> None:
        if slot not in self.snapshotting:
            self.snapshotting.add(slot)
            self.chores.append(self._snapshot(slot))

    def work_for(self, seconds: float) -> Iterator[None]:
        """Do the chores, a step at a time."""
        deadline = time.monotonic() + seconds
        while self.chores and time.monotonic() < deadline:
            if next(self.chores[0], self) is self:
                self.chores.popleft()
            yield

    def _snapshot(self, slot: int) -> Iterator[None]:
        position = self.positions[slot]
        position.size = 0
        for rows in self.outbox.snapshot(slot, position.cursor if position.cursor != "0" else ""):
            position.rows = rows
            yield
        self.snapshotting.remove(slot)

    def _tell_everything(self, has_pages: bool) -> Iterator[object]:
        """For a swarm that is new to the store, or was restored and may have forgotten some of it."""
        if has_pages:
            self.outbox.tell_scope()
            for slot in range(self._slots):
                yield from self.outbox.snapshot(slot)
        self._is_told = True

    def _share_root(self, root: Root) -> None:
        self.outbox.shared.roots.append(root)

    def _stage(self) -> None:
        self.outbox.stage(self.owned, self.caught_up)
        positions = {
            slot: vars(at) for slot, at in self.positions.items() if at.cursor != "0" or slot == SHARED
        }
        self._store.catalog.set(
            _KEY, {"generation": self._generation, "is_told": self._is_told, "positions": positions}
        )
