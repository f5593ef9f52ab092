"""The lower level of the frontier: each site's pages, best first."""

import math
from collections.abc import Callable, Container

import numpy as np

from crawler.frontier.priority_ranges import EVERYTHING, KeyRange
from crawler.store.records import Page, PageFlag
from crawler.store.schema import doc_id_at, sort_key
from crawler.store.store import Store

Ranker = Callable[[Page], int]
_RERANK_BATCH = 5000


class PageQueue:
    """A page has a row exactly when its IN_QUEUE flag is set, at the rank in its record.

    A leased page keeps its row until it is settled, so a crash loses no page. Rows are written in
    batches, and move only when the rank changes.
    """

    def __init__(self, store: Store, rank: Ranker) -> None:
        self._store = store
        self._catalog = store.catalog
        self._rank = rank
        self._entering: set[Page] = set()
        self.moved: set[Page] = set()

    def push(self, page: Page) -> None:
        (self.moved if page.flags & PageFlag.IN_QUEUE else self._entering).add(page)

    def remove(self, page: Page) -> None:
        self._entering.discard(page)
        if page.flags & PageFlag.IN_QUEUE:
            page.flags ^= PageFlag.IN_QUEUE
            self._store.pages.dirty.add(page)
            self._catalog.execute(
                "DELETE FROM queue WHERE site_id = ? AND place = ?",
                (page.site_id, sort_key(page.rank, page.id)),
            )

    def flush(self) -> dict[int, int]:
        """Write what changed. Return the best sort key that each site gained."""
        if not self.moved and not self._entering:
            return {}
        old, new = [], []
        rank_of, in_queue, dirty = self._rank, PageFlag.IN_QUEUE, self._store.pages.dirty
        for page in self.moved:
            if page.flags & in_queue and (rank := rank_of(page)) != page.rank:
                old.append((page.site_id, sort_key(page.rank, page.id)))
                new.append((page.site_id, sort_key(rank, page.id)))
                page.rank = rank
                dirty.add(page)
        for page in self._entering:
            page.flags |= in_queue
            page.rank = rank_of(page)
            new.append((page.site_id, sort_key(page.rank, page.id)))
        dirty.update(self._entering)
        self.moved.clear()
        self._entering.clear()
        old.sort()
        new.sort()
        self._catalog.many("DELETE FROM queue WHERE site_id = ? AND place = ?", old)
        self._catalog.insert_pairs("queue", new)
        return dict(new)

    def best(self, site_id: int, leased: Container[int], key_range: KeyRange = EVERYTHING) -> int | None:
        """The sort key of the site's best page that is not leased."""
        rows = self._catalog.execute(
            "SELECT place FROM queue WHERE site_id = ? AND place BETWEEN ? AND ? ORDER BY place DESC",
            (site_id, *key_range),
        )
        found = next((row[0] for row in rows if doc_id_at(row[0]) not in leased), None)
        rows.close()
        return found

    def count(self, site_id: int, key_range: KeyRange) -> int:
        """How many rows the site has in the range, up to a limit that keeps the count quick."""
        rows = "SELECT 1 FROM queue WHERE site_id = ? AND place BETWEEN ? AND ? LIMIT 5000"
        return int(self._catalog.value(f"SELECT count(*) FROM ({rows})", (site_id, *key_range)))

    def rerank(self, signature: str | None) -> None:
        """Bring the stored queue into this run's order, unless it has the same `orders.signature`."""
        store, catalog = self._store, self._catalog
        if signature and catalog.get("order", "opic") == signature:
            return
        catalog.set("order", "")  # until the end, so that a run that is killed half way starts again
        for first, block in store.pages.scan():
            ids = (np.flatnonzero(block["flags"] & PageFlag.IN_QUEUE) + first).tolist()
            for at in range(0, len(ids), _RERANK_BATCH):
                self.moved.update(store.pages[doc_id] for doc_id in ids[at : at + _RERANK_BATCH])
                self.flush()
                store.commit()
        best = "SELECT max(place) FROM queue WHERE queue.site_id = site_queue.site_id"
        catalog.execute(f"UPDATE site_queue SET place = coalesce(({best}), place)")
        catalog.set("order", signature or "")

    def pages_of(self, site_id: int, limit: int) -> list[Page]:
        query = "SELECT place FROM queue WHERE site_id = ? ORDER BY place DESC LIMIT ?"
        return [
            self._store.pages[doc_id_at(row[0])] for row in self._catalog.execute(query, (site_id, limit))
        ]


class Postponed:
    """Pages to look at again later: after a failure, a change of rules, or a shorter path to them."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._catalog = store.catalog
        self.next_due: float | None = None
        self._update_next_due()

    def add(self, doc_id: int, due: float = 0.0) -> None:
        self._catalog.execute(
            "INSERT INTO postponed VALUES (?, ?)"
            " ON CONFLICT (doc_id) DO UPDATE SET due = max(due, excluded.due)",
            (doc_id, due),
        )
        self.next_due = due if self.next_due is None else min(self.next_due, due)

    def remove(self, doc_id: int) -> None:
        self._catalog.execute("DELETE FROM postponed WHERE doc_id = ?", (doc_id,))

    def add_site(self, table: str, site_id: int) -> None:
        """Add a site's pages from `urls` or `forbidden`."""
        query = f"INSERT OR IGNORE INTO postponed SELECT doc_id, 0 FROM {table} WHERE site_id = ?"
        if self._catalog.execute(query, (site_id,)).rowcount:
            self.next_due = 0.0

    def bring_forward(self, earliest: float, latest: float = math.inf) -> None:
        """Make the pages that are due between these times due at once."""
        self._catalog.execute("UPDATE postponed SET due = 0 WHERE due BETWEEN ? AND ?", (earliest, latest))
        self._update_next_due()

    def take_due(self, now: float, limit: int) -> list[Page]:
        if self.next_due is None or self.next_due > now:
            return []
        query = "SELECT doc_id FROM postponed WHERE due <= ? ORDER BY due LIMIT ?"
        rows = self._catalog.execute(query, (now, limit)).fetchall()
        self._catalog.many("DELETE FROM postponed WHERE doc_id = ?", rows)
        self._update_next_due()
        return [self._store.pages[doc_id] for (doc_id,) in rows]

    def next_asset_due(self) -> float | None:
        """When the first asset is due, among the entries that are due soonest."""
        rows = self._catalog.execute("SELECT doc_id, due FROM postponed ORDER BY due LIMIT 1000").fetchall()
        return next((due for doc_id, due in rows if self._store.pages[doc_id].flags & PageFlag.ASSET), None)

    def _update_next_due(self) -> None:
        self.next_due = self._catalog.value("SELECT min(due) FROM postponed")
