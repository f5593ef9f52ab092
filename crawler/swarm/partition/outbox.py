"""`Outbox`: what each commit has to tell the swarm. It is written with the commit, and sent after it."""

import time
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field

import msgpack

from crawler.frontier.admission import OTHER_WORKER
from crawler.frontier.frontier import Frontier
from crawler.store.records import Page, Site, SiteFlag, State
from crawler.store.store import Store
from crawler.swarm.entries import WITH_STARTING_CASH, Batch, Entry, Message, Row
from crawler.swarm.partition.index import UNLOGGED, SlotIndex
from crawler.swarm.partition.sites import SiteDetails, SiteRow
from crawler.swarm.slots import SHARED

_PREFIX = "outbox "
_KEPT_SECONDS = 3.0  # after it was sent, since Redis may lose its last second in a power cut
_ROWS_A_STEP = 2000


@dataclass
class _Draft:
    """What one slot is told by the next commit."""

    found: Entry = field(default_factory=Entry)
    visits: list[Row] = field(default_factory=list)
    details: dict[str, bytes] = field(default_factory=dict)
    sites: dict[str, bytes] = field(default_factory=dict)
    trim: str = ""


class Outbox:
    """Discovery knows nothing of slots. A page that it queues in another's slot becomes a link here."""

    def __init__(self, store: Store, frontier: Frontier, index: SlotIndex, name: str) -> None:
        self.batches = _stored_batches(store)  # committed, oldest first
        self.commits = 0  # that have begun
        self._store, self._frontier, self._index, self._name = store, frontier, index, name
        self._drafts: dict[int, _Draft] = defaultdict(_Draft)
        self._staged: list[Batch] = []
        self._committed = 0
        self._commit_of: dict[Batch, int] = {}
        self._last = self.batches[-1].number if self.batches else 0
        self._told_details: dict[int, tuple[int, int]] = {}

    @property
    def shared(self) -> Entry:
        """What every member is told next."""
        return self._drafts[SHARED].found

    @property
    def has_drafts(self) -> bool:
        return bool(self._drafts or self._staged or self._index.changed)

    @property
    def sent_commits(self) -> int:
        """How many of this run's commits have been told in full."""
        unsent = (self._commit_of.get(batch, 0) - 1 for batch in self.batches if not batch.sent_at)
        return min(unsent, default=self._committed)

    def stage(self, owned: Collection[int], counted: Collection[int]) -> None:
        """Call before a commit. Counts are published for the slots in `counted`."""
        store, index, by_site = self._store, self._index, self._index.by_site()
        foreign = [page for page in store.pages.dirty if by_site[page.site_id] not in owned]
        index.read_urls(page.id for page in index.changed)
        for page in foreign:
            self._send_away(page, by_site[page.site_id])
        for page in index.changed:
            if page.reason not in (index.other_member, index.visited_by_other):
                self._tell_page(page)
        for site in list(store.sites.dirty):
            if by_site[site.id] in owned:
                self._tell_site(site)
            elif site.flags & SiteFlag.SITEMAPS:
                self._drafts[by_site[site.id]].found.sitemaps += self._frontier.sitemaps.give_away(site)
        index.changed.clear()
        recounted = index.recounted.intersection(counted)
        index.recounted -= recounted
        self.commits += 1
        if self._drafts or recounted:
            self._save({slot: index.counts(slot) for slot in recounted})

    def committed(self) -> None:
        """Call while no commit is being written."""
        self._committed = self.commits
        self.batches += self._staged
        self._staged = []

    def drop_sent(self, now: float) -> None:
        while self.batches and 0 < self.batches[0].sent_at < now - _KEPT_SECONDS:
            self.drop(self.batches[0])

    def drop(self, batch: Batch) -> None:
        self.batches.remove(batch)
        self._commit_of.pop(batch, None)
        self._store.catalog.delete(f"{_PREFIX}{batch.number}")

    def tell_scope(self) -> None:
        self.shared.roots += self._store.catalog.execute("SELECT * FROM roots").fetchall()
        self.shared.seed_addresses += self._store.index.seed_addresses()

    def snapshot(self, slot: int, trim: str = "") -> Iterator[int]:
        """Tell all that the store knows of a slot, in steps. Each yields the rows so far."""
        store, rows = self._store, 0
        for site_id in self._index.sites_in(slot):
            self._tell_site(store.sites[site_id], whole=True)
            doc_ids = store.index.doc_ids_of(site_id)
            for start in range(0, len(doc_ids), _ROWS_A_STEP):
                self._index.read_urls(step := doc_ids[start : start + _ROWS_A_STEP])
                rows += sum(map(self._tell_page, store.pages.many(step)))
                yield rows
        if trim:
            self._drafts[slot].trim = trim
        yield rows

    def _send_away(self, page: Page, slot: int) -> None:
        index = self._index
        if page.state == State.QUEUED and not page.body_at and not self._frontier.is_leased(page):
            link = index.link(page)
            self._drafts[slot].found.links.append(link._replace(flags=link.flags | WITH_STARTING_CASH))
            self._frontier.discovery.exclude(page, OTHER_WORKER)
        elif page.reason in (index.other_member, index.visited_by_other):
            self._drafts[slot].found.links.append(index.link(page))
        else:
            return
        self._frontier.discovery.ledger.mint(page, -page.cash)

    def _tell_page(self, page: Page) -> bool:
        if self._store.labels[page.reason] == UNLOGGED:
            return False
        row, draft = self._index.row(page), self._drafts[self._index.of(page.site_id)]
        (draft.visits if row.last_visit else draft.found.pages).append(row)
        return True

    def _tell_site(self, site: Site, whole: bool = False) -> None:
        if not (site.queued or site.visited or site.answered_at or site.flags & SiteFlag.SITEMAPS):
            return
        store, draft = self._store, self._drafts[self._index.of(site.id)]
        name, stage = store.index.site_name(site.id), (site.robots_until, site.flags & SiteFlag.SITEMAPS)
        draft.sites[name] = SiteRow(self._name, site, store.labels[site.reason]).pack()
        if whole or self._told_details.get(site.id, (0, 0)) != stage:
            self._told_details[site.id] = stage
            draft.details[name] = SiteDetails.of(store, self._frontier, site).pack()

    def _save(self, counts: dict[int, dict[str, int]]) -> None:
        drafts, self._drafts = self._drafts, defaultdict(_Draft)
        found = {slot: draft.found for slot, draft in drafts.items() if draft.found != Entry()}
        has_news = any(one.links or one.sitemaps or slot == SHARED for slot, one in found.items())
        phases = [[Message(SHARED, found.pop(SHARED).pack())] if SHARED in found else [], [], []]
        phases[1] = [Message(slot, entry.pack()) for slot, entry in found.items()]
        for slot in drafts.keys() - {SHARED} | counts.keys():
            draft = drafts[slot]
            if draft.visits or draft.sites or draft.trim or slot in counts:
                visits = Entry(draft.visits).pack() if draft.visits else b""
                phases[2].append(
                    Message(slot, visits, counts.get(slot), draft.sites, draft.details, draft.trim)
                )
        self._last = max(self._last + 1, int(time.time() * 1000))
        self._store.catalog.set_bytes(f"{_PREFIX}{self._last}", msgpack.packb(phases))
        self._staged.append(batch := Batch(self._last, phases, has_news))
        self._commit_of[batch] = self.commits


def _stored_batches(store: Store) -> list[Batch]:
    batches = []
    for number in sorted(map(int, store.catalog.keys_after(_PREFIX))):
        phases = msgpack.unpackb(store.catalog.get_bytes(f"{_PREFIX}{number}"))
        batches.append(Batch(number, [[Message(*values) for values in phase] for phase in phases]))
    return batches
