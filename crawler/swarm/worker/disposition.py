"""Deciding what becomes of a page, from the records in its lease. It mirrors frontier/disposition.py."""

import zlib
from copy import copy
from dataclasses import dataclass, field, replace
from types import SimpleNamespace
from typing import Any

from crawler.frontier.config import FrontierConfig
from crawler.frontier.disposition import COOKIE_TRIES
from crawler.frontier.learning.policy import revives
from crawler.frontier.learning.scoring import score_visit
from crawler.frontier.learning.site_model import SiteModel, pack_event
from crawler.frontier.protocol import Kind, Lease
from crawler.frontier.robots_cache import ParsedRobots, crawl_delay, sitemaps_in
from crawler.frontier.seed_answers import root_after, sitemap_after
from crawler.frontier.trouble import (
    CLOCK_SLACK,
    WITHHELD,
    Trouble,
    is_turned_away,
    is_withheld,
    tries_used,
    wall_wait,
)
from crawler.store.contents import digest_of
from crawler.store.records import Page, Site, SiteFlag, State
from crawler.store.visits import count_visit, validators_in
from crawler.swarm.redis.records import (
    HTML_ROLE,
    VISIT,
    VISIT_COUNTS,
    PageRecord,
    digest_mark,
    role_of,
    site_record,
)
from crawler.web.addresses import pack_address
from crawler.web.change_detection import ChangeRule
from crawler.web.headers import header_value, parse_head
from crawler.web.links import is_html
from crawler.web.outcome import Outcome, Result
from crawler.web.scope import host_key, type_filter
from crawler.web.urls import MAX_URL_LENGTH

_LONGEST_HEADER = 4096
_RECENT_SITES = 10_000


@dataclass(slots=True, eq=False, kw_only=True)
class RemoteLease(Lease):
    """A lease from the swarm, with copies of its page's and site's records."""

    token: bytes
    key: bytes  # the page's, or any other of its site's partition
    at: float
    site_values: SimpleNamespace
    record: PageRecord | None
    visit: SimpleNamespace
    own_delay: float | None  # from `opic set`
    address_key: bytes  # empty unless the site's address has a delay
    address_delay: float
    referrers: list[str]  # the paths that led to the page on its site
    address_free_at: bytes = b""  # as reserved for all partitions
    model: SiteModel | None = None  # its site's, for a page's first fetch


@dataclass(slots=True, eq=False)
class SettleMessage:
    """The decision about one outcome, on its way to Redis."""

    lease: RemoteLease
    outcome: Outcome  # a RETRY with no tries left has become FAILED
    page: Page
    site: Site
    payload: dict[str, Any] = field(default_factory=dict)  # for settling.lua; links are added as it is sent
    sitemaps: list[tuple[str, int]] = field(default_factory=list)  # with their levels

    @property
    def is_visit(self) -> bool:
        """Whether the outcome is recorded in the worker's store, so that its lease needs confirming."""
        return self.payload.get("action") in ("visit", "redirect")


