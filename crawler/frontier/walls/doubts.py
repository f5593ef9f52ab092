"""Replies that would cost a page its copy, and the evidence from their site by which each is decided."""

from dataclasses import dataclass, field
from enum import Enum, auto

from crawler.frontier.walls.samples import Sample
from crawler.web.outcome import EMPTY_BODY, OTHER_KIND, WALL_SAME_PAGE, Outcome
from crawler.web.shingles import NOTHING, Shingles, common, distance, without

WINDOW = 12  # later replies that a doubt waits for, while its site has pages due
STREAK = 8  # doubts in a row, after which the site is checked at once
MOST_CONTROLS = 12
ALIKE_PAGES = 3  # that make a wall even among healthy pages
_LEAST_SUPPORT = 2
_MOST_ROUNDS = 3
_MOST_CANDIDATES = 300
_NO_SAMPLE = Sample("", 0, "", "")


@dataclass(eq=False)
class Doubt:
    """A reply that is not stored until it is decided."""

    doc_id: int
    reason: str  # under which it is held, if it turns out to be a wall
    is_page: bool  # its copy is HTML
    old: Shingles = field(default_factory=lambda: NOTHING)
    new: Shingles = field(default_factory=lambda: NOTHING)  # after a second request, what both replies had
    titles: tuple[bytes, bytes] = (b"", b"")  # of the copy and of the reply
    target: str = ""  # of a redirect
    has_shrunk: bool = False  # its own content is less than half of what it was
    sample: Sample = _NO_SAMPLE
    reply: Outcome | None = None  # kept, if there is room, to spare a second request
    number: int = 0  # its place among the site's replies
    rounds: int = 1

    @property
    def is_rewritten(self) -> bool:
        return self.reason == WALL_SAME_PAGE

    @property
    def may_go_through(self) -> bool:
        return self.reason not in (OTHER_KIND, EMPTY_BODY)

    @property
    def is_volatile(self) -> bool:
        """Whether its own content is new at every request, and all the rest is as it was."""
        return self.rounds > 1 and not len(without(self.new, self.old))

    def shows_the_same(self, other: "Doubt") -> bool:
        """Whether two replies differ far less than their pages did."""
        if self.is_volatile or other.is_volatile:
            return False
        (was, title), (other_was, other_title) = self.titles, other.titles
        if title and title == other_title and len({was, other_was, title}) == 3:
            return True
        keeps_template = len(common(self.new, self.old)) > 0
        return distance(self.new, other.new) <= (0.25 if keeps_template else 0.5) * distance(
            self.old, other.old
        )

    def differs_from(self, other: "Doubt") -> bool:
        """Whether the two pages' copies differ, or both have none."""
        return distance(self.old, other.old) > 0 or not len(self.old)

    def became_like(self, other: "Doubt") -> bool:
        return other.is_rewritten and self.differs_from(other) and self.shows_the_same(other)


class Finding(Enum):
    WALL = auto()  # the site shows no page
    PARTIAL_WALL = auto()  # some pages show a wall, and others are healthy
    NEEDS_CONTROL = auto()
    MAY_BE_REAL = auto()  # it is, if a second request gets the same
    REAL = auto()


