"""Chooses the worker for each lease."""

from collections.abc import Iterable
from functools import lru_cache

from crawler.frontier.leases import Lease
from crawler.web.scope import domain_of
from crawler.workers.owner.process import Worker

_MOST_REMEMBERED = 20_000

_domain = lru_cache(_MOST_REMEMBERED)(domain_of)


class Router:
    """A site stays with its last worker, which has its connections, unless another has far less to do.

    Cookies and logins live in one worker's memory, so a domain that may have any is pinned to one.
    """

    def __init__(self, pins_all: bool, private_hosts: Iterable[str]) -> None:
        self.workers: list[Worker] = []  # those that are ready
        self._pins_all = pins_all
        self._private = {_domain(f"https://{host}") for host in private_hosts}
        self._homes: dict[str, Worker] = {}  # by site
        self._pins: dict[str, Worker] = {}  # by domain

    def choose(self, lease: Lease) -> Worker:
        if self._pins and (pinned := self._pins.get(_domain(lease.site))):
            _remember(self._pins, _domain(lease.site), pinned)
            return pinned
        worker = min(self.workers, key=lambda worker: len(worker.fetches))
        home = self._homes.get(lease.site)
        if home and len(home.fetches) <= len(worker.fetches) * 3 // 2:
            worker = home
        _remember(self._homes, lease.site, worker)
        if self._pins_all or (self._private and _domain(lease.site) in self._private):
            self.pin(lease.site, worker)
            self.workers.append(self.workers.pop(0))  # idle workers take turns, as a pin is for good
        return worker

    def home(self, site: str) -> Worker | None:
        return self._homes.get(site)

    def pin(self, site: str, worker: Worker) -> None:
        domain = _domain(site)
        _remember(self._pins, domain, self._pins.get(domain, worker))

    def remove(self, worker: Worker) -> None:
        self.workers.remove(worker)
        self._homes = {site: home for site, home in self._homes.items() if home is not worker}
        self._pins = {domain: home for domain, home in self._pins.items() if home is not worker}


def _remember(recent: dict[str, Worker], key: str, worker: Worker) -> None:
    recent.pop(key, None)
    recent[key] = worker
    if len(recent) > _MOST_REMEMBERED:
        del recent[next(iter(recent))]
