"""Parsing a response into an outcome with its links, directives and link weights."""

import logging
from collections import Counter
from collections.abc import Sequence
from zlib import crc32

from scrapy import signals
from scrapy.crawler import Crawler
from scrapy.http import Response

from crawler.frontier.leases import Lease
from crawler.frontier.topic import Topic
from crawler.run import outcomes
from crawler.run.fetch import Fetch
from crawler.run.preparing import next_step
from crawler.run.session import Session
from crawler.spiders.document_links import DocumentLinks
from crawler.web.documents import PDF
from crawler.web.growing_lists import seems_to_grow
from crawler.web.links import ParsedPage, is_html, media_type, parse_page
from crawler.web.outcome import GROWING_LIST, NEEDS_JAVASCRIPT, NOFOLLOW, NOT_GET, SIGN_OUT, Outcome, Result
from crawler.web.prose import is_markup, raw_title
from crawler.web.routes import route_in
from crawler.web.scope import type_filter
from crawler.web.sitemaps import is_sitemap
from crawler.web.text import printable
from crawler.web.urls import canonical, split
from crawler.web.walls import sign_of

logger = logging.getLogger(__name__)

_FIRST_EXAMINED, _THEN_ONE_IN = 20, 100  # pages of a site, for a growing list
_MOST_SITES = 20_000


class PageParser:
    """Reads a response under the run's rules. It needs no store, so a worker has one too."""

    def __init__(self, crawler: Crawler, anchors: bool = False) -> None:
        session = Session.of(crawler)
        self._politeness = session.config.politeness
        self._retry_codes = {int(code) for code in session.settings.getlist("RETRY_HTTP_CODES")}
        self._max_links = session.options.max_links
        self._keeps = type_filter(session.config.rules.types)
        self._topic = Topic(words) if (words := session.config.rules.topic) else None
        self._detects_walls = session.options.detect_walls
        self._never_renders = session.config.rules.render == "never"
        self._wants_assets = session.config.rules.assets
        self._anchors = anchors or self._topic is not None
        self._examined: Counter[str] = Counter()
        self._documents = DocumentLinks()
        crawler.signals.connect(self._documents.close, signals.spider_closed)

    async def read(self, fetch: Fetch, response: Response) -> tuple[Outcome, ParsedPage | None]:
        """The outcome, and the parsed page if there is a body."""
        await next_step()
        outcome, found = outcomes.of_response(fetch, response, self._retry_codes), None
        if outcome.location and fetch.lease.is_page and not self._never_renders:
            # As in a browser, a redirect without a fragment of its own keeps the route.
            named = outcomes.header_text(response, b"Location")
            outcome.location += route_in(named if "#" in named else fetch.lease.url)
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
            listed = await self._references(fetch, outcome) if outcome.media_type == PDF else ()
            try:
                found = self._parse(fetch, response, outcome, listed)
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
        if outcome.reason in (NOFOLLOW, NEEDS_JAVASCRIPT, GROWING_LIST):
            outcome.reason = ""  # the spider knows the way on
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

    async def _references(self, fetch: Fetch, outcome: Outcome) -> Sequence[str]:
        if (found := await self._documents.of_pdf(fetch.lease.url, outcome.body)) is None:
            outcome.dropped["unread_pdf"] = 1
        return found or ()

    def _may_show_list(self, lease: Lease, outcome: Outcome) -> bool:
        """A site's first pages are examined, as lists lie near its start, and a sample of the others."""
        if not self._never_renders or outcome.rendered or not is_markup(outcome.media_type):
            return False
        if len(self._examined) > _MOST_SITES:
            self._examined.clear()
        self._examined[lease.site] += 1
        count = self._examined[lease.site]
        return (count <= _FIRST_EXAMINED or not count % _THEN_ONE_IN) and seems_to_grow(outcome.body)

    def _parse(self, fetch: Fetch, response: Response, outcome: Outcome, listed: Sequence[str]) -> ParsedPage:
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
            buttons=not fetch.private and not fetch.hide_secrets,
            listed=listed,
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
        if fetch.unreached:
            outcome.reason = fetch.unreached
        elif found.withheld and lease.depth == 0:
            outcome.reason = NOFOLLOW
        elif found.needs_javascript and self._never_renders:
            outcome.reason = NEEDS_JAVASCRIPT
        elif self._may_show_list(lease, outcome):
            outcome.reason = GROWING_LIST
        if found.may_act:
            outcome.dropped["acting_button"] = found.may_act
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