class Disposition:
    def __init__(self, config: FrontierConfig, started: float) -> None:
        self.trouble = Trouble(started)
        self.change_rule = ChangeRule()
        self._config = config
        self._politeness = config.politeness
        self._robots = ParsedRobots(config.politeness.agent)
        self._keeps = type_filter(config.rules.types)
        self._observed: dict[str, tuple[float, Site]] = {}

    def decide(self, lease: RemoteLease, outcome: Outcome, now: float) -> SettleMessage:
        page = Page(0, **{name: getattr(lease.visit, name) for name in VISIT_COUNTS})
        if lease.record:
            page.state, page.attempts = lease.record.state, lease.record.attempts
        model = None if is_turned_away(outcome) else lease.model
        visit = model and score_visit(model, lease.url, outcome, lease.referrers)
        message = SettleMessage(lease, _without_long_links(outcome), page, site_record(lease.site_values))
        payload = message.payload
        if visit and lease.model:
            payload |= {"event": pack_event(visit), "revives": revives(lease.model, visit)}
        payload |= {"token": lease.token, "reached": outcome.reached_site, "bytes": len(outcome.body)}
        if lease.kind is Kind.ADDRESS:
            payload["address"] = bool(outcome.address) and pack_address(outcome.address or "")
            return message
        if lease.kind is Kind.ROBOTS:
            self._robots_file(message)
        elif lease.kind is Kind.SITEMAP:
            payload |= {"url": lease.url, "level": lease.depth, "again": outcome.is_transient}
            if outcome.result is Result.REDIRECTED:
                message.sitemaps = [(outcome.location, lease.depth + 1)]
        elif lease.is_page and lease.depth == 0:
            payload["root"] = root_after(lease.url, outcome) or False
            if sitemap := sitemap_after(lease.url, outcome, lease.robots):
                message.sitemaps = [sitemap]
        result = message.outcome.result
        health = result is not Result.REFUSED and self._health(message, now)
        payload |= {"health": health, "unreachable": result is Result.UNREACHABLE}
        if lease.kind is Kind.PAGE:
            payload |= self._action(message, now) | {"asset": lease.asset}
        payload |= {"reason": message.outcome.reason, "dropped": message.outcome.dropped}
        return message

    def _robots_file(self, message: SettleMessage) -> None:
        outcome = message.outcome
        if outcome.result is Result.FETCHED:
            rules = self._robots[outcome.body]
            message.site.crawl_delay = delay = crawl_delay(rules)
            message.payload["robots"] = {"body": zlib.compress(outcome.body, 1), "crawl_delay": delay}
            message.sitemaps = [(url, 0) for url in sitemaps_in(rules, message.lease.site)]
        elif outcome.result not in (Result.REFUSED, Result.THROTTLED):
            message.outcome = replace(outcome, result=Result.UNREACHABLE)

    def _health(self, message: SettleMessage, now: float) -> dict[str, Any]:
        """The site's new state. Times are sent as durations, so that only the server's clock counts."""
        lease, outcome, site, politeness = message.lease, message.outcome, message.site, self._politeness
        if lease.own_delay is not None:
            politeness = replace(politeness, steered_delays={host_key(lease.site): lease.own_delay})
        site.ready_at = now + site.crawl_delay if "robots" in message.payload else now
        # With several requests to a site at once, the lease's copy of its record lacks the latest outcomes.
        observed_at, latest = self._observed.get(lease.site, (0.0, site))
        if lease.at <= observed_at <= now + CLOCK_SLACK:
            site.failure_score, site.latency = latest.failure_score, latest.latency
            site.flags |= latest.flags & SiteFlag.ANSWERED
            site.refusals, site.answered_at = latest.refusals, latest.answered_at
            site.suspended_at, site.suspended_for = latest.suspended_at, latest.suspended_for
        if len(self._observed) > _RECENT_SITES:
            self._observed.clear()
        self._observed[lease.site] = now, site
        page, trouble = message.page if lease.kind is Kind.PAGE else None, self.trouble
        had_probe = site.flags & SiteFlag.PROBE
        verdict = trouble.observe(politeness, site, lease, page, outcome, now)
        return vars(verdict) | {
            "flags": site.flags & (SiteFlag.ANSWERED | (SiteFlag.PROBE ^ had_probe)),
            "probed": bool(had_probe) and not site.flags & SiteFlag.PROBE,
            "refusals": site.refusals,
            "answered_at": site.answered_at,
            "suspended_for": site.suspended_for,
            "outage": [trouble.answered_at, trouble.lost_at],
            "address": site.address,
            "latency": site.latency,
            "failure_score": site.failure_score,
            "reason": outcome.reason if site.failure_score else "",
            "pause": site.ready_at - now,
            "asked": outcome.retry_after or 0,
            "suspended": site.suspended_at == now,
            "reached": outcome.reached_site,
            "cookies": outcome.has_cookies and [lease.url, _cookies(outcome.head)],
        }

    def _action(self, message: SettleMessage, now: float) -> dict[str, Any]:
        page, outcome, politeness = message.page, message.outcome, self._politeness
        if is_withheld(page, outcome):
            if page.state == State.QUEUED:
                return _later(WITHHELD, wall_wait(self._config.mode))
            return self._defer_revisit(page, now) | {"attempts": WITHHELD}
        page.attempts = tries_used(page.attempts)
        match outcome.result:
            case Result.UNREACHABLE:
                return {"action": "keep"}
            case Result.THROTTLED:
                return self._throttled(message, now)
            case Result.FETCHED:
                page.attempts = 0
                return self._fetched(message, now)
            case Result.UNCHANGED if page.state == State.FETCHED:
                page.attempts = 0
                return _visit(message, "unchanged", State.FETCHED, False, now, vars(message.lease.visit))
            case Result.REDIRECTED:
                return self._redirected(message, now)
            case Result.UNWANTED if outcome.links and page.state != State.FETCHED:
                return _without_body(message, State.EXCLUDED, now)
            case Result.REFUSED:
                return {"action": "exclude"} if page.state == State.QUEUED else self._defer_revisit(page, now)
            case Result.RETRY if page.attempts < politeness.retries:
                return _later(
                    page.attempts + 1, max(politeness.backoff(page.attempts + 1), outcome.hold_seconds)
                )
        return self._give_up(message, outcome.reason, now)

    def _fetched(self, message: SettleMessage, now: float) -> dict[str, Any]:
        """The old body may be on another worker's disk; digests then tell whether the page has changed."""
        outcome, old = message.outcome, message.lease.visit
        digest, meaning = (
            digest_of(outcome.body) + digest_mark(outcome.noindex, message.lease.asset),
            old.meaning,
        )
        if old.digest and digest != old.digest:  # a first visit need not parse the text
            content_type = header_value(outcome.head, "content-type")
            found = self.change_rule.digest(message.lease.url, outcome.body, content_type)
            meaning = bool(found) and (found or b"") + digest[-1:]
        changed = digest != old.digest and not (meaning and meaning == old.meaning)
        if old.digest == outcome.compared_with + digest[-1:]:
            changed = outcome.changed
        validators = {} if outcome.rendered else validators_in(outcome.head)
        values = {"digest": digest, "meaning": meaning, "length": len(outcome.body), "status": outcome.status}
        values |= {"role": role_of(outcome.media_type, self._keeps), "has_assets": self._config.rules.assets}
        for name, header in (("etag", "If-None-Match"), ("modified", "If-Modified-Since")):
            values[name] = 0 < len(validators.get(header, "")) < _LONGEST_HEADER and validators[header]
        return _visit(message, "visit", State.FETCHED, changed, now, values) | {"digest": digest}

    def _redirected(self, message: SettleMessage, now: float) -> dict[str, Any]:
        outcome, page = message.outcome, message.page
        if len(outcome.location) > MAX_URL_LENGTH:
            return self._give_up(message, "url_length", now)
        if outcome.location != message.lease.url:
            # Only Redis can tell whether it closes a loop, so it gets the decision for both cases.
            if_loop = self._give_up(replace(message, page=copy(page)), "redirect_loop", now)
            values = {"action": "redirect", "has_cookies": outcome.has_cookies, "if_loop": if_loop}
            return _without_body(message, State.REDIRECTED, now) | values
        if outcome.has_cookies and page.attempts < COOKIE_TRIES:
            return {"action": "again"}
        return self._give_up(message, "redirect_loop", now)

    def _throttled(self, message: SettleMessage, now: float) -> dict[str, Any]:
        politeness, attempts = self._politeness, message.page.attempts
        if (failures := politeness.failures_in_a_row(message.site)) < 2:
            return {"action": "keep"}
        if failures == 2 and attempts > politeness.retries:
            return self._give_up(message, message.outcome.reason, now)
        return _later(attempts + (failures == 2), message.site.ready_at - now + politeness.retry_delay)

    def _give_up(self, message: SettleMessage, reason: str, now: float) -> dict[str, Any]:
        page, unwanted = message.page, message.outcome.result is Result.UNWANTED
        result = Result.UNWANTED if unwanted else Result.FAILED
        message.outcome = replace(message.outcome, result=result, reason=reason, links=(), weights=None)
        if page.state != State.QUEUED:
            page.attempts = 0
        if page.state not in (State.FETCHED, State.GONE):
            return _without_body(message, State.EXCLUDED if unwanted else State.FAILED, now)
        # A stored copy is dropped only when the site answers that the page is gone.
        gone = message.outcome.status in (404, 410)
        return _without_body(message, State.GONE, now) if gone else self._defer_revisit(page, now)

    def _defer_revisit(self, page: Page, now: float) -> dict[str, Any]:
        wait = self._config.intervals.clamp(now - page.last_visit)
        return {"action": "defer_revisit", "wait": self._config.mode == "continuous" and wait}


