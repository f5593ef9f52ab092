"""`SlotGate`: tells the frontier which sites this member may ask, and when."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence

from crawler.frontier.frontier import Frontier
from crawler.store.records import Site
from crawler.swarm.partition.index import SlotIndex
from crawler.web.addresses import NO_ADDRESS

_RENEWAL_SECONDS = 2.0  # before a long turn at an address ends
_MOST_TURNS = 10_000


class SlotGate:
    """Implements `Gate`. Sites of different domains may share an address, so members take turns at each."""

    def __init__(self, frontier: Frontier, index: SlotIndex) -> None:
        self.good_until = 0.0  # when the lease on the slots ends
        self.is_alone = True
        self._frontier, self._index = frontier, index
        politeness = frontier.config.politeness
        self._address_delay = politeness.address_delay if politeness.delay else 0.0
        self._open: dict[int, float] = {}  # by slot: from when
        self._held: dict[int, set[int]] = defaultdict(set)  # the sites that wait for their slot
        self._turns: dict[bytes, tuple[float, float]] = {}
        self._waiting: dict[bytes, set[int]] = defaultdict(set)  # the sites that wait for a turn

    @property
    def waits_for_turns(self) -> bool:
        return any(self._waiting.values())

    def opens_at(self, site: Site, now: float) -> float:
        slot = self._index.of(site.id)
        if slot not in self._open or now > self.good_until:
            self._held[slot].add(site.id)
            return math.inf
        if self.is_alone or not self._address_delay or site.address == NO_ADDRESS or now < self._open[slot]:
            return self._open[slot]
        start, end = self._turns.get(site.address, (0.0, 0.0))
        if now > end:
            self._waiting[site.address].add(site.id)
            return math.inf
        if end - now < _RENEWAL_SECONDS < end - start:
            self._waiting.setdefault(site.address, set())
        return start

    def set_open(self, slots: dict[int, float]) -> None:
        self._open = slots
        for lease in self._frontier.leases:  # a page whose list grows sends requests for minutes
            if self._index.of(lease.site_id) in slots:
                lease.good_until = self.good_until
        for slot in slots.keys() & self._held.keys():
            self._frontier.reschedule(self._held.pop(slot))

    def wished_turns(self) -> list[tuple[str, float]]:
        return [(address.hex(), self._address_delay) for address in self._waiting]

    def grant(
        self, addresses: Iterable[str], turns: Sequence[tuple[float, float]], asked: float, now: float
    ) -> None:
        """The turns are counted from a moment between `asked` and `now`."""
        if len(self._turns) > _MOST_TURNS:
            self._turns = {address: turn for address, turn in self._turns.items() if turn[1] > now}
        for address, (start, end) in zip(map(bytes.fromhex, addresses), turns, strict=True):
            self._turns[address] = now + start, asked + end
            self._frontier.reschedule(self._waiting.pop(address, ()))
