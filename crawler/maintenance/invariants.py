"""What must hold between the parts of a store that no one is writing to."""

from collections import Counter
from collections.abc import Iterable
from math import isclose
from typing import TYPE_CHECKING, Any

from crawler.store.contents import digest_key
from crawler.store.files import HEADER_SIZE
from crawler.store.problems import Problems, Progress
from crawler.store.records import STATE_NAMES, Page, PageFlag, State, count_name
from crawler.store.schema import sort_key
from crawler.store.store import CONTENT, Store
from crawler.store.summaries import BLOCK, add_to_sites, summarise

if TYPE_CHECKING:
    from numpy.typing import NDArray


class _RowHash:
    """An order-independent hash of a multiset of rows."""

    def __init__(self, rows: Iterable[tuple[Any, ...]] = ()) -> None:
        self.size = self.mark = 0
        self.add(rows)

    def add(self, rows: Iterable[tuple[Any, ...]]) -> None:
        for row in rows:
            self.size += 1
            self.mark += hash(row) ** 2  # a tuple's hash is too nearly linear to be summed as it is


class Invariants:
    """Sums up every page's record, then compares the sums with the catalog."""

    def __init__(self, store: Store, problems: Problems) -> None:
        import numpy as np

        self._store = store
        self._problems = problems
        self._cash = self._body_bytes = self._duplicates = 0
        self._states: Counter[str] = Counter()
        self._site_counts = np.zeros((store.sites.count + 1, len(State)), np.uint32)
        self._summaries = {summary.first: summary for summary in store.summaries.all()}
        self._site_sums = np.zeros(store.sites.count + 1)
        self._tables = {name: _RowHash() for name in ("queue", "originals", "duplicates")}
        # Extents tile the file exactly when each starts where one other ends.
        self._starts, self._ends = _RowHash([(store.totals.content_end,)]), _RowHash([(HEADER_SIZE,)])

    def extent(self, start: int, size: int) -> None:
        self._starts.add([(start,)])
        self._ends.add([(start + size,)])

    def body(self, page: Page) -> None:
        if not page.points_to:
            self._tables["originals"].add([(digest_key(page), page.id)])
            return
        self._tables["duplicates"].add([(page.points_to, page.id)])
        self._duplicates += not page.flags & PageFlag.ASSET
        original = self._store.pages[page.points_to]
        same = (original.body_at, original.digest, original.length) == (
            page.body_at,
            page.digest,
            page.length,
        )
        if original.points_to or not same:
            self._problems.add(f"page {page.id} does not share the body of its original, page {original.id}")

    def count(self, first: int, block: "NDArray[Any]", whole: "NDArray[Any]") -> None:
        import numpy as np

        store, ids, pages = self._store, whole.nonzero()[0] + first, block[whole]
        placed = (
            (pages["site_id"] >= 1) & (pages["site_id"] <= store.sites.count) & (pages["state"] < len(State))
        )
        faults = {
            "has an unknown site or state": ~placed,
            "has negative cash": pages["cash"] < 0,
            "refers to a page that does not exist": np.maximum.reduce(
                [pages["referrer"], pages["points_to"], pages["canonical"]]
            )
            > store.pages.count,
            "has an unknown reason or media type": np.maximum(pages["reason"], pages["media_type"])
            >= len(store.labels),
            "is fetched and has no body": (pages["state"] == State.FETCHED) & (pages["body_at"] == 0),
        }
        for fault, found in faults.items():
            for doc_id in ids[found].tolist():
                self._problems.add(f"page {doc_id} {fault}")
        ids, pages = ids[placed], pages[placed]
        add_to_sites(self._site_sums, pages)
        for at in range(0, len(block), BLOCK):
            stored, true = (
                self._summaries[first + at],
                summarise(first + at, block[at : at + BLOCK][whole[at : at + BLOCK]]),
            )
            if stored.raised(true[1:-1]) != stored or true.kinds & ~stored.kinds:
                self._problems.add(f"the summary of the pages from {first + at} does not cover them")
        self._cash += sum(pages["cash"].tolist())
        self._body_bytes += sum(pages["length"].tolist())
        assets = pages["flags"] & PageFlag.ASSET
        counted = (assets == 0) | (pages["state"] == State.QUEUED)
        np.add.at(self._site_counts, (pages["site_id"], pages["state"]), counted)
        kinds = zip(pages["state"].tolist(), assets.tolist(), pages["reason"].tolist(), strict=True)
        for (state, flags, reason), count in Counter(kinds).items():
            self._states[count_name(state, flags) + (f":{store.labels[reason]}" if reason else "")] += count
        in_queue = pages["flags"] & PageFlag.IN_QUEUE != 0
        places = map(sort_key, pages["rank"][in_queue].tolist(), ids[in_queue].tolist())
        self._tables["queue"].add(zip(pages["site_id"][in_queue].tolist(), places, strict=True))
        for doc_id in ids[~in_queue & (pages["state"] == State.QUEUED)].tolist():
            if not store.catalog.value("SELECT 1 FROM postponed WHERE doc_id = ?", (doc_id,)):
                self._problems.add(f"page {doc_id} is queued, but neither in the queue nor postponed")

    def compare(self, progress: Progress) -> None:
        steps = (self._totals, self._space, self._derived_tables, self._maps, self._sites)
        for done, step in enumerate(steps):
            progress("invariants", done, len(steps))
            step()
        progress("invariants", len(steps), len(steps))

    def _totals(self) -> None:
        totals, add = self._store.totals, self._problems.add
        if totals.virtual < 0 or totals.minted != totals.virtual + self._cash:
            add(f"cash is not conserved: {totals.minted} minted, {totals.virtual} + {self._cash} held")
        if {key: count for key, count in totals.counts.items() if count} != dict(self._states):
            add("the totals of pages by state do not match the records")
        if (totals.body_bytes, totals.duplicates) != (self._body_bytes, self._duplicates):
            add("the totals of bytes and duplicates do not match the records")

    def _space(self) -> None:
        store = self._store
        for start, size in store.catalog.execute("SELECT start, size FROM holes"):
            if isinstance(size, int) and size > 0:
                self.extent(start, size)
            else:
                self._problems.add(f"the hole at byte {start} of {CONTENT} has no size")
        if self._starts.mark != self._ends.mark:
            self._problems.add(f"bodies, headers and holes overlap or leave a gap in {CONTENT}")
        if store.content_file.file_size() < store.totals.content_end:
            self._problems.add(f"{CONTENT} is cut short")

    def _derived_tables(self) -> None:
        for name, wanted in self._tables.items():
            found = _RowHash(self._store.catalog.execute(f"SELECT * FROM {name}"))
            if found.mark != wanted.mark:
                self._problems.add(
                    f"the table {name} does not match the records ({found.size} rows, {wanted.size} pages)"
                )

    def _maps(self) -> None:
        store, value = self._store, self._store.catalog.value
        pages, sites = store.pages.count, store.sites.count
        for table, last in (("urls", pages), ("postponed", pages), ("sites", sites), ("site_queue", sites)):
            if value(f"SELECT 1 FROM {table} WHERE rowid < 1 OR rowid > ?", (last,)):
                self._problems.add(f"the table {table} has a row without a record")
        if value("SELECT 1 FROM forbidden WHERE doc_id NOT BETWEEN 1 AND ?", (pages,)):
            self._problems.add("the table forbidden has a row without a record")
        if value("SELECT count(name) FROM sites") < sites:
            self._problems.add("a site has no name")
        alike = "SELECT site_id, fingerprint FROM urls GROUP BY 1, 2 HAVING count(*) > 1"
        repeated = (
            "SELECT max(doc_id) FROM urls WHERE site_id = ? AND fingerprint = ?"
            " GROUP BY path HAVING count(*) > 1"
        )
        for key in store.catalog.execute(alike):
            if doc_id := value(repeated, key):
                self._problems.add(f"page {doc_id} has the URL of an earlier page")

    def _sites(self) -> None:
        store = self._store
        for site_id in range(1, store.sites.count + 1):
            site = store.sites.read(site_id)
            if site and [getattr(site, name) for name in STATE_NAMES] != self._site_counts[site_id].tolist():
                self._problems.add(f"the counts of site {site_id} do not match its pages")
            elif (
                site
                and store.totals.summarised
                and not isclose(site.importance, self._site_sums[site_id], rel_tol=1e-6, abs_tol=1e-3)
            ):
                self._problems.add(f"the importance of site {site_id} is not that of its pages")
        stranded = (
            "SELECT site_id FROM sites WHERE site_id NOT IN (SELECT site_id FROM site_queue)"
            " AND EXISTS (SELECT 1 FROM queue WHERE queue.site_id = sites.site_id)"
        )
        for (site_id,) in store.catalog.execute(stranded):
            self._problems.add(f"site {site_id} has queued pages, but is not in the queue of sites")
