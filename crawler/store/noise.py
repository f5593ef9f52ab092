"""The evidence that a token or a time is noise: it is new at every visit, or on every page at once."""

from collections import Counter
from dataclasses import dataclass, field

from crawler.store import changes
from crawler.store.catalog import Catalog
from crawler.store.records import Page
from crawler.web.change_detection import Difference

_NOISY = 2  # a slot's score: one more at each visit that finds it new, and one less at any other
_HIGHEST = 4
_FEWEST_PAGES = 3
_ROUND = 50  # revisits of a site that are judged together
_MOST_SITES = 5000


@dataclass
class _Round:
    revisits: int = 0
    differed: Counter[int] = field(default_factory=Counter)  # on how many pages, by slot
    # The pages that were said to have changed in nothing else, each with when, and when before that.
    reported: list[tuple[int, float, float, frozenset[int]]] = field(default_factory=list)
    everywhere: frozenset[int] = frozenset()  # the slots that an earlier round found on every page


class Noise:
    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._rounds: dict[int, _Round] = {}

    def is_change(self, page: Page, difference: Difference, now: float) -> bool:
        """Call once for each revisit of a page with a copy, before the visit is counted."""
        if len(self._rounds) > _MOST_SITES:
            self.conclude()
        current = self._rounds.setdefault(page.site_id, _Round())
        if current.revisits >= _ROUND:
            current = self._rounds[page.site_id] = _Round(everywhere=self._judge(current))
        if difference.is_real:
            self._score(page, None)
            return True
        current.revisits += 1
        current.differed.update(difference.slots)
        if not difference.slots or not (slots := self._score(page, difference.slots) - current.everywhere):
            return False
        current.reported.append((page.id, now, changes.changed_at(self._catalog, page), slots))
        return True

    def conclude(self) -> None:
        """Call at the end of a run. It takes back the changes that turned out to be on every page."""
        while self._rounds:
            self._judge(self._rounds.popitem()[1])

    def _judge(self, current: _Round) -> frozenset[int]:
        least = max(min(0.8 * current.revisits, current.revisits - 1), _FEWEST_PAGES)
        everywhere = current.everywhere | {slot for slot, pages in current.differed.items() if pages >= least}
        for doc_id, at, before, slots in reversed(current.reported):
            if slots <= everywhere:
                changes.unreport(self._catalog, doc_id, at, before)
        return everywhere

    def _score(self, page: Page, slots: frozenset[int] | None) -> frozenset[int]:
        """Return those that are not known as noise. None is a visit that says nothing about them."""
        key = f"noise {page.id}"
        visits, known = self._catalog.get(key, (page.visits, []))
        scores = {slot: score - max(page.visits - visits, 0) for slot, score in known}
        unknown = frozenset(slot for slot in slots or () if scores.get(slot, 0) < _NOISY)
        if slots:
            new = {slot: min(max(scores.get(slot, 0), 0) + 1, _HIGHEST) for slot in slots}
            scores = {slot: score - 1 for slot, score in scores.items()} | new
        if known or slots:
            self._catalog.set(key, [page.visits + 1, [pair for pair in scores.items() if pair[1] > 0]])
        return unknown