class Inquiry:
    """One site's doubts, and what it has answered since the first of them.

    A doubt is real only if healthy pages answer after it, so the first replies of a wall are safe too.
    A *control* is a stored page that is requested only to see whether it is healthy.
    """

    def __init__(self, controls: list[int]) -> None:
        self.doubts: dict[int, Doubt] = {}  # by doc id, oldest first
        self.controls = controls  # doc ids, the likeliest to be healthy first
        self.streak = 0
        self.is_hurried = False  # no more pages are due, so only controls can bring evidence
        self._replies = 0
        self._healthy: dict[int, tuple[int, bool]] = {}  # by doc id: its number, and whether it is HTML
        self._failed_controls: list[int] = []  # their numbers

    @property
    def oldest(self) -> Doubt:
        return next(iter(self.doubts.values()))

    @property
    def is_ripe(self) -> bool:
        """Whether the oldest doubt should be decided before any other page is requested."""
        return self.is_hurried or self.streak >= STREAK or self._replies - self.oldest.number >= WINDOW

    def add(self, doubt: Doubt) -> None:
        self._replies += 1
        self.streak += 1
        doubt.number = self._replies
        self._healthy.pop(doubt.doc_id, None)
        self.doubts.pop(doubt.doc_id, None)
        self.doubts[doubt.doc_id] = doubt

    def note_healthy(self, doc_id: int, is_page: bool) -> None:
        self.doubts.pop(doc_id, None)
        self._replies += 1
        self.streak = 0
        first = self.oldest.number if self.doubts else self._replies
        self._healthy = {at: seen for at, seen in self._healthy.items() if seen[0] > first}
        self._healthy[doc_id] = self._replies, is_page
        self.controls = [doc_id, *(one for one in self.controls[:_MOST_CANDIDATES] if one != doc_id)]

    def drop_control(self, doc_id: int, has_failed: bool) -> None:
        self.controls = [one for one in self.controls if one != doc_id]
        if has_failed:
            self._replies += 1
            self._failed_controls = [*self._failed_controls[-MOST_CONTROLS:], self._replies]

    def has_answered_since(self, doubt: Doubt, doc_id: int) -> bool:
        return doc_id in self.doubts or self._healthy.get(doc_id, (0,))[0] > doubt.number

    def alike(self, doubt: Doubt) -> list[Doubt]:
        """The doubt, and the others that have turned into the same thing."""
        others = (one for one in self.doubts.values() if one is not doubt)
        return [doubt, *filter(doubt.became_like, others)] if doubt.is_rewritten else [doubt]

    def find(self, doubt: Doubt, has_controls: bool) -> Finding:
        later = [one for one in self.doubts.values() if one.number > doubt.number]
        # A file vouches for no page: a server that has lost its application still sends files.
        support = sum(
            at > doubt.number and is_page >= doubt.is_page for at, is_page in self._healthy.values()
        )
        distinct = sum(one.is_page >= doubt.is_page and self.is_distinct(one) for one in later)
        failed = sum(at > doubt.number for at in self._failed_controls)
        support, lost = support + distinct, 1 + len(later) - distinct + failed
        is_plausible = self.is_plausible(doubt)
        if support < (1 if is_plausible else _LEAST_SUPPORT) or 3 * support < lost:
            if has_controls and failed < MOST_CONTROLS:
                return Finding.NEEDS_CONTROL
            others = (one for one in self.doubts.values() if one is not doubt)
            is_alone = not failed and not any(map(doubt.differs_from, others))
            if 5 * support < lost and not is_alone:
                return Finding.WALL
        if len(self.alike(doubt)) >= ALIKE_PAGES or doubt.rounds > _MOST_ROUNDS or not doubt.may_go_through:
            return Finding.PARTIAL_WALL
        return Finding.REAL if is_plausible else Finding.MAY_BE_REAL

    def is_plausible(self, doubt: Doubt) -> bool:
        """Whether a reply is about as much as its page was, and has nothing new in common with others."""
        if not doubt.is_rewritten or doubt.has_shrunk or doubt.rounds > 1:
            return False
        others = [one for one in self.doubts.values() if one is not doubt and one.is_rewritten]
        fresh = without(doubt.new, doubt.old)
        sharing = sum(len(common(fresh, one.new)) > 1 for one in others if one.differs_from(doubt))
        return 2 * sharing <= len(others) - 1 or not sharing

    def is_repeated(self, first: Doubt, second: Doubt, template: Shingles) -> bool:
        """Whether a page's second reply is the same as its first."""
        if (first.reason, first.target) != (second.reason, second.target):
            return False
        others = [one.new for one in self.doubts.values() if one is not first and one.is_rewritten]
        own = min(len(without(first.new, other)) for other in (template, *others))
        return len(without(first.new, second.new)) <= own / 4

    def is_distinct(self, doubt: Doubt) -> bool:
        """Whether it has new content of its own, as far as other rewritten pages can show."""
        others = [one for one in self.doubts.values() if one is not doubt and one.is_rewritten]
        is_like = any(doubt.shows_the_same(one) for one in others if doubt.differs_from(one))
        return doubt.is_rewritten and bool(others) and not is_like
