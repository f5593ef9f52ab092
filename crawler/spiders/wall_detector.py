"""Turning a wall into a failure, so that it neither replaces a stored copy nor counts as content."""

from dataclasses import dataclass, field
from zlib import crc32

from crawler.frontier.protocol import Lease
from crawler.web import walls
from crawler.web.content import Content, read_content
from crawler.web.headers import header_value
from crawler.web.links import is_html
from crawler.web.outcome import Outcome, Result
from crawler.web.urls import split

_SAME_PAGES = 3  # in a row, that make a wall
_SAME_REDIRECTS = 5
_SAME_NEW_FORMS = 10
_LARGEST_NEW_WALL = 60_000  # bytes; where no copy is at stake, larger pages are spared the search
_MOST_SITES = 20_000
_ORDINARY = ("", 0)  # the likeness of a reply that can be no wall, and so ends a run


@dataclass
class _Run:
    """A site's latest pages, which all turned out to be the same thing."""

    signature: int
    urls: set[str] = field(default_factory=set)


class WallDetector:
    """One reply can be a wall by its own signs. Others are walls because several in a row are the same.

    The first of those cannot be told from a real change. So a page that shrinks by much or begins to
    redirect is held back once, and asked for again after some other pages of its site.
    """

    def __init__(self, delay: float) -> None:
        self._hold_seconds = 1 + 2 * _SAME_REDIRECTS * delay
        self._runs: dict[str, _Run] = {}

    def inspect(self, lease: Lease, outcome: Outcome) -> Outcome:
        """Judge the reply by itself: return the failure that stands in for it, or set its `likeness`."""
        if outcome.result in (Result.FETCHED, Result.FAILED) and walls.has_challenge_header(outcome.head):
            return _failure(outcome, "wall_challenge")
        if outcome.result is Result.REDIRECTED and lease.copy_size:
            return self._redirect(lease, outcome)
        if outcome.result is Result.FETCHED and (not outcome.body or is_html(outcome.media_type)):
            return self._page(lease, outcome)
        outcome.likeness = _ORDINARY
        return outcome

    def compare(self, lease: Lease, outcome: Outcome) -> Outcome:
        """Judge an inspected reply by its site's latest ones. One process must see them all."""
        if outcome.likeness is None:
            return outcome
        if outcome.likeness == _ORDINARY:
            self._runs.pop(lease.site, None)
            return outcome
        kind, signature = outcome.likeness
        repeats = self._repeats(lease, signature)
        if kind == "form":  # the first is a page; copies of it stand for pages that are private
            reason = "wall_sign_in" if repeats >= _SAME_NEW_FORMS else "sign_in"
            return _failure(outcome, reason) if repeats > 1 else outcome
        if repeats >= (_SAME_REDIRECTS if kind == "redirect" else _SAME_PAGES):
            return _failure(outcome, "wall_same_page")
        is_doubtful = kind == "redirect" or len(outcome.body) < 0.6 * lease.copy_size
        return self._hold(lease, outcome) if is_doubtful else outcome

    def _redirect(self, lease: Lease, outcome: Outcome) -> Outcome:
        if walls.is_sign_in_url(outcome.location) and not walls.is_sign_in_url(lease.url):
            return _failure(outcome, "wall_sign_in")
        target = outcome.location.partition("?")[0]
        if _last_segment(target) != _last_segment(lease.url.partition("?")[0]):  # else the page has moved
            outcome.likeness = "redirect", crc32(target.encode())
        return outcome

    def _page(self, lease: Lease, outcome: Outcome) -> Outcome:
        body, old_size = outcome.body, lease.copy_size
        if not body.strip() and (old_size or outcome.status == 202):
            return _failure(outcome, "wall_challenge" if outcome.status == 202 else "empty_body")
        outcome.likeness = _ORDINARY
        if _size_rules_out_wall(len(body), old_size):
            return outcome
        content_type = header_value(outcome.head, "content-type")
        if reason := walls.notice_in(body, content_type, replaces_copy=bool(old_size)):
            return _failure(outcome, reason)
        asks_password = walls.is_sign_in_page(body, content_type) and not walls.is_sign_in_url(lease.url)
        if asks_password and old_size:
            return _failure(outcome, "wall_sign_in")
        if asks_password or old_size:
            content = read_content(lease.url, split(lease.url)[1], body, True, ())
            outcome.likeness = "form" if asks_password else "page", _signature(content)
        return outcome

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

    def _hold(self, lease: Lease, outcome: Outcome) -> Outcome:
        if lease.attempts or lease.is_last_try:
            return outcome
        held = _failure(outcome, "unconfirmed")
        held.result, held.hold_seconds = Result.RETRY, self._hold_seconds
        return held


def _failure(outcome: Outcome, reason: str) -> Outcome:
    failure = Outcome(Result.FAILED, reason, outcome.status, outcome.head, address=outcome.address)
    failure.latency, failure.seconds = outcome.latency, outcome.seconds
    return failure


def _size_rules_out_wall(size: int, old_size: int) -> bool:
    """Whether a page is about as large as its stored copy or, if it has none, too large to be searched."""
    if old_size:
        return abs(size - old_size) <= max(16, old_size // 200)
    return size > _LARGEST_NEW_WALL


def _last_segment(url: str) -> str:
    return split(url)[1].rstrip("/").rpartition("/")[2].partition(".")[0].lower()


def _signature(content: Content) -> int:
    """Equal for pages that differ only in what echoes their URLs."""
    words = [own for _, own, size in content.passages if size]
    return hash((*words, *(own for _, _, own in content.figures)))
