"""What has been learned about one site. It changes only by applying events."""

from array import array
from bisect import bisect_left
from collections.abc import Sequence
from itertools import zip_longest
from operator import or_
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import msgpack
from msgspec import Struct, field, structs

from crawler.frontier.admission import STEERED
from crawler.web.families import Family, family_of, is_dated

if TYPE_CHECKING:
    from numpy.typing import NDArray

PRODUCTIVE = 0.025  # the least score of a page that has brought something
SUBSTANTIAL = 0.25
_LOW_SCORE = 0.5
_LOW_SCORE_OFFSETS = 6  # barren pages
_DECAY = 0.95
_MOST_PATTERNS = 600
_BYTES_A_PATTERN = 350
_GENERATION = 60_000
HASH_MASK = 0xFFFFFFF0  # the other bits of a passage's hash hold a page's claim to it, or a count
_LOW_MASK = 0xF
WEAKEST_CLAIM = 15
_USUAL = 4
_CREDIT_WEIGHT = 0.1  # in the order, of leading to a page against being that page
_NO_HASHES = array("I")


# A wide crawl holds so many of these classes that the garbage collector would stall it. They form no cycle.
class RecentHashes(Struct, gc=False):
    """Two sorted arrays. When the young one is full, it replaces the old one.

    A hash is remembered for at least `_GENERATION` further additions, and adding it again renews it.
    """

    _young: "array[int]" = field(default_factory=lambda: array("I"))
    _old: "array[int]" = _NO_HASHES  # never changed

    @classmethod
    def unpack(cls, young: bytes, old: bytes) -> Self:
        return cls(array("I", young), array("I", old) if old else _NO_HASHES)

    def __len__(self) -> int:
        return len(self._young) + len(self._old)

    def __contains__(self, value: int) -> bool:
        for values in (self._young, self._old):
            at = bisect_left(values, value)
            if at < len(values) and values[at] == value:
                return True
        return False

    def best_claims(self, marks: Sequence[int]) -> dict[int, int]:
        """For those of these hashes that were added with claims, the least of the claims."""
        import numpy as np

        wanted, best = np.array(marks, "u4"), np.full(len(marks), WEAKEST_CLAIM + 1, "u4")
        first = wanted & HASH_MASK
        for values in filter(None, (self._young, self._old)):
            best = np.minimum(best, _next(values, first) - first)  # a lower hash wraps around
        found = best <= WEAKEST_CLAIM
        return dict(zip(wanted[found].tolist(), best[found].tolist(), strict=True))

    def among(self, values: Sequence[int]) -> set[int]:
        """Those of these hashes that are remembered."""
        import numpy as np

        wanted, found = np.array(values, "u4"), set[int]()
        for known in filter(None, (self._young, self._old)):
            found.update(wanted[_next(known, wanted) == wanted].tolist())
        return found

    def add(self, values: Sequence[int]) -> None:
        young = self._young
        for value in values:
            at = bisect_left(young, value)
            if at == len(young) or young[at] != value:
                young.insert(at, value)
        if len(young) >= _GENERATION:
            self._young, self._old = array("I"), young

    def pack(self) -> tuple[bytes, bytes]:
        return self._young.tobytes(), self._old.tobytes()


def _next(values: "array[int]", wanted: "NDArray[Any]") -> "NDArray[Any]":
    """For each that is wanted, the first of the sorted values that is not below it, or else the last."""
    import numpy as np

    known = np.frombuffer(values, "u4")
    return known.take(known.searchsorted(wanted), mode="clip")


class Stats(Struct, gc=False):
    """The record of the pages that match one pattern."""

    fetched: int = 0
    productive: int = 0
    barren_run: int = 0  # barren fetches since the last productive one
    weight: float = 0.0  # a count of the fetches, and a sum of their scores, that both favour recent ones
    total: float = 0.0
    distinct: tuple[int, ...] = ()  # for a family: how many values each part has had
    set_aside: int = 0  # URLs since it was last productive
    sampled_at: int = 0  # `set_aside` at the last fetch
    rule: str = ""
    example: str = ""
    originals: float = -1.0  # as `total`, of the pages with text of their own; an earlier release had none
    counting_run: int = 0  # pages since the last productive one whose only news was one figure
    # For a family: its recent passages, as u32 whose last bits count how usual each is. See `template`.
    passages: bytes = b""
    excluded: int = 0  # URLs that are set aside now. `set_aside` counts one again each time that it is judged

    @property
    def mean(self) -> float:
        return self.total / self.weight if self.weight else 0.0

    @property
    def original_share(self) -> float:
        return self.originals / self.weight if self.originals >= 0 and self.weight else self.mean

    def count(self, score: float, barren: int, dated: bool = False, is_original: bool = False) -> None:
        self.fetched += 1
        self.originals = self.original_share * self.weight * _DECAY + is_original
        self.weight, self.total = self.weight * _DECAY + 1, self.total * _DECAY
        self.barren_run += barren
        self.sampled_at = self.set_aside
        self.credit(score, dated)

    def template(self) -> set[int]:
        """The masked hashes of the passages that most of the family's pages show."""
        least = min(self.fetched, _USUAL)
        return {one & HASH_MASK for one in array("I", self.passages) if one & _LOW_MASK >= least}

    def note_passages(self, marks: Sequence[int]) -> None:
        """Being shown counts 1 for a passage, and being absent counts 2 against it."""
        if marks:
            counts = dict.fromkeys([mark & HASH_MASK for mark in marks], 1)
            for one in array("I", self.passages):
                if (mark := one & HASH_MASK) in counts:
                    counts[mark] = min((one & _LOW_MASK) + 1, 2 * _USUAL)
                elif one & _LOW_MASK > 2:
                    counts[mark] = (one & _LOW_MASK) - 2
            self.passages = array("I", map(or_, counts, counts.values())).tobytes()

    def count_lone_figure(self) -> None:
        self.counting_run += 1
        self.barren_run = max(self.barren_run - _LOW_SCORE_OFFSETS, 0)

    def credit(self, score: float, dated: bool = False, weight: float = 1) -> None:
        """A low score only shortens the barren run, since generated pages show a new figure now and then.

        On a calendar it ends the run, as one line may be all that an event has.
        """
        self.total = min(self.total + score * weight, self.weight)
        if score >= PRODUCTIVE:
            self.productive = min(self.productive + 1, self.fetched)
            is_low = score < _LOW_SCORE and not dated
            self.barren_run = max(self.barren_run - _LOW_SCORE_OFFSETS, 0) if is_low else 0
            self.set_aside = self.sampled_at = self.counting_run = 0


