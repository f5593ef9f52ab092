"""Summaries of the page records, which let a query of a large store read only a few of them.

Each block of records has upper bounds of its pages' importance, PageRank and text, and the set of their
kinds. Each site's record has the sum of its pages' importance. Every commit keeps both true.

A summary is four f64 and a bit set. They bound history plus cash, PageRank, history plus cash of the fetched
originals that are in no menu, and the originals' `amount`. A commit raises the bounds of what it writes, and
makes one block exact again. They are used only while `totals.summarised` is set.
"""

import struct
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from math import inf
from typing import TYPE_CHECKING, Any, NamedTuple

from crawler.errors import StoreDamagedError
from crawler.store.catalog import Catalog
from crawler.store.files import checked, checksummed
from crawler.store.record_file import RecordFile
from crawler.store.records import FULL_AMOUNT, UNIT, Page, PageFlag, Site, original_pages
from crawler.store.totals import Totals

if TYPE_CHECKING:
    from numpy.typing import NDArray

BLOCK = 1024  # records
# Kinds of page are bits. After this one come those of each state and reason, of pages and of assets.
NAMES_CANONICAL = 1  # it may be a copy of the page that it names

_BOUNDS = struct.Struct("<dddd")
_SITES_A_COMMIT = 20_000


class Summary(NamedTuple):
    first: int  # the block's first doc id
    importance: float = inf  # before `Totals.importance_scale`
    pagerank: float = inf
    earned: float = inf  # the importance of its fetched originals that are in no menu
    amount: float = FULL_AMOUNT  # of its fetched originals
    kinds: int = -1

    def raised(self, bounds: Iterable[float]) -> "Summary":
        return Summary._make((self.first, *map(max, self[1:-1], bounds), self.kinds))


def kind(state: int, reason: int, is_asset: bool = False) -> int:
    return 2 << (reason * 2 + is_asset) * 8 + state


def unscaled_importances(block: "NDArray[Any]") -> "NDArray[Any]":
    values: NDArray[Any] = block["history"] + block["cash"] / UNIT
    return values


def amounts(block: "NDArray[Any]") -> "NDArray[Any]":
    values: NDArray[Any] = block["amount"] + (block["amount"] == 0) * float(FULL_AMOUNT)
    return values


def summarise(first: int, block: "NDArray[Any]") -> Summary:
    import numpy as np

    kinds = 0
    for code in set(_codes(block).tolist()):
        kinds |= _kinds(code)
    empty = Summary(first, 0, 0, 0, 0, kinds)
    return empty.raised(float(np.fmax.reduce(column, initial=0)) for column in _bounded(block))


