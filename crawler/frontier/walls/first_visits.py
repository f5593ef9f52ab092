"""Runs of first visits that all bring the same thing. No copy says what these pages should be."""

from collections import deque
from dataclasses import dataclass, field

from crawler.frontier.walls.doubts import ALIKE_PAGES, Doubt
from crawler.frontier.walls.replies import Replies, target_of
from crawler.store.records import Page, State
from crawler.store.store import Store
from crawler.web.outcome import WALL_SAME_PAGE, Outcome
from crawler.web.prose import raw_title
from crawler.web.shingles import NOTHING, Shingles, common, distance, without

_BODILESS_PAGES = 5  # in a row, before a run of 404s or redirects is checked
_LONGEST_GAP = 32  # pages between two looks at a run's bodies
_MOST_PAGES = 200
_MOST_SITES = 20_000
_FEWEST_SHINGLES = 5
_LARGEST_SHELL = 30  # shingles of a page that its scripts have yet to fill


@dataclass
class Run:
    """A site's latest first visits, as long as they agree in all that is cheap to compare."""

    reason: str
    key: object
    size: int
    before: int  # the doc id of the last page that the site showed before them
    pages: deque[int] = field(default_factory=lambda: deque(maxlen=_MOST_PAGES))
    count: int = 0
    next_look: int = 0


@dataclass
class Suspicion:
    """The run is a wall if the control, a page that was something else, has become the same.

    A site that has never shown anything else has no control, and the run is a wall as it stands.
    """

    reason: str
    target: str
    control: int
    pages: list[int]
    shingles: Shingles  # what its last two pages share
    size: int

    def is_confirmed_by(self, doubt: Doubt) -> bool:
        if self.reason != WALL_SAME_PAGE:
            return (doubt.reason, doubt.target) == (self.reason, self.target)
        return len(common(self.shingles, doubt.new)) >= 0.8 * len(self.shingles)


class FirstVisits:
    """Each site's current run, and the suspicions that wait for their site's next turn."""

    def __init__(self, store: Store, replies: Replies) -> None:
        self.suspicions: dict[int, Suspicion] = {}  # by site
        self._store = store
        self._replies = replies
        self._runs: dict[int, Run] = {}
        self._patience: dict[tuple[int, str, object], int] = {}  # for a kind of run that was checked before

    def note(self, page: Page, outcome: Outcome, reason: str, last_shown: int) -> None:
        """Call once the page is stored. `last_shown` is the page that the site showed last before it."""
        key = (outcome.media_type, outcome.title) if reason == WALL_SAME_PAGE else target_of(outcome)
        run, size = self._runs.get(page.site_id), outcome.size
        if not run or (run.reason, run.key) != (reason, key) or abs(size - run.size) > 200 + size // 4:
            if len(self._runs) + len(self._patience) > _MOST_SITES:
                self._runs.clear()
                self._patience.clear()
            first_look = ALIKE_PAGES if reason == WALL_SAME_PAGE else _BODILESS_PAGES
            first_look = self._patience.get((page.site_id, reason, key), first_look)
            run = self._runs[page.site_id] = Run(reason, key, size, last_shown, next_look=first_look)
        run.pages.append(page.id)
        run.count += 1
        site = self._store.sites[page.site_id]
        is_whole_site = reason == WALL_SAME_PAGE and run.count == site.fetched >= ALIKE_PAGES
        if run.count >= run.next_look or (is_whole_site and not site.queued):
            run.next_look = run.count + min(run.count, _LONGEST_GAP)
            if suspicion := (is_whole_site and self._without_control(run)) or self._suspicion(run, outcome):
                run.next_look = 5 * run.count
                self._patience[page.site_id, reason, key] = min(run.next_look, _LONGEST_GAP)
                self.suspicions[page.site_id] = suspicion

    def forget(self, site_id: int) -> None:
        self._runs.pop(site_id, None)

    def _without_control(self, run: Run) -> Suspicion | None:
        """One text at several paths that seeds, a sitemap, other sites or earlier visits tell apart.

        Paths that only the text itself links to prove nothing: a site of one page may answer to any path.
        """
        store, pages = self._store, self._store.pages.many(run.pages)
        site_id = pages[0].site_id
        named = (
            one
            for one in pages
            if one.visits > 1 or one.needs_no_link or store.pages[one.referrer].site_id != site_id
        )
        if len({store.index.url(one).partition("?")[0] for one in named}) < ALIKE_PAGES:
            return None
        linked = store.pages.many(store.index.links(pages[0].id))
        if any(one.site_id == site_id and one.state == State.QUEUED for one in linked):
            return None  # it may be a home page with several names
        first = self._replies.copy(pages[0])
        shingles = first.shingles()
        if len(shingles) <= _LARGEST_SHELL and b"<script" in first.body:
            return None
        others = (one for one in pages if one.digest != pages[0].digest)
        if any(distance(shingles, self._shingles(one.id)) for one in others):
            return None
        return Suspicion(run.reason, "", 0, list(run.pages), shingles, len(shingles))

    def _suspicion(self, run: Run, outcome: Outcome) -> Suspicion | None:
        pages = list(run.pages)
        if run.reason != WALL_SAME_PAGE:
            return (
                Suspicion(run.reason, target_of(outcome), run.before, pages, NOTHING, 0)
                if run.before
                else None
            )
        if not run.before:
            run.before, pages = pages[0], pages[1:]
        before, latest = (self._replies.copy(self._store.pages[at]) for at in (run.before, pages[-1]))
        last = latest.shingles()
        # Words may rotate on a reply that is unlike the site's pages in its title or its type.
        is_foreign = (
            raw_title(before.body) != raw_title(latest.body) or before.content_type != latest.content_type
        )
        slack = len(without(before.shingles(), last)) / 4 if is_foreign else 0
        start = len(pages) - 1
        while start and distance(last, self._shingles(pages[start - 1])) <= slack:
            start -= 1
        if len(pages) - start < ALIKE_PAGES:
            return None
        control, shared = pages[start - 1] if start else run.before, common(last, self._shingles(pages[-2]))
        if len(without(shared, self._shingles(control))) < (2 if is_foreign else _FEWEST_SHINGLES):
            return None
        return Suspicion(run.reason, "", control, pages[start:], shared, len(last))

    def _shingles(self, doc_id: int) -> Shingles:
        return self._replies.copy(self._store.pages[doc_id]).shingles()
