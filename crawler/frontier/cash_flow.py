"""OPIC's step: a fetched page's cash goes to its links."""

from collections.abc import Sequence

from crawler.frontier import cash
from crawler.frontier.config import FrontierConfig
from crawler.frontier.page_queue import PageQueue
from crawler.store.records import UNIT, Page, PageFlag
from crawler.store.store import Store


class CashFlow:
    """Moves cash along links, and tells the queue whose rank may have changed."""

    def __init__(self, store: Store, config: FrontierConfig, queue: PageQueue, ledger: cash.Ledger) -> None:
        self._store, self._config, self._queue, self._ledger = store, config, queue, ledger
        self._relays = 0 if config.undamped else cash.RELAYS_PER_FETCH
        self._last_spent = UNIT  # the cash of the page that was fetched last

    def share(self, page: Page, targets: Sequence[Page], weights: Sequence[float] | None = None) -> None:
        """Pay a page's links. Then the richest fetched pages that this reaches pass their cash on too."""
        if weights is not None:
            self._relays = 0  # stored links have no weights, so a relay would pay them all alike
        if page.flags & PageFlag.ASSET:
            return
        self._last_spent = max(page.cash, 1)
        self._relay(self._pay_links(page, targets, weights), self._last_spent)

    def credit(self, page: Page, amount: int) -> None:
        """Pay a page with cash from another member. A fetched page may pass it on, as after a fetch."""
        if (receiver := self._ledger.forward(page)) is not page:  # redirects may lead round through members
            amount = int(amount * 0.9) if amount > UNIT >> 6 else 0
        if not amount or receiver.flags & (PageFlag.BARRED | PageFlag.ASSET):
            return
        self._ledger.mint(receiver, amount)
        self._store.pages.dirty.add(receiver)
        self._queue.moved.add(receiver)
        self._relay([receiver], max(self._last_spent, UNIT // 2))

    def _relay(self, paid: list[Page], least: int) -> None:
        due: list[Page] = []
        for _ in range(self._relays):
            if not (due := cash.due_to_relay(due + paid, least)):
                break
            richest = max(due, key=lambda page: page.cash)
            links = self._store.index.links(richest.id)
            # A very long list would hold up the crawl for next to nothing a link: it counts as a dead end.
            links = links if len(links) <= cash.MOST_RELAY_LINKS else ()
            paid = self._pay_links(richest, self._store.pages.many(links), None)

    def _pay_links(self, page: Page, targets: Sequence[Page], weights: Sequence[float] | None) -> list[Page]:
        held, barred = self._ledger.collect(page), PageFlag.BARRED
        if page.points_to:
            takers, amounts = [self._store.pages[page.points_to]], [held]
        else:
            takers = [target for target in targets if not target.flags & barred]
            if weights is not None:
                weights = [
                    weight for weight, to in zip(weights, targets, strict=True) if not to.flags & barred
                ]
            amounts = cash.shares(int(held * self._config.damping), len(takers), weights)
        paid = self._ledger.pay(takers, amounts)
        self._queue.moved.update(paid)
        return paid
