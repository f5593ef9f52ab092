"""OPIC's bookkeeping. Invariant: minted == virtual + the cash of all pages."""

from collections.abc import Iterable, Sequence

from crawler.store.records import TICKS, UNIT, Page, PageFlag, State
from crawler.store.store import Store

# Seeds are the only pages known to matter. With no more cash than the rest, the crawl drifts from them.
SEED_CASH = 8 * UNIT
RELAYS_PER_FETCH = 2
MOST_RELAY_LINKS = 1000

_LONGEST_FORWARDING = 4
_FETCHED = State.FETCHED.value  # looking up a member of an enum is slow


def due_to_relay(pages: Iterable[Page], least: int) -> list[Page]:
    """The fetched pages that hold enough cash to pass it on along their stored links, without a fetch.

    `least` is what the page just fetched held: one that holds as much would have been at the queue's head.
    Each relay adds at least a quarter to a page's history, so a page has few of them.
    """
    quarter = UNIT // 4
    return [
        page
        for page in pages
        if page.cash >= least
        and page.visits
        and page.cash >= page.history * quarter
        and page.state == _FETCHED
        and not page.points_to
        and not page.flags & PageFlag.IN_QUEUE
    ]


def shares(cash: int, count: int, weights: Sequence[float] | None) -> list[int]:
    """Split cash, rounding down, so that the shares never add up to more."""
    if weights is None:
        return [cash // count] * count if count else []
    top = max(weights, default=0.0)
    parts = [int(weight / top * UNIT) if top else 0 for weight in weights]
    whole = sum(parts) or 1
    return [cash * part // whole for part in parts]


class Ledger:
    """Moves cash between pages and the virtual page."""

    def __init__(self, store: Store) -> None:
        self._pages = store.pages
        self._totals = store.totals

    def mint(self, page: Page, amount: int) -> None:
        page.cash += amount
        self._totals.minted += amount

    def collect(self, page: Page) -> int:
        """Move a visited page's cash to its history. The virtual page holds it until `pay` passes it on."""
        totals, weight = self._totals, 1.0
        if page.visits and (ticks := totals.dividend - page.dividend_mark) > 0:
            # History is the cash received over the last UNIT of dividend, so it forgets and cannot grow.
            dividend = min(ticks * (UNIT // TICKS), totals.virtual)
            page.cash += dividend
            totals.virtual -= dividend
            page.dividend_mark = totals.dividend
            page.history *= max(1 - ticks / TICKS, 0)
            weight = min(TICKS / ticks, 1)
        cash, page.cash = page.cash, 0
        page.history += weight * cash / UNIT
        totals.virtual += cash
        self._pages.dirty.add(page)
        return cash

    def pay(self, targets: Sequence[Page], amounts: Sequence[int]) -> list[Page]:
        """Credit the targets, and return who was paid: a redirect or a duplicate forwards its share."""
        receivers = [self.forward(target) if target.points_to else target for target in targets]
        for receiver, amount in zip(receivers, amounts, strict=True):
            receiver.cash += amount
        self._totals.virtual -= sum(amounts)
        self._pages.dirty.update(receivers)
        return receivers

    def forward(self, page: Page) -> Page:
        for _ in range(_LONGEST_FORWARDING):
            if page.points_to:
                page = self._pages[page.points_to]
        return page
