"""When and why each page's last revisit failed. The page's record still tells of the visit before."""

from typing import NamedTuple

from crawler.store.catalog import Catalog
from crawler.store.records import Page

_PREFIX = "failed revisit "  # of catalog entries, each followed by a doc id


class Failure(NamedTuple):
    at: float
    reason: str


def note(catalog: Catalog, page: Page, at: float, reason: str) -> None:
    catalog.set(f"{_PREFIX}{page.id}", [at, reason])


def forget(catalog: Catalog, page: Page) -> None:
    catalog.delete(f"{_PREFIX}{page.id}")


def noted(catalog: Catalog) -> list[int]:
    return list(map(int, catalog.keys_after(_PREFIX)))


def of(catalog: Catalog, page: Page) -> Failure | None:
    return Failure(*found) if (found := catalog.get(f"{_PREFIX}{page.id}")) else None
