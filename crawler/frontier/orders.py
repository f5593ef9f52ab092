"""The orders: how a page's URL, depth and cash become its rank in the queue."""

import math
import pkgutil
import struct
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Protocol

from crawler.errors import OpicError, UsageError
from crawler.frontier import priority_ranges
from crawler.frontier.config import FrontierConfig
from crawler.store.records import DISCOUNT_SHIFT, UNIT, Page
from crawler.web.depth import public_depth
from crawler.web.text import printable
from crawler.web.urls import host_of, split

ORDERS = ("opic", "bfs", "dfs", "location")
TOP_RANK = priority_ranges.FOUND - 1  # ranks are positive, and the largest goes first

_PRECISION_BITS = 10
_LARGEST_FLOAT32 = 3.4e38


class Order(Protocol):
    """What a user's own order provides. Its class is called once a run, without arguments."""

    def priority(self, url: str, depth: int, cash: float) -> float:
        """The highest goes first. Asked when a page is queued, and again when its cash or depth changes."""


@dataclass
class Location:
    suffix_weights: Mapping[str, float]
    directory_weight: float

    def priority(self, url: str, depth: int, cash: float) -> float:
        site, path = split(url)
        labels = host_of(site).split(".")
        suffixes = (".".join(labels[at:]) for at in range(len(labels)))
        weight = next((self.suffix_weights[name] for name in suffixes if name in self.suffix_weights), 1.0)
        directories = path.partition("?")[0].count("/") - 1
        return weight * self.directory_weight**directories


def ranker(config: FrontierConfig, url_of: Callable[[Page], str]) -> Callable[[Page], int]:
    name = config.rules.order
    if name in _BY_RECORD:
        return _BY_RECORD[name]
    order = Location(config.suffix_weights, config.directory_weight) if name == "location" else _build(name)

    def rank(page: Page) -> int:
        url = url_of(page)
        try:
            return priority_rank(order.priority(url, public_depth(page.depth), page.cash / UNIT))
        except Exception as error:
            raise OpicError(printable(f"the order {name} failed on {url}: {error!r}")) from error

    return rank


def sitemap_rank(order: str) -> int:
    """A sitemap is worth a new page one link from the seeds. Where that has no rank, it goes first."""
    return _BY_RECORD[order](Page(0, depth=1, cash=UNIT)) if order in ("opic", "bfs") else TOP_RANK


def signature(config: FrontierConfig) -> str | None:
    """Equal for two runs that rank alike. None for a user's class, whose code may have changed."""
    name = config.rules.order
    if name == "location":
        return repr((name, sorted(config.suffix_weights.items()), config.directory_weight))
    return name if name in ORDERS else None


def find_class(name: str) -> type[Order]:
    try:
        kind = pkgutil.resolve_name(name)
    except Exception as error:
        raise _unusable(name, repr(error)) from None
    if not isinstance(kind, type) or not callable(getattr(kind, "priority", None)):
        raise _unusable(name, "expected a class with a method priority(url, depth, cash)")
    return kind


def _build(name: str) -> Order:
    kind = find_class(name)
    try:
        return kind()
    except Exception as error:
        raise _unusable(name, repr(error)) from None


def _unusable(name: str, cause: str) -> UsageError:
    return UsageError(printable(f"cannot use order={name}: {cause}"))


def cash_rank(page: Page) -> int:
    """Discounted cash to its leading bits, so that an entry moves only when it grows by a thousandth."""
    cash = page.cash >> (page.flags >> DISCOUNT_SHIFT)
    shift = cash.bit_length() - _PRECISION_BITS
    return cash if shift <= 0 else (shift << _PRECISION_BITS - 1) + (cash >> shift)


def priority_rank(priority: float) -> int:
    """The bits of a float's magnitude sort as it does. This keeps about five decimal digits."""
    if math.isnan(priority):
        raise ValueError("the priority is not a number")
    magnitude = int.from_bytes(struct.pack(">f", min(abs(priority), _LARGEST_FLOAT32))) >> 3
    return (1 << 28) + (magnitude if priority > 0 else -magnitude)


def _breadth_rank(page: Page) -> int:
    """What a sitemap lists is worth as much as what a seed links to, however deep it lies."""
    return TOP_RANK - (min(page.depth, 1) if page.listed else public_depth(page.depth))


_BY_RECORD: dict[str, Callable[[Page], int]] = {
    "opic": cash_rank,
    "bfs": _breadth_rank,
    "dfs": lambda page: min(page.id, TOP_RANK),  # the last found goes first, as in Scrapy
}
