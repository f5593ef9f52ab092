"""Disposition: a page's next state for each outcome of its fetch. Retries are decided here."""

import math
from dataclasses import replace

from crawler.frontier.admission import IMPOSED_RULES
from crawler.frontier.assets import Assets
from crawler.frontier.config import render_changed_at
from crawler.frontier.discovery import Discovery
from crawler.frontier.page_queue import PageQueue
from crawler.frontier.politeness import Politeness
from crawler.frontier.recrawl.planner import RevisitPlanner
from crawler.frontier.site_health import WITHHELD, is_withheld, tries_used, wall_wait
from crawler.store import canonicals, failed_revisits
from crawler.store.records import Page, PageFlag, State
from crawler.store.store import Store
from crawler.store.visits import Visits
from crawler.web.links import is_html
from crawler.web.outcome import IGNORED, LIST_LIMIT, Outcome, Result
from crawler.web.urls import MAX_URL_LENGTH

_COOKIE_TRIES = 2


class Disposition:
    """Gives a page its next state once its site has answered, or has been refused the request."""

    def __init__(
        self,
        store: Store,
        politeness: Politeness,
        queue: PageQueue,
        revisits: RevisitPlanner,
        discovery: Discovery,
        assets: Assets,
    ) -> None:
        self._store = store
        self._politeness = politeness
        self._revisits = revisits
        self._queue = queue
        self._discovery = discovery
        self._assets = assets
        self._visits = Visits(store)
        self._needs_body: set[int] = set()  # pages whose 304 has changed their directives
        self._render_changed = render_changed_at(store.catalog) or -1

    def validators(self, page: Page) -> dict[str, str] | None:
        found = self._visits.validators(page)
        # A 304 would keep a page from the browser.
        labels = self._store.labels
        is_outdated = labels[page.reason] == LIST_LIMIT or (
            page.last_visit <= self._render_changed and is_html(labels[page.media_type])
        )
        return {} if page.id in self._needs_body or (found and is_outdated) else found

    def settle(self, page: Page, url: str, outcome: Outcome, now: float) -> None:
        """Follow the page's links, follow its redirect, retry it later, or give it up."""
        result = outcome.result
        if result is Result.THROTTLED:
            self._throttled(page, outcome, now)
            return
        if result is Result.UNREACHABLE:
            return  # the site failed, so the page stays queued and loses no try
        if result is Result.UNCHANGED and self._visits.is_outdated_by(page, outcome.head):
            self._needs_body.add(page.id)
            return  # it stays queued
        if result is not Result.HELD:
            self._needs_body.discard(page.id)
        self._queue.remove(page)
        self._store.pages.dirty.add(page)
        page.attempts = tries_used(page.attempts)
        for limit, count in outcome.dropped.items():
            self._discovery.count_dropped(limit, count)
        is_asset = page.flags & PageFlag.ASSET
        if result is Result.HELD:
            self._discovery.postponed.add(page.id, math.inf)  # in case this run does not ask again
        elif is_withheld(page, outcome):
            self.withhold(page, outcome.reason, now)
        elif result is Result.FETCHED:
            page.attempts = 0
            self._revisits.done(page, outcome.changed)
            if not is_asset:
                self._discovery.follow_links(page, outcome)
                canonicals.record(self._store, page, url, outcome)
                self._store.menus.keep_up(page)
            self._assets.follow(page, outcome.assets, now)
        elif result is Result.UNCHANGED and page.state == State.FETCHED:
            page.attempts = 0
            self._visits.confirm(page, now)
            self._revisits.done(page, changed=False)
            self._discovery.cash.share(page, self._store.pages.many(self._store.index.links(page.id)))
            self._assets.revisit(page, now)
        elif result is Result.REDIRECTED:
            self._redirect(page, outcome, now)
        elif result is Result.UNWANTED and is_asset:  # it was leased as a page, and has been needed since
            self._queue.push(page)
        elif result is Result.UNWANTED and outcome.links and not page.body_at:
            self._without_body(page, State.EXCLUDED, outcome, now)
            self._discovery.follow_links(page, outcome)
        elif result is Result.REFUSED:
            self.refuse(page, outcome.reason, now)
        elif result is Result.RETRY and page.attempts < self._politeness.retries:
            page.attempts += 1
            self._discovery.postponed.add(page.id, now + self._politeness.backoff(page.attempts))
        else:
            self._give_up(page, State.EXCLUDED if result is Result.UNWANTED else State.FAILED, outcome, now)
        if is_asset:
            self._discovery.choose_role(page)

    def refuse(self, page: Page, rule: str, now: float) -> None:
        if page.state == State.QUEUED:
            self._discovery.exclude(page, rule)
            if rule == IGNORED:  # the next run may have other middlewares, or a fuller cache
                self._discovery.postponed.add(page.id, math.inf)
        else:
            self._keep_copy(page, rule, now, is_missed=rule in IMPOSED_RULES)

    def withhold(self, page: Page, reason: str, now: float) -> None:
        """Leave a page as it is, since its site will not show it."""
        self._queue.remove(page)
        self._discovery.postponed.remove(page.id)
        if page.state == State.QUEUED:
            self._discovery.postponed.add(page.id, now + wall_wait(self._revisits.mode))
        else:
            self._keep_copy(page, reason, now)
        page.attempts = WITHHELD
        self._store.pages.dirty.add(page)

    def take_back(self, page: Page, now: float) -> None:
        """Queue a page again whose first visit met a wall."""
        if page.state in (State.FETCHED, State.REDIRECTED, State.FAILED):
            self._visits.take_back(page)
            self.withhold(page, "", now)

    def ask_again(self, page: Page) -> None:
        """Put back a page that was held, for its second request."""
        self._discovery.postponed.remove(page.id)
        self._queue.push(page)

    def _keep_copy(self, page: Page, reason: str, now: float, is_missed: bool = True) -> None:
        if is_missed and page.body_at:
            failed_revisits.note(self._store.catalog, page, now, reason)
        if due := self._revisits.postpone(page, now, is_missed):
            self._discovery.postponed.add(page.id, due)

    def _without_body(self, page: Page, state: State, outcome: Outcome, now: float) -> None:
        self._revisits.done(page, self._visits.without_body(page, state, outcome, now))

    def _throttled(self, page: Page, outcome: Outcome, now: float) -> None:
        """Postpone a page that is throttled repeatedly, so that one page cannot block its site for ever."""
        site = self._store.sites[page.site_id]
        failures = self._politeness.failures_in_a_row(site)
        if failures < 2:
            return
        self._queue.remove(page)
        page.attempts = tries_used(page.attempts)
        # One try for each run of refusals: only a good answer to another page starts a new run.
        if failures == 2:
            if page.attempts > self._politeness.retries:
                self._give_up(page, State.FAILED, outcome, now)
                return
            page.attempts += 1
        self._discovery.postponed.add(page.id, site.ready_at + self._politeness.retry_delay)

    def _give_up(self, page: Page, state: State, outcome: Outcome, now: float) -> None:
        if page.state != State.QUEUED:
            page.attempts = 0
        if page.state in (State.FETCHED, State.GONE):
            # Only a 404 or 410 removes a stored copy.
            if outcome.status not in (404, 410):
                is_unwanted_now = (
                    state is State.EXCLUDED and outcome.media_type == self._store.labels[page.media_type]
                )
                self._keep_copy(page, outcome.reason, now, is_missed=not is_unwanted_now)
                return
            state = State.GONE
        self._without_body(page, state, outcome, now)
        self._discovery.cash.share(page, ())

    def _redirect(self, page: Page, outcome: Outcome, now: float) -> None:
        if len(outcome.location) > MAX_URL_LENGTH:
            self._give_up(page, State.FAILED, replace(outcome, reason="url_length"), now)
            return
        if page.flags & PageFlag.ASSET:
            target = self._assets.need(page, outcome.location, now)
        else:
            target = self._discovery.redirect_target(page, outcome.location)
        if self._leads_back(target, page):
            # Some sites redirect a new visitor in a loop to set a cookie.
            if not outcome.has_cookies or target.attempts >= _COOKIE_TRIES:
                self._give_up(page, State.FAILED, replace(outcome, reason="redirect_loop"), now)
                return
            target.attempts += 1
            if target.state == State.REDIRECTED:
                self._queue.remove(target)
                target.points_to = 0
                self._store.set_state(target, State.QUEUED)
            self._queue.push(target)
            if target is page:
                return
        self._without_body(page, State.REDIRECTED, outcome, now)
        page.points_to = target.id
        canonicals.redirected(self._store, page)
        self._store.index.set_links(page.id, [target.id])
        self._discovery.cash.share(page, [target])

    def _leads_back(self, target: Page, page: Page) -> bool:
        for _ in range(self._politeness.max_redirects + 1):
            if target is page or target.state != State.REDIRECTED:
                break
            target = self._store.pages[target.points_to]
        return target is page
