"""Parsing a response into an outcome with its links, directives and link weights."""

import logging
from zlib import crc32

from scrapy.http import Response

from crawler.frontier.topic import Topic
from crawler.run import outcomes
from crawler.run.fetch import Fetch
from crawler.run.session import Session
from crawler.web.links import ParsedPage, is_html, media_type, parse_page
from crawler.web.outcome import NEEDS_JAVASCRIPT, NOFOLLOW, NOT_GET, SIGN_OUT, Outcome, Result
from crawler.web.prose import is_markup, raw_title
from crawler.web.scope import type_filter
from crawler.web.sitemaps import is_sitemap
from crawler.web.text import printable
from crawler.web.urls import canonical, split
from crawler.web.walls import sign_of

logger = logging.getLogger(__name__)


class PageParser:
    """Reads a response under the run's rules. It needs no store, so a worker has one too."""

    def __init__(self, session: Session, anchors: bool = False) -> None:
        self._politeness = session.config.politeness
        self._retry_codes = {int(code) for code in session.settings.getlist("RETRY_HTTP_CODES")}
        self._max_links = session.options.max_links
        self._keeps = type_filter(session.config.rules.types)
        self._topic = Topic(words) if (words := session.config.rules.topic) else None
        self._detects_walls = session.options.detect_walls
        self._never_renders = session.config.rules.render == "never"
        self._wants_assets = session.config.rules.assets
        self._anchors = anchors or self._topic is not None

    def read(self, fetch: Fetch, response: Response) -> tuple[Outcome, ParsedPage | None]:
        """The outcome, and the parsed page if there is a body."""
        outcome, found = outcomes.of_response(fetch, response, self._retry_codes), None
        if fetch.private and outcome.location:
            _avoid(outcome, fetch.private.avoided([outcome.location]))
        if fetch.lease.asset:
            self._find_assets(fetch, outcome)
            return outcome, None
        if self._detects_walls:
            has_copy = bool(fetch.lease.copy_size) or fetch.lease.validators is not None
            outcome.sign = sign_of(fetch.lease.url, outcome, has_copy)
            outcome.title = crc32(raw_title(outcome.body)) if is_markup(outcome.media_type) else 0
        if outcome.result is Result.FETCHED:
            try:
                found = self._parse(fetch, response, outcome)
            except Exception as error:
                logger.warning("Kept %s without its links: %s", fetch.lease.url, printable(repr(error)))
                found = ParsedPage()
            label = media_type(outcomes.header_text(response, b"Content-Type"))
            if not (self._keeps(outcome.media_type or "text/plain") or (label and self._keeps(label))):
                outcome.result, outcome.reason = Result.UNWANTED, "type"
            if fetch.lease.depth == 0 and is_sitemap(response.body):
                outcome.is_sitemap = True
                if outcome.result is Result.UNWANTED or is_html(outcome.media_type):
                    outcome.result, outcome.reason = Result.UNWANTED, "sitemap"
        if self._wants_assets:
            self._find_assets(fetch, outcome)
        return outcome, found

    def add_links(self, found: ParsedPage, outcome: Outcome, links: list[str]) -> None:
        """Add canonical URLs that the page names in some other way than by a link."""
        if not links:
            return
        outcome.reason = ""  # the page leads somewhere after all
        outcome.content = None  # its signature covers the links
        every = list(dict.fromkeys([*found.links, *links]))
        outcome.links = found.links = every[: self._max_links]
        if len(every) > self._max_links:
            outcome.dropped["max_links"] = found.over_limit + len(every) - self._max_links
        if self._topic:
            outcome.weights = self._topic.weights(found)

    def _find_assets(self, fetch: Fetch, outcome: Outcome) -> None:
        from crawler.web.assets import assets_of  # most crawls need no CSS parser

        if outcome.result is not Result.FETCHED:
            return
        lease = fetch.lease
        try:
            named = assets_of(lease.url, outcome.head, outcome.body, is_asset=lease.asset)
        except Exception as error:
            logger.warning("Kept %s without its assets: %s", lease.url, printable(repr(error)))
            return
        loaded = filter(None, map(canonical, fetch.loaded or ()))
        assets = [url for url in dict.fromkeys([*named, *loaded]) if url != lease.url]
        if fetch.private:
            avoided = {url: rule for url, rule in fetch.private.avoided(assets).items() if rule != NOT_GET}
            assets = [url for url in assets if url not in avoided]
            _avoid(outcome, avoided)
        outcome.assets = assets[: self._max_links]
        if (over := len(assets) - self._max_links) > 0:
            outcome.dropped["max_links"] = outcome.dropped.get("max_links", 0) + over

    def _parse(self, fetch: Fetch, response: Response, outcome: Outcome) -> ParsedPage:
        lease, body = fetch.lease, response.body
        headers: dict[bytes, list[bytes]] = dict(dict.items(response.headers))  # far quicker to look in
        found = parse_page(
            body,
            lease.url,
            outcomes.header_text(response, b"Content-Type"),
            robots_tags=[tag.decode("latin-1") for tag in headers.get(b"X-Robots-Tag", ())],
            link_headers=[value.decode(errors="replace") for value in headers.get(b"Link", ())],
            refresh=(headers.get(b"Refresh") or [b""])[-1].decode(errors="replace"),
            scripts=not fetch.rendered,
            agent=self._politeness.agent,
            max_links=self._max_links,
            anchors=self._anchors,
            obey=self._politeness.obey_robots,
            text=self._anchors,
        )
        if fetch.private:
            _avoid(outcome, fetch.private.avoided(found.links))
        elif fetch.hide_secrets and is_html(outcome.media_type):
            _avoid(outcome, _actions(lease.url, response, found.links))
        if outcome.avoided:
            found.links = [link for link in found.links if link not in outcome.avoided]
        outcome.links, outcome.noindex = found.links, found.noindex
        outcome.canonical = found.canonical
        if self._topic:
            outcome.weights = self._topic.weights(found)
        if found.withheld and lease.depth == 0:
            outcome.reason = NOFOLLOW
        elif found.needs_javascript and self._never_renders:
            outcome.reason = NEEDS_JAVASCRIPT
        if found.over_limit:
            outcome.dropped["max_links"] = found.over_limit
        return found


def _avoid(outcome: Outcome, rules: dict[str, str]) -> None:
    outcome.avoided = (outcome.avoided or {}) | rules


def _actions(url: str, response: Response, links: list[str]) -> dict[str, str]:
    """The links that act, on a site that gets its credentials from a seed or a setting."""
    from crawler.web.avoided_links import read_links  # its patterns take a while to compile

    rules = read_links(response.body, outcomes.header_text(response, b"Content-Type"), url).avoided
    own = (link for link in links if link in rules and split(link)[0] == split(url)[0])
    # Without a cookie there is no session to end.
    has_session = response.request is not None and b"Cookie" in response.request.headers
    return {link: rules[link] for link in own if has_session or rules[link] != SIGN_OUT}
