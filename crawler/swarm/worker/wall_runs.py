"""Walls as a swarm's worker sees them. Its pages' copies may be on other disks, so it judges by runs."""

from dataclasses import dataclass, field
from zlib import crc32

from crawler.frontier.protocol import Lease
from crawler.web.links import is_html
from crawler.web.outcome import (
    EMPTY_BODY,
    UNCONFIRMED,
    WALL_CONSENT,
    WALL_SAME_PAGE,
    WALL_SIGN_IN,
    Outcome,
    Result,
)
from crawler.web.urls import split
from crawler.web.walls import form_signature

_SAME_PAGES = 3  # in a row, that make a wall
_SAME_REDIRECTS = 5
_SAME_NEW_FORMS = 10
_MOST_SITES = 20_000


@dataclass
class _Run:
    """A site's latest pages, which all turned out to be the same thing."""

    signature: int
    urls: set[str] = field(default_factory=set)


class WallRuns:
    """The first reply of a run cannot be told from a real change. So a page that shrinks by much or begins
    to redirect is held back once, and asked for again after some other pages of its site.
    """

    def __init__(self, delay: float) -> None:
        self._hold_seconds = 1 + 2 * _SAME_REDIRECTS * delay
        self._runs: dict[str, _Run] = {}

    def judge(self, lease: Lease, outcome: Outcome) -> Outcome:
        sign, old_size, is_fetched = outcome.sign, lease.copy_size, outcome.result is Result.FETCHED
        if lease.asset:
            return outcome
        if sign == WALL_SIGN_IN and not old_size:  # the first is a page; copies stand for private pages
            repeats = self._repeats(lease, form_signature(lease.url, outcome.body))
            reason = WALL_SIGN_IN if repeats >= _SAME_NEW_FORMS else "sign_in"
            return outcome.instead(Result.FAILED, reason) if repeats > 1 else outcome
        if sign and sign != WALL_CONSENT:
            return outcome.instead(Result.FAILED, sign)
        if old_size and is_fetched and not outcome.body.strip():
            return outcome.instead(Result.FAILED, EMPTY_BODY)
        if old_size and outcome.result is Result.REDIRECTED:
            target = outcome.location.partition("?")[0]
            if _last_segment(target) == _last_segment(lease.url.partition("?")[0]):  # the page has moved
                return outcome
            return self._judge_run(lease, outcome, crc32(target.encode()), _SAME_REDIRECTS)
        is_other_size = abs(outcome.size - old_size) > max(16, old_size // 200)
        if old_size and is_fetched and is_html(outcome.media_type) and is_other_size:
            return self._judge_run(lease, outcome, form_signature(lease.url, outcome.body), _SAME_PAGES)
        self._runs.pop(lease.site, None)
        return outcome

    def _judge_run(self, lease: Lease, outcome: Outcome, signature: int, most: int) -> Outcome:
        if self._repeats(lease, signature) >= most:
            return outcome.instead(Result.FAILED, WALL_SAME_PAGE)
        is_doubtful = outcome.result is Result.REDIRECTED or outcome.size < 0.6 * lease.copy_size
        if not is_doubtful or lease.attempts or lease.is_last_try:
            return outcome
        held = outcome.instead(Result.RETRY, UNCONFIRMED)
        held.hold_seconds = self._hold_seconds
        return held

    def _repeats(self, lease: Lease, signature: int) -> int:
        """How many of the site's pages in a row have now been this same thing."""
        if len(self._runs) > _MOST_SITES:
            self._runs.clear()
        run = self._runs.get(lease.site)
        if run is None or run.signature != signature:
            run = self._runs[lease.site] = _Run(signature)
        if len(run.urls) < _SAME_NEW_FORMS:
            run.urls.add(lease.url)
        return len(run.urls)


def _last_segment(url: str) -> str:
    return split(url)[1].rstrip("/").rpartition("/")[2].partition(".")[0].lower()
