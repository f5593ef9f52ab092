"""Real members of a swarm in one process, on a real Redis. Only the web is simulated."""

import time
from collections.abc import Callable
from pathlib import Path

from crawler.frontier.frontier import Frontier
from crawler.frontier.leases import Kind, Lease
from crawler.store.store import Store
from crawler.swarm.member import joining
from crawler.swarm.member.member import Load, Member
from crawler.swarm.redis.address import Address
from crawler.swarm.redis.client import SwarmClient
from crawler.swarm.redis.shared_config import SharedConfig
from crawler.web.outcome import Outcome, Result

Answer = Callable[[Lease], Outcome]


class SimulatedMember:
    """Does in turns what a run does side by side: fetching, committing and a round with Redis."""

    def __init__(self, directory: Path, url: str, shared: SharedConfig) -> None:
        """It is named after its directory."""
        self.fetched: list[str] = []
        self.store = Store(directory, create=True)
        self.client = SwarmClient(Address.parse(url))
        joined = joining.join(self.store, self.client, directory.name, shared)
        self.frontier = Frontier(self.store, shared.config)
        self.member = Member(self.store, self.frontier, self.client, joined)
        self._has_budget = shared.max_pages is not None
        self.commit()

    def fetch(self, answer: Answer, most: int) -> int:
        """Return how many requests were made."""
        frontier = self.frontier
        for made in range(most):
            frontier.only_assets = self._has_budget and len(self.fetched) >= self.member.budget.granted
            if not (leases := frontier.lease(1)):
                return made
            [lease] = leases
            if lease.kind is not Kind.PAGE:
                frontier.record(lease, Outcome(Result.FAILED, "http_404", 404))
                continue
            if lease.uses_budget:
                self.fetched.append(lease.url)
            frontier.record(lease, frontier.judge(lease, lease.kept or answer(lease)))
        return most

    def commit(self) -> None:
        self.store.commit()

    def exchange(self, is_leaving: bool = False, is_busy: bool = False) -> None:
        member, wake = self.member, self.frontier.next_wake()
        is_busy |= wake is not None and wake < time.time() + 60
        load = Load(
            is_busy, len(self.fetched), patience=60, report={"ending": "finished" * is_leaving or None}
        )
        request = member.prepare(load, is_leaving)
        result = member.exchange.run(request)
        if not is_leaving:
            for _ in member.apply(request, result):
                pass
            for _ in member.partition.work_for(1):
                pass

    def turn(self, answer: Answer, most: int) -> int:
        made = self.fetch(answer, most)
        if self.member.needs_commit:
            self.commit()
        self.exchange()
        return made

    def leave(self) -> None:
        self.member.wind_up(60)
        self.frontier.close()
        self.exchange(is_leaving=True)
        self.store.close()
        self.client.redis.close()

    def kill(self) -> None:
        self.store.abandon()
        self.client.redis.close()


def share_slots(members: list[SimulatedMember]) -> None:
    """Go on without fetching until each member has the slots that it should."""
    for _ in range(6):
        for one in members:
            one.commit()
            one.exchange(is_busy=True)


def finish(members: list[SimulatedMember], answer: Answer, most: int, seconds: float = 3600) -> None:
    """Take turns of `most` requests until the swarm says that the crawl is over."""
    deadline = time.monotonic() + seconds
    while members:
        if time.monotonic() > deadline:
            raise TimeoutError("the swarm did not come to an end")
        if not sum(one.turn(answer, most) for one in members):
            time.sleep(0.002)
        for one in members:
            if one.member.has_ended:
                one.leave()
        members = [one for one in members if not one.member.has_ended]