class Summaries:
    """A commit only raises bounds and adds kinds, and makes one block exact again, each in its turn.

    Where a summary is missing, as in a store of an earlier format, its block is taken to hold anything.
    """

    def __init__(
        self, catalog: Catalog, pages: RecordFile[Page], sites: RecordFile[Site], totals: Totals
    ) -> None:
        self._catalog = catalog
        self._pages = pages
        self._sites = sites
        self._totals = totals
        self._known: dict[int, Summary] | None = None

    def all(self) -> list[Summary]:
        """Every block's summary, in order."""
        known = self._load() if self._totals.summarised else {}
        changed = {_first_of(page.id) for page in self._pages.dirty}
        firsts = range(1, self._pages.count + 1, BLOCK)
        return [(first not in changed and known.get(first)) or Summary(first) for first in firsts]

    def scan(self, kinds: int, start: int = 1) -> Iterator[tuple[int, "NDArray[Any]"]]:
        """As `RecordFile.scan`, without the blocks that have none of these kinds."""
        for summary in self.all()[(start - 1) // BLOCK :]:
            if summary.kinds & kinds:
                yield from self._pages.scan(max(summary.first, start), summary.first + BLOCK)

    def site_sums(self) -> "NDArray[Any]":
        """The unscaled importance of each site's pages, by site id."""
        import numpy as np

        if self._totals.summarised and not self._pages.dirty:
            return np.concatenate([[0.0], *(block["importance"] for _, block in self._sites.scan())])
        sums = np.zeros(self._sites.count + 1)
        for _, block in self._pages.scan():
            add_to_sites(sums, block)
        return sums

    def update(self, ids: "NDArray[Any]", old: "NDArray[Any]", new: "NDArray[Any]") -> None:
        """Take in a commit's page records, in order of id, before the sites' records are written."""
        if self._totals.summarised and len(ids):
            self._update_sites(old, new)
            self._update_blocks(ids, old, new)

    def _update_sites(self, old: "NDArray[Any]", new: "NDArray[Any]") -> None:
        import numpy as np

        site_ids, places = np.unique(new["site_id"], return_inverse=True)
        gains = np.bincount(places, unscaled_importances(new) - unscaled_importances(old))
        for site_id, gain in zip(site_ids[gains != 0].tolist(), gains[gains != 0].tolist(), strict=True):
            site = self._sites[site_id]
            site.importance += gain
            self._sites.dirty.add(site)

    def _update_blocks(self, ids: "NDArray[Any]", old: "NDArray[Any]", new: "NDArray[Any]") -> None:
        import numpy as np

        known = self._load()
        # The files lack this commit's records as yet, so they are added below.
        turn = _first_of(self._totals.commits * BLOCK % self._pages.count + 1)
        drafts = {turn: self._exact(turn)}
        firsts, starts = np.unique(_first_of(ids), return_index=True)
        columns = (np.maximum.reduceat(column, starts).tolist() for column in _bounded(new))
        for first, *bounds in zip(firsts.tolist(), *columns, strict=True):
            drafts[first] = (drafts.get(first) or known.get(first) or self._exact(first)).raised(bounds)
        codes = _codes(new)
        is_other = (codes != _codes(old)) | (old["site_id"] == 0)
        for pair in set((_first_of(ids[is_other]) << 32 | codes[is_other]).tolist()):
            before = drafts[pair >> 32]
            drafts[before.first] = before._replace(kinds=before.kinds | _kinds(pair & 0xFFFFFFFF))
        self._save([draft for draft in drafts.values() if draft != known.get(draft.first)])

    def rebuild(self, commit: Callable[[], None]) -> None:
        """Make all summaries anew. They are trusted only after the last of the commits that this takes."""
        self._totals.summarised, self._known = False, {}
        self._save([self._exact(first) for first in range(1, self._pages.count + 1, BLOCK)])
        for site_id, total in enumerate(self.site_sums().tolist()[1:], 1):
            if (site := self._sites.read(site_id)) and site.importance != total:
                self._sites[site_id].importance = total
                self._sites.dirty.add(self._sites[site_id])
            if len(self._sites.dirty) >= _SITES_A_COMMIT:
                commit()
        self._totals.summarised = True
        commit()

    def _exact(self, first: int) -> Summary:
        return next((summarise(*found) for found in self._pages.scan(first, first + BLOCK)), Summary(first))

    def _load(self) -> dict[int, Summary]:
        if self._known is None:
            self._known = {}
            for first, blob in self._catalog.execute("SELECT first, summary FROM blocks").fetchall():
                with suppress(StoreDamagedError, struct.error):
                    data = checked(blob, "a summary")
                    kinds = int.from_bytes(data[_BOUNDS.size :], "little")
                    self._known[first] = Summary._make((first, *_BOUNDS.unpack_from(data), kinds))
        return self._known

    def _save(self, summaries: list[Summary]) -> None:
        self._load().update({summary.first: summary for summary in summaries})
        rows = []
        for one in summaries:
            kinds = one.kinds.to_bytes((one.kinds.bit_length() + 7) // 8, "little")
            rows.append((one.first, checksummed(_BOUNDS.pack(*one[1:-1]) + kinds)))
        self._catalog.many("REPLACE INTO blocks VALUES (?, ?)", rows)


def add_to_sites(sums: "NDArray[Any]", block: "NDArray[Any]") -> None:
    import numpy as np

    np.add.at(sums, np.minimum(block["site_id"], len(sums) - 1), np.nan_to_num(unscaled_importances(block)))


def names_canonical(block: "NDArray[Any]") -> "NDArray[Any]":
    found: NDArray[Any] = (block["text_hash"] != 0) & (block["canonical"] != 0) & (block["points_to"] == 0)
    return found


def _bounded(block: "NDArray[Any]") -> list["NDArray[Any]"]:
    """The columns of which a `Summary` has the upper bounds."""
    values, originals = unscaled_importances(block), original_pages(block)
    return [
        values,
        block["pagerank"],
        values * (originals & (block["in_menu"] == 0)),
        amounts(block) * originals,
    ]


def _first_of(doc_id: Any) -> Any:
    return (doc_id - 1) // BLOCK * BLOCK + 1


def _codes(block: "NDArray[Any]") -> "NDArray[Any]":
    """For each record, the number of its `kind`, doubled, plus 1 if it names a canonical page."""
    is_asset = block["flags"] & PageFlag.ASSET != 0
    number = (block["reason"].astype("i8") * 2 + is_asset) * 8 + block["state"] % 8
    codes: NDArray[Any] = number * 2 + names_canonical(block)
    return codes


def _kinds(code: int) -> int:
    return 2 << code // 2 | code % 2
