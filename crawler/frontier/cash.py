"""OPIC's bookkeeping. Invariant: minted == virtual + the cash of all pages."""

from collections.abc import Sequence

from crawler.store.records import UNIT, Page
from crawler.store.store import Store

_LONGEST_FORWARDING = 4


def shares(cash: int, count: int, weights: Sequence[float] | None) -> list[int]:
    """Split cash, rounding down, so that the shares never add up to more."""
    if weights is None:
        return [cash // count] * count if count else []
    top = max(weights, default=0.0)
    parts = [int(weight / top * UNIT) if top else 0 for weight in weights]
    whole = sum(parts) or 1
    return [cash * part // whole for part in parts]


class Ledger:
    def __init__(self, store: Store, damping: float) -> None:
        self._pages = store.pages
        self._totals = store.totals
        self._damping = damping

    def mint(self, page: Page, amount: int) -> None:
        page.cash += amount
        self._totals.minted += amount

    def collect(self, page: Page) -> int:
        """Move a visited page's cash to its history. The virtual page holds it until `pay` passes it on."""
        cash, page.cash = page.cash, 0
        page.history += cash / UNIT
        self._totals.virtual += cash
        self._pages.dirty.add(page)
        return cash

    def damped(self, cash: int) -> int:
        return int(cash * self._damping) if self._damping < 1 else cash

    def pay(self, targets: Sequence[Page], amounts: Sequence[int]) -> list[Page]:
        """Return the pages that received: a redirect or a duplicate passes its share straight on."""
        receivers = [self._forward(target) if target.points_to else target for target in targets]
        for receiver, amount in zip(receivers, amounts, strict=True):
            receiver.cash += amount
        self._totals.virtual -= sum(amounts)
        self._pages.dirty.update(receivers)
        return receivers

    def _forward(self, page: Page) -> Page:
        for _ in range(_LONGEST_FORWARDING):
            if page.points_to:
                page = self._pages[page.points_to]
        return page
