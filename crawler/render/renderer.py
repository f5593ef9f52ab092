"""From a page as it was sent to the page as its scripts leave it."""

from html import escape
from typing import TYPE_CHECKING

from scrapy.crawler import Crawler
from scrapy.http import HtmlResponse, Response

from crawler.errors import UsageError
from crawler.render import chromium
from crawler.render.predictor import Chooser
from crawler.render.relay import Origin, Relay
from crawler.render.render_stats import addition
from crawler.render.script_features import looks_empty, read_clues
from crawler.run.fetch import Fetch, FetchError
from crawler.run.outcomes import header_text
from crawler.run.session import Session
from crawler.web.decoding import decode
from crawler.web.links import ParsedPage, media_type, parse_page
from crawler.web.outcome import Result

if TYPE_CHECKING:
    from crawler.render.browser import Browser
    from crawler.render.tab import Rendering

_OPEN_PAGES = 4
_GRACE_SECONDS = 15.0  # beyond the wait, for the browser's own work
_STALE_HEADERS = (b"content-type", b"content-length", b"content-encoding", b"transfer-encoding")


class Renderer:
    def __init__(self, crawler: Crawler) -> None:
        settings = crawler.settings
        self._crawler = crawler
        self._options = chromium.launch_options(settings)
        pages = str(settings.get("PLAYWRIGHT_MAX_PAGES_PER_CONTEXT") or _OPEN_PAGES)
        if not pages.isdecimal():
            raise UsageError(f"PLAYWRIGHT_MAX_PAGES_PER_CONTEXT: {pages!r} is not a number of pages")
        self._pages = int(pages) or _OPEN_PAGES
        timeout = settings.getfloat("DOWNLOAD_TIMEOUT")
        self._wait = min(settings.getfloat("OPIC_RENDER_WAIT", 10), timeout / 2)
        self._seconds = min(self._wait + _GRACE_SECONDS, timeout)
        self._relay = Relay(crawler)
        self._chooser = Chooser(Session.of(crawler), self._relay)
        self._browser: Browser | None = None

    async def render(self, origin: Origin, response: Response, forced: bool) -> Response:
        """Unless `forced`, the response may come back as it is."""
        lease, content_type = origin.fetch.lease, header_text(response, b"Content-Type")
        clues = read_clues(decode(response.body, content_type), lease.url)
        if not clues and not forced:
            return response
        plain = parse_page(response.body, lease.url, content_type, obey=False)
        empty = clues is not None and looks_empty(plain, clues.has_slots)
        if forced:
            rendering, added = await self._run(origin, response, plain, empty)
        else:
            assert clues
            if not (kind := await self._chooser.kind_of(origin, clues, plain)):
                return response
            async with self._chooser.deciding(lease.site, kind) as wanted:
                if not wanted:
                    return response
                rendering, added = await self._run(origin, response, plain, empty)
                await self._chooser.learn(lease.site, kind, added, rendering.asked_for_data)
            if not added and not empty:
                return response  # as sent, it can be revisited with a conditional request
        if rendering.went_to and _only_leads_on(_outline(rendering.html, lease.url), rendering.went_to):
            return Response(response.url, status=302, headers={"Location": rendering.went_to})
        if empty and not added:
            # Routes whose content never came must not be taken for copies of one another.
            rendering.html += f"<!-- {escape(lease.url).replace('--', '-%2D')} -->"
        return _as_response(origin.fetch, response, rendering.html)

    async def close(self) -> None:
        if self._browser:
            await self._browser.close()

    async def _run(
        self, origin: Origin, response: Response, plain: ParsedPage, empty: bool
    ) -> "tuple[Rendering, int]":
        # Playwright takes a while to import, and a crawl may never need it.
        from crawler.render.browser import Browser
        from crawler.render.tab import Tab

        self._browser = self._browser or Browser(self._crawler, self._options, self._pages, self._seconds)
        rendering = await self._browser.render(Tab(self._relay, origin, response, self._wait))
        self._crawler.stats.inc_value("opic/renderings")
        url = origin.fetch.lease.url
        if rendering.went_to and len(_outline(rendering.html, url).text) < len(plain.text):
            # Leaving stops the parser, so the document lacks its end.
            rendering.html = decode(response.body, header_text(response, b"Content-Type"))
        if target := rendering.went_to or rendering.became:
            start, end, rest = rendering.html.rpartition("</body>")
            link = f'<a href="{escape(target)}"></a>'
            rendering.html = start + link + end + rest if end else rest + link
        rendered = _outline(rendering.html, url)
        added = addition(plain, rendered)
        if rendering.lacking and empty and not rendering.went_to and _is_blank(rendered, plain, added):
            raise FetchError(Result.RETRY, rendering.lacking)
        return rendering, added


def _outline(html: str, url: str) -> ParsedPage:
    return parse_page(html.encode(errors="replace"), url, "text/html; charset=utf-8", obey=False)


def _only_leads_on(page: ParsedPage, target: str) -> bool:
    return looks_empty(page, has_slots=True) and set(page.links) <= {target}


def _is_blank(rendered: ParsedPage, plain: ParsedPage, added: int) -> bool:
    """Nothing came, or no more than a spinner's or an error's few words."""
    if set(rendered.links) - set(plain.links):
        return False
    return not added or len(rendered.text) - len(plain.text) < 30


def _as_response(fetch: Fetch, response: Response, html: str) -> Response:
    body = html.encode(errors="replace")
    if len(body) > fetch.max_size:
        raise FetchError(Result.FAILED, "too_large")
    kind = media_type(header_text(response, b"Content-Type"), response.body)
    fresh = {b"Content-Type": f"{kind}; charset=utf-8".encode(), b"Content-Length": b"%d" % len(body)}
    headers = response.headers.copy()
    for name in _STALE_HEADERS:
        headers.pop(name, None)
    headers.update(fresh)
    lines = fetch.head.split(b"\r\n")
    kept = [line for line in lines if line and line.partition(b":")[0].lower() not in _STALE_HEADERS]
    fetch.head = b"\r\n".join([*kept, *map(b": ".join, fresh.items()), b""])
    fetch.rendered = True
    return response.replace(cls=HtmlResponse, headers=headers, body=body, encoding="utf-8")