_EXCLUDED_FIELD = Stats.__struct_fields__.index("excluded")


class Visit(NamedTuple):
    """The event of a page's first fetch."""

    path: str
    score: float  # from 0 to 1: how much new content it brought
    barren: int  # for how many barren pages a score of 0 counts, towards setting its family aside
    referrers: list[str]  # the paths that led to it, which share its credit
    hashes: list[int]  # to remember
    comparisons: list[tuple[str, bool]]  # for some of its parameters: a pattern, and whether it mattered
    is_original: bool = False  # its score is for text of its own, and not for excerpts
    is_counting: bool = False  # its own family led to it, and its only news is one figure
    passages: Sequence[int] = ()  # their hashes


class SetAside(NamedTuple):
    """The event of a URL that is not fetched."""

    path: str
    pattern: str
    rule: str


Event = Visit | SetAside


class SiteModel(Struct, eq=False, gc=False):
    """The statistics of a site's URL patterns, and the hashes of what it has shown, in bounded space."""

    stats: dict[str, Stats] = field(default_factory=dict)
    hashes: RecentHashes = field(default_factory=RecentHashes)
    events: int = 0
    substantial_pages: int = 0
    barren_pages: int = 0
    deferrals: int = 0  # not saved: see `YieldPolicy.judge`

    @property
    def size(self) -> int:
        """Roughly the bytes of memory that it takes."""
        return 600 + 4 * len(self.hashes) + _BYTES_A_PATTERN * len(self.stats)

    def is_worth_saving(self, unsaved_events: int) -> bool:
        """A large model is saved less often, so that saving costs each event about the same."""
        return unsaved_events >= 16 + self.size // 1024

    def apply(self, event: Event) -> None:
        self.events += 1
        if isinstance(event, SetAside):
            stats = self._stats(event.pattern)
            stats.excluded += 1
            if event.rule == STEERED:  # which says nothing of the family's yield
                stats.example = stats.example or event.path
                return
            stats.set_aside += 1
            stats.rule, stats.example = event.rule, event.path if stats.set_aside == 1 else stats.example
            return
        self._count(family_of(event.path), event)
        for path in event.referrers:
            for stats in self.matching(family_of(path)):
                stats.credit(event.score, is_dated(path), _CREDIT_WEIGHT)
        for pattern, mattered in event.comparisons:
            self._stats(pattern).count(mattered, barren=1)
        self.hashes.add(event.hashes)
        self.substantial_pages += event.score >= SUBSTANTIAL
        self.barren_pages += event.score < PRODUCTIVE and event.barren > 0
        if len(self.stats) > _MOST_PATTERNS:
            ranked = sorted(self.stats.items(), key=lambda pair: pair[1].fetched + pair[1].set_aside)
            self.stats = dict(ranked[_MOST_PATTERNS // 3 :])

    def matching(self, family: Family) -> list[Stats]:
        patterns = (family.pattern, *family.variants, *family.parameters)
        return [stats for pattern in patterns if (stats := self.stats.get(pattern))]

    def summary(self) -> "SiteModel":
        """The model without the hashes of the site's text, which are most of it."""
        return structs.replace(self, hashes=RecentHashes())

    def pack(self) -> bytes:
        stats = {pattern: structs.astuple(one) for pattern, one in self.stats.items()}
        counts = self.events, self.substantial_pages, self.barren_pages
        return bytes(msgpack.packb([counts, stats, self.hashes.pack()]))

    @classmethod
    def unpack(cls, data: bytes | None) -> Self:
        model = cls()
        if data:
            (model.events, model.substantial_pages, model.barren_pages), stats, hashes = msgpack.unpackb(
                data, use_list=False
            )
            for pattern, values in stats.items():
                model.stats[pattern] = one = Stats(*values)
                if len(values) <= _EXCLUDED_FIELD:  # as an earlier release stored it
                    one.excluded = one.set_aside
            model.hashes = RecentHashes.unpack(*hashes)
        return model

    def _count(self, family: Family, visit: Visit) -> None:
        own, dated = self._stats(family.pattern), is_dated(visit.path)
        own.note_passages(visit.passages)
        own.example = own.example if own.excluded else visit.path
        are_new = [variant not in self.stats for variant in family.variants]
        own.distinct = tuple(map(sum, zip_longest(own.distinct, are_new, fillvalue=0)))
        for pattern in dict.fromkeys((family.pattern, *family.variants, *family.parameters)):
            if pattern:
                self._stats(pattern).count(visit.score, visit.barren, dated, visit.is_original)
                if visit.is_counting:
                    self.stats[pattern].count_lone_figure()

    def _stats(self, pattern: str) -> Stats:
        return self.stats.get(pattern) or self.stats.setdefault(pattern, Stats())
