"""`Inbox`: applies a slot's log to the store, be it links from other members or an earlier owner's pages."""

from collections.abc import Iterator

from crawler.frontier import admission, cash, priority_ranges
from crawler.frontier.frontier import Frontier
from crawler.store.records import UNIT, Page, PageFlag, State
from crawler.store.store import Store
from crawler.swarm.entries import LISTED, LOGIN, WITH_STARTING_CASH, Entry, Forgotten, Row
from crawler.swarm.partition.index import SlotIndex
from crawler.web.outcome import ACTION, SECRET, SIGN_OUT
from crawler.web.scope import Root
from crawler.web.seeds import Seed

_BINDING_RULES = (SIGN_OUT, ACTION, SECRET, "deleted")  # they hold even for a page that is queued here
_ROWS_A_STEP = 1000


class Inbox:
    """Turns a log's rows into records, through the same `Discovery` as the member's own links."""

    def __init__(self, store: Store, frontier: Frontier, index: SlotIndex, name: str) -> None:
        self.forgotten: Forgotten = {}
        self._store, self._frontier, self._index, self._name = store, frontier, index, name
        self._discovery = frontier.discovery

    def apply(self, entry: Entry, with_pages: bool = True) -> Iterator[None]:
        """In steps, between which the store may be committed. A repeated step only adds some cash."""
        for root in entry.roots:
            self._discovery.add_root(Root(*root))
        for url, level in entry.sitemaps:
            self._frontier.sitemaps.add(url, level, anywhere=True)
        for rows, take in (
            (entry.pages if with_pages else [], self._take_page),
            (entry.links, self._take_link),
        ):
            for start in range(0, len(rows), _ROWS_A_STEP):
                if start:
                    yield
                with self._index.unnoted():  # the log has these rows already
                    for row in rows[start : start + _ROWS_A_STEP]:
                        take(row)

    def requeue_visited(self, slots: set[int], before: float) -> Iterator[None]:
        """Queue the pages that others visited before a time, or whose store is lost."""
        for doc_ids in self._index.visited_by_others(slots):
            for page in self._store.pages.many(doc_ids):
                if page.reason == self._index.visited_by_other:
                    lost_at = self.forgotten.get(self._index.visitor(page), 0)
                    if page.last_visit < before or page.last_visit <= lost_at:
                        self._requeue(page)
            yield

    def _take_link(self, row: Row) -> None:
        if row.flags & PageFlag.ASSET:
            self._need(row)
            if row.flags & PageFlag.BARRED:
                return
        page, is_unknown = self._find(row)
        amount = row.cash
        if is_unknown:
            self._admit(page, row, amount)
        else:
            if row.flags & WITH_STARTING_CASH:  # which it has had here
                amount = max(amount - (cash.SEED_CASH if row.flags & PageFlag.SEED else UNIT), 0)
            self._note_known(page, row)
            self._discovery.cash.credit(page, amount)

    def _take_page(self, row: Row) -> None:
        page, is_unknown = self._find(row)
        if row.last_visit and (row.member == self._name or row.is_lost(self.forgotten)):
            row = row.as_queued()  # unless this store has the visit
        if row.last_visit:
            self._take_visit(page, row, is_unknown)
        elif row.state == State.EXCLUDED:
            self._take_exclusion(page, row, is_unknown)
        elif is_unknown and row.flags & PageFlag.ASSET:
            self._describe(page, row)
            self._discovery.admit_asset(page, row.url)
        elif is_unknown:
            self._admit(page, row, row.cash or UNIT)
        else:
            self._note_known(page, row)
            if page.state == State.QUEUED and row.cash > page.cash:
                self._discovery.cash.credit(page, row.cash - page.cash)

    def _find(self, row: Row) -> tuple[Page, bool]:
        """The URL's record, and whether nothing has been decided about it here."""
        page, is_new = self._discovery.seen.find_or_add(row.url)
        if is_new:
            page.depth = row.depth
        return page, is_new or page.reason == self._index.other_member

    def _describe(self, page: Page, row: Row) -> None:
        if row.referrer and not page.referrer and (referrer := self._discovery.seen.find(row.referrer)):
            page.referrer = referrer.id
        page.depth, page.hops = min(page.depth, row.depth), row.hops
        page.listed |= bool(row.flags & LISTED)
        if row.flags & PageFlag.ASSET and row.flags & PageFlag.BARRED:
            page.flags |= PageFlag.BARRED
        if row.flags & PageFlag.ASSET:
            self._store.set_asset(page, True)
        if row.flags & PageFlag.SEED:
            page.flags |= row.flags & (PageFlag.SEED | PageFlag.TRY_HTTP)
            self._add_seed(row)

    def _admit(self, page: Page, row: Row, amount: int) -> None:
        self._describe(page, row)
        if row.supersedes and not page.visits:  # a snapshot may yet bring the old visit, which must not count
            page.visits, page.first_visit, page.last_visit = 1, row.supersedes, row.supersedes
        self._discovery.admit_anew(page, row.url, amount)

    def _note_known(self, page: Page, row: Row) -> None:
        if page.reason == self._index.visited_by_other and page.last_visit <= row.supersedes:
            self._requeue(page)
        if row.flags & PageFlag.SEED and not page.flags & PageFlag.SEED:
            self._add_seed(row)
        if not row.flags & PageFlag.BARRED:
            self._discovery.note_link(page, row.url, row.depth, row.hops)

    def _add_seed(self, row: Row) -> None:
        self._discovery.add_seed(Seed(row.url, None, ("", "") if row.flags & LOGIN else None))

    def _need(self, row: Row) -> None:
        source = Page(0, depth=max(row.depth - 1, 0), hops=row.hops - 1, flags=PageFlag.ASSET)
        self._frontier.assets.need(source, row.url, self._frontier.now())

    def _take_visit(self, page: Page, row: Row, is_unknown: bool) -> None:
        is_own = page.body_at or (page.visits and page.state != State.QUEUED and not is_unknown)
        if is_own or row.last_visit <= page.last_visit or self._frontier.is_leased(page):
            return
        self._frontier.queue.remove(page)
        self._describe(page, row)
        self._discovery.ledger.mint(page, row.cash - page.cash)
        self._index.mark_visited(page, row)

    def _take_exclusion(self, page: Page, row: Row, is_unknown: bool) -> None:
        is_bound = (
            page.state == State.QUEUED and row.reason in _BINDING_RULES and not page.flags & PageFlag.SEED
        )
        if (is_unknown or is_bound) and not self._frontier.is_leased(page):
            self._describe(page, row)
            self._discovery.ledger.mint(page, max(row.cash - page.cash, 0))
            self._discovery.exclude(page, row.reason)
            if row.reason in admission.REVERSIBLE:  # the arguments may have changed since
                self._discovery.postponed.add(page.id)

    def _requeue(self, page: Page) -> None:
        """A page that has a copy elsewhere keeps its status, so that a 404 for it is doubted."""
        status = page.status if self._index.state_elsewhere(page) == State.FETCHED else 0
        self._store.set_state(page, State.QUEUED)
        # So that a refresh counts it among its finds, and no rule for new pages sets it aside.
        page.visits, page.first_visit, page.rank = 1, page.last_visit, priority_ranges.FOUND
        page.latency_ms, page.status = 0, status
        self._discovery.ledger.mint(page, int(page.history * UNIT) * (not page.flags & PageFlag.ASSET))
        page.history = 0.0
        self._frontier.queue.push(page)