def _later(attempts: int, wait: float) -> dict[str, Any]:
    return {"action": "later", "attempts": attempts, "wait": wait}


def _without_body(message: SettleMessage, state: State, now: float) -> dict[str, Any]:
    values = {
        "status": min(message.outcome.status, 0xFFFF),
        "role": HTML_ROLE * is_html(message.outcome.media_type),
    }
    return _visit(message, "visit", state, message.page.state != state, now, values)


def _visit(
    message: SettleMessage, action: str, state: State, changed: bool, now: float, values: dict[str, Any]
) -> dict[str, Any]:
    page, gains = message.page, Site(0)
    count_visit(page, gains, changed, now)
    page.state = state
    return {
        "action": action,
        "state": int(state),
        "changed": changed,
        "changes": gains.changes,
        "watched": gains.watched_seconds,
        "attempts": page.attempts,
        "stored": action == "visit",
        "visit": VISIT.pack(values | {name: getattr(page, name) for name in VISIT_COUNTS}),
    }


def _without_long_links(outcome: Outcome) -> Outcome:
    links, weights = outcome.short_links()
    if not (too_long := len(outcome.links) - len(links)):
        return outcome
    return replace(outcome, links=links, weights=weights, dropped=outcome.dropped | {"url_length": too_long})


def _cookies(head: bytes) -> list[str]:
    values = [value for name, value in parse_head(head)[1] if name.lower() == "set-cookie"]
    return [value for value in values[:10] if len(value) < _LONGEST_HEADER]
