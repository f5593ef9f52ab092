"""`WallWatch`: judges each reply by its site's other pages, and asks for the evidence that is missing."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace

from crawler.frontier.config import FrontierConfig
from crawler.frontier.disposition import Disposition
from crawler.frontier.leases import Check, Lease
from crawler.frontier.site_health import WITHHELD
from crawler.frontier.walls.doubts import Doubt, Finding, Inquiry
from crawler.frontier.walls.first_visits import FirstVisits, Suspicion
from crawler.frontier.walls.forms import Forms
from crawler.frontier.walls.holding import Holding
from crawler.frontier.walls.known import KnownWalls, Wall
from crawler.frontier.walls.replies import Replies, wall_reason
from crawler.store.records import Page, PageFlag, Site, State
from crawler.store.store import Store
from crawler.web.links import is_html
from crawler.web.outcome import (
    UNCONFIRMED,
    WALL_CHALLENGE,
    WALL_CONSENT,
    WALL_SAME_PAGE,
    WALL_SIGN_IN,
    Outcome,
    Result,
)
from crawler.web.scope import site_names
from crawler.web.shingles import Shingles, common, without

_MOST_INQUIRIES = 1000  # beyond these, each is hurried, as their shingles are in memory
_MOST_KEEPING = 200  # inquiries, beyond which no reply is kept
_MOST_KEPT_BYTES = 32 << 20
_SAMPLED_URLS = 300
_LARGEST_CONTROL = 1 << 20


class WallWatch:
    """Doubts are kept in memory only. Their pages stay due, so after a crash they are simply met again."""

    def __init__(
        self,
        store: Store,
        config: FrontierConfig,
        disposition: Disposition,
        may_fetch: Callable[[Page], bool],
        started: float,
    ) -> None:
        self.known = KnownWalls(store.catalog, started)
        self._store = store
        self._may_fetch = may_fetch
        self._is_continuous = config.mode == "continuous"
        self._replies = Replies(store)
        self._holding = Holding(store, config.politeness, disposition, self.known)
        self._first_visits = FirstVisits(store, self._replies)
        self._forms = Forms()
        self._inquiries: dict[int, Inquiry] = {}

    @property
    def waiting_sites(self) -> set[int]:
        """The sites about which something is undecided."""
        return self._inquiries.keys() | self._first_visits.suspicions.keys()

    @property
    def is_waiting(self) -> bool:
        return bool(self._inquiries or self._first_visits.suspicions)

    def accept(self, hosts: Mapping[str, float]) -> set[int]:
        """Apply `Steering.accepted`. Return the sites that must be scheduled again."""
        ids = (
            (self._store.index.site_id(name), at) for host, at in hosts.items() for name in site_names(host)
        )
        accepted = {site_id for site_id, at in ids if site_id and self.known.accept(site_id, at)}
        for site_id in accepted:
            self._holding.release_site(self._store.sites[site_id])
        return accepted

    def judge(self, lease: Lease, outcome: Outcome, now: float) -> Outcome:
        """The outcome itself if it may be recorded. Otherwise what is recorded in its place."""
        page = self._store.pages[lease.doc_id]
        if lease.check is Check.CONTROL:
            return self._judge_control(page, lease, outcome, now)
        if lease.check is Check.KEPT:
            self._note_healthy(page)
            return outcome
        if outcome.sign == WALL_CHALLENGE and outcome.result is Result.FAILED:
            return self._wall(page, outcome, WALL_CHALLENGE)
        if outcome.result is Result.UNCHANGED:
            self._note_healthy(page)
        if not (reason := wall_reason(lease.url, outcome)):
            return outcome
        if not page.body_at and reason == WALL_SAME_PAGE:
            return self._judge_new(page, lease, outcome, now)
        if not page.body_at and not _has_copy_elsewhere(page):
            return outcome
        if not (doubt := self._replies.doubt(page, lease.url, outcome, reason)):
            self._note_healthy(page)
            return outcome
        wall, sign = self._known_wall(page.site_id, doubt.new), outcome.sign
        if sign == WALL_CONSENT and 2 * len(common(doubt.new, doubt.old)) > len(doubt.new):
            sign = ""  # the form may be the template's, such as a button to sign out
        if (wall and wall.accepted_at) or self.known.accepts(page, sign or doubt.reason):
            return outcome
        if wall or sign:
            return self._wall(page, outcome, sign or doubt.reason, wall)
        return self._judge_doubt(page, doubt, outcome)

    def settled(self, lease: Lease, outcome: Outcome, last_shown: int) -> None:
        """Call once a page's outcome is recorded. `last_shown` is its site's, from before that."""
        if outcome.result in (Result.HELD, Result.UNREACHABLE, Result.THROTTLED):
            return
        if lease.check is Check.CONTROL:
            self._first_visits.suspicions.pop(lease.site_id, None)
            self._drop_control(lease, has_failed=outcome.result is not Result.REFUSED)
        elif inquiry := self._inquiries.get(lease.site_id):
            inquiry.doubts.pop(lease.doc_id, None)
            self._close_if_decided(lease.site_id)
        is_first_visit = outcome.sign is not None and lease.is_page and not lease.revisit
        if is_first_visit and (reason := wall_reason(lease.url, outcome)):
            self._first_visits.note(self._store.pages[lease.doc_id], outcome, reason, last_shown)

    def wants_turn(self, site: Site, has_pages_due: Callable[[], bool] | None = None) -> bool:
        """Whether a check must be the site's next request."""
        if inquiry := self._inquiries.get(site.id):
            if has_pages_due:
                is_awaiting_queue = site.queued > len(inquiry.doubts) and _has_copy_elsewhere(
                    self._store.pages[inquiry.oldest.doc_id]
                )
                is_idle = not is_awaiting_queue and not has_pages_due()
                inquiry.is_hurried = is_idle or len(self._inquiries) > _MOST_INQUIRIES
            if inquiry.is_ripe:
                return True
        return site.id in self._first_visits.suspicions

    def next_check(self, site: Site, now: float) -> tuple[Page, Check] | None:
        """The request that would decide the site's oldest doubt. What needs none is decided here."""
        if suspicion := self._first_visits.suspicions.get(site.id):
            if suspicion.control and self._can_control(control := self._store.pages[suspicion.control]):
                return control, Check.CONTROL
            del self._first_visits.suspicions[site.id]
            if not suspicion.control and not self._known_wall(site.id, suspicion.shingles):  # else accepted
                self._take_back(site, suspicion, suspicion.shingles, now)
        while (inquiry := self._inquiries.get(site.id)) and inquiry.is_ripe:
            doubt = inquiry.oldest
            page = next(self._controls(inquiry, doubt), None)
            finding = inquiry.find(doubt, page is not None)
            if page and finding is Finding.NEEDS_CONTROL:
                return page, Check.CONTROL
            if finding in (Finding.REAL, Finding.MAY_BE_REAL):
                is_kept = finding is Finding.REAL and doubt.reply
                return self._store.pages[doubt.doc_id], Check.KEPT if is_kept else Check.SECOND
            self._withhold(site, inquiry, doubt, now)
            if finding is Finding.WALL:
                while inquiry.doubts:
                    self._withhold(site, inquiry, inquiry.oldest, now)
                self._holding.hold_site(site, doubt.reason, now)
            self._close_if_decided(site.id)
        return None

    def kept_reply(self, page: Page) -> Outcome:
        reply = self._inquiries[page.site_id].doubts[page.id].reply
        assert reply
        reply.cached = True  # so that the site's delay is not waited for again
        return reply

    def _judge_doubt(self, page: Page, doubt: Doubt, outcome: Outcome) -> Outcome:
        site = self._store.sites[page.site_id]
        inquiry = self._inquiries.get(site.id) or Inquiry(self._sample(site))
        self._inquiries[site.id] = inquiry
        if first := inquiry.doubts.get(page.id):
            has_controls = any(self._controls(inquiry, first))
            finding = inquiry.find(first, has_controls)
            may_be_real = finding in (Finding.REAL, Finding.MAY_BE_REAL)
            if may_be_real and inquiry.is_repeated(first, doubt, self._replies.template(page)):
                if first.is_rewritten:
                    inquiry.note_healthy(page.id, first.is_page)
                return outcome
            doubt.rounds = first.rounds + 1
            if first.is_rewritten and doubt.is_rewritten:
                doubt.new = common(first.new, doubt.new)
        if doubt.is_rewritten and not doubt.has_shrunk and self._has_room_for(outcome):
            doubt.reply = outcome
        doubt.sample = self._replies.sample(page, outcome)
        inquiry.add(doubt)
        return outcome.instead(Result.HELD, UNCONFIRMED)

    def _judge_new(self, page: Page, lease: Lease, outcome: Outcome, now: float) -> Outcome:
        """Judge a body for a page that has no copy."""
        sign, inquiry = outcome.sign, self._inquiries.get(page.site_id)
        if page.flags & PageFlag.ASSET or (sign and self.known.accepts(page, sign)):
            return outcome
        if sign and sign not in (WALL_SIGN_IN, WALL_CONSENT):
            return self._wall(page, outcome, sign)
        if inquiry or lease.revisit or any(wall.marks for wall in self.known.of(page.site_id)):
            doubt = self._replies.doubt(page, lease.url, outcome, WALL_SAME_PAGE)
            assert doubt
            if wall := self._known_wall(page.site_id, doubt.new):
                return outcome if wall.accepted_at else self._wall(page, outcome, wall.reason, wall)
            # A page that was gone is the first to seem to come back when a wall goes up.
            is_back = page.state in (State.GONE, State.REDIRECTED) and not self.known.accepts(
                page, doubt.reason
            )
            if is_back or (inquiry and (page.id in inquiry.doubts or len(inquiry.alike(doubt)) > 1)):
                return self._judge_doubt(page, doubt, outcome)
            if inquiry and _has_copy_elsewhere(page) and not sign:
                inquiry.note_healthy(page.id, is_html(outcome.media_type))
        if not sign:
            self._forms.end_run(page.site_id)
            return outcome
        run = self._forms.note(lease, sign, self._replies.reply(outcome))
        if not run.is_wall:
            is_copy = sign == WALL_SIGN_IN and len(run.pages) > 1
            return outcome.instead(Result.FAILED, "sign_in") if is_copy else outcome
        self._forms.end_run(page.site_id)
        self._holding.take_back(run.pages[:-1], now)
        marks = without(run.shingles, self._replies.template(page))
        self.known.note(page.site_id, sign, marks, len(run.shingles), self._replies.sample(page, outcome))
        return outcome.instead(Result.FAILED, sign)

    def _judge_control(self, page: Page, lease: Lease, outcome: Outcome, now: float) -> Outcome:
        if outcome.is_transient:
            return outcome
        reason = wall_reason(lease.url, outcome)
        doubt = self._replies.doubt(page, lease.url, outcome, reason) if reason else None
        inquiry = self._inquiries.get(page.site_id)
        is_new_page = doubt and inquiry and inquiry.is_plausible(doubt) and inquiry.is_distinct(doubt)
        if (reason and not doubt) or is_new_page or outcome.result is Result.UNCHANGED:
            self._note_healthy(page)
        else:
            self._drop_control(lease, has_failed=True)
        suspicion = self._first_visits.suspicions.pop(page.site_id, None)
        is_wall = suspicion and doubt and suspicion.is_confirmed_by(doubt)
        if suspicion and doubt and is_wall and not self.known.accepts(page, suspicion.reason):
            marks = without(common(suspicion.shingles, doubt.new), doubt.old)
            self._take_back(self._store.sites[page.site_id], suspicion, marks, now)
        return outcome.instead(Result.HELD, "control")

    def _take_back(self, site: Site, suspicion: Suspicion, marks: Shingles, now: float) -> None:
        self._first_visits.forget(site.id)
        sample = self._replies.sample(self._store.pages[suspicion.pages[-1]], None)
        self._holding.take_back(suspicion.pages, now)
        self.known.note(site.id, suspicion.reason, marks, suspicion.size, sample)
        self._holding.hold_site(site, suspicion.reason, now)

    def _has_room_for(self, outcome: Outcome) -> bool:
        if len(self._inquiries) > _MOST_KEEPING:
            return False
        doubts = (doubt for inquiry in self._inquiries.values() for doubt in inquiry.doubts.values())
        return outcome.size + sum(doubt.reply.size for doubt in doubts if doubt.reply) < _MOST_KEPT_BYTES

    def _known_wall(self, site_id: int, reply: Shingles) -> Wall | None:
        return next((wall for wall in reversed(self.known.of(site_id)) if wall.is_shown_by(reply)), None)

    def _wall(self, page: Page, outcome: Outcome, reason: str, wall: Wall | None = None) -> Outcome:
        wall = replace(wall, reason=reason) if wall else Wall(reason)
        self.known.note_again(page.site_id, wall, self._replies.sample(page, outcome))
        return outcome.instead(Result.FAILED, reason)

    def _withhold(self, site: Site, inquiry: Inquiry, doubt: Doubt, now: float) -> None:
        group = inquiry.alike(doubt)
        self._holding.keep_copies(site, group, now)
        for one in group:
            del inquiry.doubts[one.doc_id]

    def _note_healthy(self, page: Page) -> None:
        if self._is_continuous and page.attempts == WITHHELD:
            self.known.met.pop(page.site_id, None)  # the wall has come down
        if inquiry := self._inquiries.get(page.site_id):
            inquiry.note_healthy(page.id, self._replies.is_page(page))
            self._close_if_decided(page.site_id)

    def _drop_control(self, lease: Lease, has_failed: bool) -> None:
        if inquiry := self._inquiries.get(lease.site_id):
            inquiry.drop_control(lease.doc_id, has_failed)

    def _close_if_decided(self, site_id: int) -> None:
        if not self._inquiries[site_id].doubts:
            del self._inquiries[site_id]

    def _sample(self, site: Site) -> list[int]:
        """Some of the site's pages, from all over it: they are in the order of their URLs' hashes."""
        query = "SELECT doc_id FROM urls WHERE site_id = ? ORDER BY fingerprint LIMIT ?"
        rows = self._store.catalog.execute(query, (site.id, _SAMPLED_URLS))
        return list(dict.fromkeys(filter(None, [site.last_shown, *(doc_id for (doc_id,) in rows)])))

    def _controls(self, inquiry: Inquiry, doubt: Doubt) -> Iterator[Page]:
        for doc_id in inquiry.controls:
            if not inquiry.has_answered_since(doubt, doc_id):
                page = self._store.pages[doc_id]
                if self._replies.is_page(page) >= doubt.is_page and self._can_control(page):
                    yield page

    def _can_control(self, page: Page) -> bool:
        return page.state == State.FETCHED and page.length <= _LARGEST_CONTROL and self._may_fetch(page)


def _has_copy_elsewhere(page: Page) -> bool:
    """Whether another member of a swarm has fetched it. It is then queued here with that fetch's status."""
    return page.state == State.QUEUED and 200 <= page.status < 300
