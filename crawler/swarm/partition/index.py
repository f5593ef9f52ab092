"""`SlotIndex`: a store's sites and pages by slot, and its records as rows of the log."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import numpy as np

from crawler.frontier.admission import OTHER_WORKER, VISITED_BY_OTHER
from crawler.store.records import Page, PageFlag, SiteFlag, State, count_name
from crawler.store.store import Store
from crawler.swarm.entries import DUPLICATE, LISTED, LOGIN, PAGE_FLAGS, Row
from crawler.swarm.slots import slot_of

UNLOGGED = "scope"  # the rule of most known URLs. Every member can tell it for itself
_CACHED_URLS = 100_000
_Key = tuple[int, int, int, int]  # state, whether it is an asset, reason, and for another's visit its label


class SlotIndex:
    """Two kinds of excluded record stand for other members' pages.

    One with the reason OTHER_WORKER collects cash for a page in another's slot. One with VISITED_BY_OTHER
    has, in place of its latency, the number of a label that names that member and the page's state there.
    """

    def __init__(self, store: Store, slots: int, name: str) -> None:
        self.recounted: set[int] = set()  # slots
        self.other_member = store.labels.number(OTHER_WORKER)
        self.visited_by_other = store.labels.number(VISITED_BY_OTHER)
        self._store, self._slots, self._name = store, slots, name
        self._by_site = [0]
        self._urls = {0: ""}
        self._sites: list[list[int]] = [[] for _ in range(slots)]
        self._counts: dict[int, Counter[_Key]] = defaultdict(Counter)
        self._changed: set[Page] = set()
        self._counted = store.pages.count
        self._count_all()
        store.on_tally = self._tally

    @property
    def changed(self) -> set[Page]:
        """The pages that are new, or in another state, since the set was last emptied."""
        self._count_new()
        return self._changed

    @contextmanager
    def unnoted(self) -> Iterator[None]:
        """What changes meanwhile is counted, but is not among `changed`."""
        changed, self._changed = self.changed, set()
        yield
        self._count_new()
        self._changed = changed

    def by_site(self) -> list[int]:
        """Each site's slot, by its id."""
        for site_id in range(len(self._by_site), self._store.sites.count + 1):
            self._by_site.append(slot := slot_of(self._store.index.site_name(site_id), self._slots))
            self._sites[slot].append(site_id)
        return self._by_site

    def of(self, site_id: int) -> int:
        return (self._by_site if site_id < len(self._by_site) else self.by_site())[site_id]

    def sites_in(self, slot: int) -> list[int]:
        self.by_site()
        return self._sites[slot][:]

    def counts(self, slot: int) -> dict[str, int]:
        """The slot's pages by state and reason, wherever they were fetched."""
        self._count_new()
        found: Counter[str] = Counter()
        for (state, is_asset, number, label), count in self._counts[slot].items():
            reason = self._store.labels[number]
            if number == self.visited_by_other:
                _, state, reason = json.loads(self._store.labels[label])
            elif number == self.other_member:
                state, reason = State.QUEUED, ""
            reason = reason if state != State.QUEUED else ""
            if reason != UNLOGGED:
                found[count_name(state, is_asset) + (f":{reason}" if reason else "")] += count
        return dict(+found)

    def row(self, page: Page) -> Row:
        store, flags = self._store, page.flags & PAGE_FLAGS
        if flags & PageFlag.SEED and store.sites[page.site_id].flags & SiteFlag.LOGIN:
            flags |= LOGIN
        if page.listed:
            flags |= LISTED
        start = self._url(page.id), page.depth, page.cash
        referrer = self._url(page.referrer)
        if page.state == State.QUEUED or page.reason == self.other_member:
            supersedes = page.last_visit if page.state == State.QUEUED and page.visits else 0
            return Row(*start, flags, page.hops, referrer=referrer, supersedes=supersedes)
        member, state, reason = self._name, page.state, store.labels[page.reason]
        if page.reason == self.visited_by_other:
            member, state, reason = json.loads(store.labels[page.latency_ms])
        flags |= DUPLICATE * page.is_duplicate
        row = Row(*start, flags, page.hops, member, state, reason, referrer, page.last_visit, page.status)
        return row._replace(history=page.history, target=self._url(page.points_to))

    def link(self, page: Page) -> Row:
        flags = page.flags & PAGE_FLAGS
        if flags & PageFlag.SEED or page.state == State.QUEUED:
            return self.row(page).as_link()
        return Row(self._url(page.id), page.depth, page.cash, flags, page.hops)

    def read_urls(self, doc_ids: Iterable[int]) -> None:
        """Read in bulk the URLs that `row` and `link` are about to need."""
        if len(self._urls) > _CACHED_URLS:
            self._urls = {0: ""}
        wanted = [doc_id for doc_id in doc_ids if doc_id not in self._urls]
        for start in range(0, len(wanted), 500):
            self._urls |= self._store.index.urls(wanted[start : start + 500])

    def visitor(self, page: Page) -> str:
        """The member that has visited a page with the reason VISITED_BY_OTHER."""
        return str(json.loads(self._store.labels[page.latency_ms])[0])

    def state_elsewhere(self, page: Page) -> int:
        return int(json.loads(self._store.labels[page.latency_ms])[1])

    def mark_visited(self, page: Page, row: Row) -> None:
        store = self._store
        store.tally(page, -1)
        page.state, page.reason = State.EXCLUDED, self.visited_by_other
        page.latency_ms = store.labels.number(json.dumps([row.member, row.state, row.reason]))
        page.last_visit, page.status, page.history, page.visits = row.last_visit, row.status, row.history, 0
        store.tally(page, 1)
        store.pages.dirty.add(page)

    def visited_by_others(self, slots: set[int]) -> Iterator[list[int]]:
        """The doc ids of such pages in these slots, a block at a time."""
        for first in range(1, self._store.pages.count + 1, 4096):
            for _, block in self._store.pages.scan(first, first + 4096):
                found = np.flatnonzero(block["reason"] == self.visited_by_other).tolist()
                yield [first + at for at in found if self.of(int(block["site_id"][at])) in slots]

    def _url(self, doc_id: int) -> str:
        if (url := self._urls.get(doc_id)) is None:
            url = self._urls[doc_id] = self._store.index.url(self._store.pages[doc_id])
        return url

    def _tally(self, page: Page, step: int) -> None:
        slot, is_others = self.of(page.site_id), page.reason == self.visited_by_other
        is_asset = page.flags & PageFlag.ASSET
        self._counts[slot][page.state, is_asset, page.reason, page.latency_ms if is_others else 0] += step
        if is_others and not is_asset:
            self._store.sites[page.site_id].visited_elsewhere += step
        self._changed.add(page)
        self.recounted.add(slot)

    def _count_new(self) -> None:
        """The store adds a page as queued without a word, as that runs for every new URL."""
        pages = self._store.pages
        if pages.count > self._counted:
            new, by_site = pages.many(range(self._counted + 1, pages.count + 1)), self.by_site()
            self._counted = pages.count
            self._changed.update(new)
            for slot, count in Counter(by_site[page.site_id] for page in new).items():
                self._counts[slot][State.QUEUED, 0, 0, 0] += count
                self.recounted.add(slot)

    def _count_all(self) -> None:
        by_site = np.array(self.by_site())
        for _, block in self._store.pages.scan():
            labels = block["latency_ms"] * (block["reason"] == self.visited_by_other)
            columns = (
                by_site[block["site_id"]],
                block["state"],
                block["flags"] & PageFlag.ASSET,
                block["reason"],
            )
            keys = zip(*(column.tolist() for column in (*columns, labels)), strict=True)
            for (slot, state, is_asset, reason, label), count in Counter(keys).items():
                self._counts[slot][state, is_asset, reason, label] += count
