"""Gives each passage of a site one home: the page of which it is the substance, whenever that was fetched.

Of the pages that show a passage, those that quote it under a link give way, and then those that are much
larger than the smallest, as a list is. Of the rest, the most important is its home. A passage that several
pages show beside text of their own belongs to the site's template, and has no home.
"""

import sqlite3
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from crawler.store.canonicals import original_of
from crawler.store.importance import importance
from crawler.store.records import Page
from crawler.store.store import Store
from crawler.web.passages import PARAMETER_FACTOR, QUOTED, Passages

if TYPE_CHECKING:
    from numpy.typing import NDArray

MOST_COMPARED = 20_000  # pages. A larger site is compared in parts, in the order of discovery.
_LARGER = 2  # times the smallest page, beyond which a page is no passage's home
_TEMPLATE_PAGES = 4
_OWN_SHARE, _OWN_PASSAGES = 0.1, 2  # at home on a page that has text of its own
_MOST_BORROWERS = 5000
_GROWTH = 1.1  # of a site, after which its homes are found again


class Standing(NamedTuple):
    """How many of a page's passages are at home on it, and how many elsewhere. Its template is in neither."""

    own: int = 0
    own_quoted: int = 0  # at home here only because no other page that is stored shows them
    borrowed: int = 0
    borrowed_quoted: int = 0  # of the borrowed
    lent: int = 0  # of its own, that other pages quote
    homes: int = 0  # of the borrowed passages
    main_home: int = 0  # the doc id of the page that has the most of them

    @property
    def passages(self) -> int:
        return self.own + self.own_quoted + self.borrowed


class _Parts(NamedTuple):
    fetched: int  # the site's pages at the time
    ends: list[int]  # 0, and the last doc id of each part so far
    done: set[int]  # indexes into those


