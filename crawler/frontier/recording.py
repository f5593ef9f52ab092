"""The one function through which the outcome of every fetch is recorded."""

from crawler.frontier.protocol import Frontier, Lease
from crawler.store.records import Page
from crawler.store.store import Store
from crawler.store.visits import Visits
from crawler.web.outcome import Outcome, Result


def record(store: Store, frontier: Frontier, lease: Lease, outcome: Outcome) -> Page | None:
    """Write a fetched page to the store, then settle its lease. Both become durable in the same commit."""
    if outcome.result is Result.FETCHED and (page := frontier.leased_page(lease)):
        store.set_asset(page, lease.asset)  # its role may have changed while it was being fetched
        outcome.compared_with = page.digest
        outcome.changed = Visits(store).write_page(page, lease.url, outcome, frontier.now())
    return frontier.settle(lease, outcome)
