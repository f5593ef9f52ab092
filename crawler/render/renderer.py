"""Replaces a response's body with the document that its scripts produce."""

from html import escape
from typing import TYPE_CHECKING

from scrapy.crawler import Crawler
from scrapy.http import HtmlResponse, Response

from crawler.errors import UsageError
from crawler.render import chromium
from crawler.render.predictor import RenderPredictor
from crawler.render.render_stats import addition
from crawler.render.script_features import looks_empty, read_features
from crawler.render.subresources import ParentPage, SubresourceLoader
from crawler.run.fetch import Fetch, FetchError
from crawler.run.outcomes import header_text
from crawler.run.session import Session
from crawler.web.decoding import decode
from crawler.web.links import ParsedPage, media_type, parse_page
from crawler.web.outcome import Result
from crawler.web.routes import BLANK_END, document_of, is_route

if TYPE_CHECKING:
    from crawler.render.browser import Browser
    from crawler.render.tab import Rendering

_OPEN_PAGES = 4
_GRACE_SECONDS = 15.0  # beyond the wait, for the browser's own work
_STALE_HEADERS = (b"content-type", b"content-length", b"content-encoding", b"transfer-encoding")


class Renderer:
    """Renders responses in the browser, and tells the predictor what each rendering added."""

    def __init__(self, crawler: Crawler) -> None:
        settings = crawler.settings
        self._crawler = crawler
        self._options = chromium.launch_options(settings)
        pages = str(settings.get("PLAYWRIGHT_MAX_PAGES_PER_CONTEXT") or _OPEN_PAGES)
        if not pages.isdecimal():
            raise UsageError(f"PLAYWRIGHT_MAX_PAGES_PER_CONTEXT: {pages!r} is not a number of pages")
        self._pages = int(pages) or _OPEN_PAGES
        timeout = settings.getfloat("DOWNLOAD_TIMEOUT")
        options = Session.of(crawler).options
        self._wait, self._rounds = min(options.render_wait, timeout / 2), options.render_rounds
        self._seconds = min(self._wait + _GRACE_SECONDS, timeout)
        self._loader = SubresourceLoader(crawler)
        self._predictor = RenderPredictor(Session.of(crawler), self._loader)
        self._browser: Browser | None = None

    async def render(self, parent: ParentPage, response: Response, forced: bool) -> Response:
        """Render the response. Unless `forced`, it comes back unchanged if no gain is predicted."""
        lease, content_type = parent.fetch.lease, header_text(response, b"Content-Type")
        features = read_features(decode(response.body, content_type), lease.url)
        if not features and not forced:
            return response
        original = parse_page(response.body, lease.url, content_type, obey=False)
        empty = features is not None and looks_empty(original, features.has_slots)
        # A guess must not cost a copy what it has gained before.
        if forced or lease.was_rendered or is_route(lease.url):
            rendering, added = await self._run(parent, response, original, empty)
        else:
            assert features
            if not (group := await self._predictor.group_of(parent, features, original, response.body)):
                return response
            async with self._predictor.deciding(lease.site, group) as wanted:
                if not wanted:
                    return response
                rendering, added = await self._run(parent, response, original, empty)
                await self._predictor.record(lease.site, group, added, rendering.asked_for_data)
        parent.fetch.unreached = rendering.unreached
        if not (forced or added or empty):
            return response  # as sent, it can be revisited with a conditional request
        target = rendering.navigated_to
        if target and _is_only_a_redirect(_parse(rendering.html, lease.url), target):
            return Response(response.url, status=302, headers={"Location": target})
        if empty and not added:
            # Blank routes of one application must not be stored as duplicates of each other.
            rendering.html += f"<!-- {escape(lease.url).replace('--', '-%2D')}{BLANK_END}"
        return _as_response(parent.fetch, response, rendering.html)

    async def close(self) -> None:
        if self._browser:
            await self._browser.close()

    async def _run(
        self, parent: ParentPage, response: Response, original: ParsedPage, empty: bool
    ) -> "tuple[Rendering, int]":
        # Playwright takes a while to import, and a crawl may never need it.
        from crawler.render.browser import Browser
        from crawler.render.tab import Tab

        self._browser = self._browser or Browser(
            self._crawler, self._options, self._pages, self._seconds, self._rounds
        )
        private = parent.fetch.private
        # Masked scripts would ask the site for other things than they do in a user's browser.
        source = response.replace(body=private.body) if private else response
        rendering = await self._browser.render(Tab(self._loader, parent, source, self._wait))
        self._crawler.stats.inc_value("opic/renderings")
        url = parent.fetch.lease.url
        if rendering.navigated_to and len(_parse(rendering.html, url).text) < len(original.text):
            # Navigating away stops the parser, so the rendered document is incomplete.
            rendering.html = decode(source.body, header_text(response, b"Content-Type"))
        if target := rendering.navigated_to or rendering.history_url:
            start, end, rest = rendering.html.rpartition("</body>")
            link = f'<a href="{escape(target)}"></a>'
            rendering.html = start + link + end + rest if end else rest + link
        if private:
            await private.read_rendered(rendering.html, parent.fetch.loaded or ())
            rendering.html = private.mask(rendering.html)
            rendering.navigated_to = rendering.navigated_to and private.mask(rendering.navigated_to)
            parent.fetch.loaded = dict.fromkeys(map(private.mask, parent.fetch.loaded or ()))
        rendered = _parse(rendering.html, url)
        added = addition(original, rendered)
        stayed_empty = empty and not rendering.navigated_to
        if rendering.retry_reason and stayed_empty and _is_blank(rendered, original, added):
            raise FetchError(Result.RETRY, rendering.retry_reason)
        return rendering, added


def _parse(html: str, url: str) -> ParsedPage:
    return parse_page(html.encode(errors="replace"), url, "text/html; charset=utf-8", obey=False)


def _is_only_a_redirect(page: ParsedPage, target: str) -> bool:
    return looks_empty(page, has_slots=True) and set(page.links) <= {target, document_of(target)}


def _is_blank(rendered: ParsedPage, original: ParsedPage, added: int) -> bool:
    """Whether rendering added nothing, or only a few words such as a spinner or an error."""
    if set(rendered.links) - set(original.links):
        return False
    return not added or len(rendered.text) - len(original.text) < 30


def _as_response(fetch: Fetch, response: Response, html: str) -> Response:
    body = html.encode(errors="replace")
    if len(body) > fetch.max_size:
        raise FetchError(Result.FAILED, "too_large")
    media = media_type(header_text(response, b"Content-Type"), response.body)
    fresh = {b"Content-Type": f"{media}; charset=utf-8".encode(), b"Content-Length": b"%d" % len(body)}
    headers = response.headers.copy()
    for name in _STALE_HEADERS:
        headers.pop(name, None)
    headers.update(fresh)
    lines = fetch.head.split(b"\r\n")
    kept = [line for line in lines if line and line.partition(b":")[0].lower() not in _STALE_HEADERS]
    fetch.head = b"\r\n".join([*kept, *map(b": ".join, fresh.items()), b""])
    fetch.rendered = True
    return response.replace(cls=HtmlResponse, headers=headers, body=body, encoding="utf-8")