class Homes:
    """The standings of one open store's pages. They are found a site at a time, and kept on disk."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._db = sqlite3.connect("", check_same_thread=False)
        self._db.executescript(
            "PRAGMA journal_mode = OFF;"
            f"CREATE TABLE standings (doc_id INTEGER PRIMARY KEY, digest, {', '.join(Standing._fields)});"
        )
        self._sites: dict[int, _Parts] = {}

    def __del__(self) -> None:
        self._db.close()

    def standing(self, page: Page) -> Standing:
        """A page that is newer than the comparison has no passages as yet."""
        store, site_id = self._store, page.site_id
        fetched, parts = store.sites[site_id].fetched, self._sites.get(site_id)
        if not parts or fetched > _GROWTH * parts.fetched:
            parts = self._sites[site_id] = _Parts(fetched, [0], set())
        while parts.ends[-1] < page.id:
            ids = store.passages.doc_ids(site_id, parts.ends[-1], MOST_COMPARED)
            parts.ends.append(ids[-1] if len(ids) == MOST_COMPARED else 1 << 32)
        if (part := bisect_left(parts.ends, page.id)) not in parts.done:
            self._compare(site_id, parts.ends[part - 1])
            parts.done.add(part)
        query = "SELECT * FROM standings WHERE doc_id = ? AND digest = ?"
        row = self._db.execute(query, (page.id, page.digest)).fetchone()
        return Standing(*row[2:]) if row else Standing()

    def borrowers(self, site_id: int) -> list[tuple[int, int]]:
        """Some of the site's pages that show mainly other pages' text, each with its main home."""
        ids = self._store.passages.doc_ids(site_id, 0, _MOST_BORROWERS)
        query = "SELECT doc_id, main_home FROM standings WHERE doc_id = ? AND borrowed > own + own_quoted"
        return [row for doc_id in ids for row in self._db.execute(query, (doc_id,))]

    def _compare(self, site_id: int, after: int) -> None:
        store = self._store
        found = store.passages.pages_of(site_id, after, MOST_COMPARED)
        pages = [page for page in found if not original_of(store, page)]
        pages.sort(key=lambda page: -importance(store, page))
        texts = list(map(store.passages.of, pages))
        rows = (
            (page.id, page.digest, *one) for page, one in zip(pages, standings(pages, texts), strict=True)
        )
        self._db.executemany(f"REPLACE INTO standings VALUES (?, ?{', ?' * len(Standing._fields)})", rows)


def standings(pages: Sequence[Page], texts: Sequence[Passages]) -> Iterator[Standing]:
    """For pages of one site, the most important first."""
    import numpy as np

    count, lengths = len(pages), np.array([len(text.marks) // 4 for text in texts], "i8")
    marks = np.frombuffer(b"".join(text.marks for text in texts), "<u4")
    page, marks, alone, alone_quoted = _shared(marks, np.repeat(np.arange(count, dtype="u4"), lengths), count)
    if not len(page):
        return map(Standing, alone.tolist(), alone_quoted.tolist())
    # From here on there is an entry for each page that shows a passage, in the order of the passages.
    quoted, is_first = marks & QUOTED != 0, np.diff(marks >> 1, prepend=marks[0] >> 1 ^ 1) != 0
    starts, passage = is_first.nonzero()[0], is_first.cumsum(dtype="i4") - 1

    def of_each_page(wanted: "NDArray[Any]") -> "NDArray[Any]":
        return np.bincount(page[wanted], minlength=count)

    def homes(sizes: "NDArray[Any]") -> "NDArray[Any]":
        claims = sizes[page] * np.where(quoted, 1e9, 1)
        is_small = claims <= _LARGER * np.minimum.reduceat(claims, starts)[passage]
        found: NDArray[Any] = np.minimum.reduceat(np.where(is_small, page, count), starts)[passage]
        return found

    sizes = np.array([_claim_size(one, text) for one, text in zip(pages, texts, strict=True)])
    at_home = alone + alone_quoted + of_each_page(homes(sizes) == page)
    has_text = (at_home >= _OWN_PASSAGES) & (at_home >= _OWN_SHARE * lengths)
    beside_text = np.add.reduceat(has_text[page] & ~quoted, starts, dtype="i4")[passage]
    quotes = np.add.reduceat(quoted, starts, dtype="i4")[passage]
    is_teaser = quoted & (quotes >= max(_TEMPLATE_PAGES, count / 2))
    counts = (beside_text < _TEMPLATE_PAGES) & ~is_teaser
    home = homes(sizes * (alone + alone_quoted + of_each_page(counts) + 1) / (lengths + 1))
    own, borrowed = counts & (home == page), counts & (home != page)
    pairs, shared = np.unique(page[borrowed].astype("i8") * count + home[borrowed], return_counts=True)
    main_home, pairs = np.zeros(count, "i8"), pairs[np.argsort(shared, kind="stable")]
    main_home[pairs // count] = np.array([one.id for one in pages])[pairs % count]  # the last one stays
    columns = [alone + of_each_page(own & ~quoted), alone_quoted + of_each_page(own & quoted)]
    columns += map(of_each_page, (borrowed, borrowed & quoted, own & ~quoted & (quotes > 0)))
    columns += [np.bincount(pairs // count, minlength=count), main_home]
    return map(Standing._make, np.column_stack(columns).tolist())


def _shared(marks: "NDArray[Any]", pages: "NDArray[Any]", count: int) -> tuple["NDArray[Any]", ...]:
    """The pages and marks of the passages that are shown more than once, sorted.

    Most are not. Those are only counted for each page: its plain ones, and its quoted ones.
    """
    import numpy as np

    keys = marks.astype("u8") << 32 | pages
    keys.sort()
    marks, pages = (keys >> 32).astype("u4"), keys.astype("i4")
    repeats = np.concatenate([[False], marks[1:] >> 1 == marks[:-1] >> 1, [False]])
    is_shared = (repeats[1:] | repeats[:-1])[: len(marks)]
    alone = np.bincount((2 * pages + (marks & QUOTED).astype("i4"))[~is_shared], minlength=2 * count)
    return pages[is_shared], marks[is_shared], alone[::2], alone[1::2]


def _claim_size(page: Page, text: Passages) -> float:
    """A page that names another as canonical gives way as if its URL had one more parameter."""
    parameters = text.parameters + (page.canonical not in (0, page.id))
    return (text.size + 1.0) * float(PARAMETER_FACTOR ** min(parameters, 12))
