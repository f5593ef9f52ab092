"""Chromium under scrapy-playwright's handler: started when first needed, and again after it dies."""

import asyncio
import logging
import os
import re
import signal
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

from playwright.async_api import CDPSession, Page
from scrapy import Request
from scrapy.crawler import Crawler

from crawler import scrapy_compat
from crawler.download.pacing import site_delay
from crawler.errors import OpicError
from crawler.render.growing import Growing
from crawler.render.tab import Rendering, Tab
from crawler.run.fetch import AbortedError, FetchError
from crawler.web.outcome import Result

logger = logging.getLogger(__name__)

_START_SECONDS = 60.0
_ANSWER_SECONDS = 10.0
_CLOSE_SECONDS = 4.0
_CONTEXT_USES = 50  # after which its process gives its memory back


@dataclass(eq=False)
class _Context:
    """A browser context with one page. Making one costs as much as rendering, so a site's pages share it."""

    name: str
    site: str
    page: Page | None = None
    session: CDPSession | None = None
    uses: int = 0

    async def clear(self) -> None:
        """So that no page sees what another has left. watch.js clears the session storage."""
        assert self.page
        await self.page.goto("about:blank", wait_until="commit")
        self.session = self.session or await self.page.context.new_cdp_session(self.page)
        await self.session.send("Storage.clearDataForOrigin", {"origin": self.site, "storageTypes": "all"})
        await self.page.context.clear_cookies()


class _Instance:
    """One Playwright driver and its browser."""

    def __init__(self, crawler: Crawler, options: dict[str, Any]) -> None:
        self.handler = handler = scrapy_compat.playwright_handler(crawler)
        config = handler.config
        config.launch_options, config.browser_type_name, config.startup_context_kwargs = (
            options,
            "chromium",
            {},
        )
        config.cdp_url = config.connect_url = None  # a browser that we did not launch could reach the network
        config.target_closed_max_retries = 0  # the frontier counts the retries
        config.navigation_timeout_ms = 0
        config.restart_disconnected_browser = False
        self._idle: list[_Context] = []
        self._names = count()
        self._session: CDPSession | None = None
        self._browser_id: int | None = None
        self._closing: asyncio.Task[None] | None = None

    async def start(self) -> None:
        handler = self.handler
        await scrapy_compat.launch_browser(handler)
        self._session = await handler.browser.new_browser_cdp_session()
        processes = (await self._session.send("SystemInfo.getProcessInfo"))["processInfo"]
        self._browser_id = next(process["id"] for process in processes if process["type"] == "browser")

    async def is_responsive(self) -> bool:
        if self._session and not self._closing and self.handler.browser.is_connected():
            with suppress(Exception):
                async with asyncio.timeout(_ANSWER_SECONDS):
                    await self._session.send("Browser.getVersion")
                return True
        return False

    async def take_context(self, site: str, room: int) -> _Context:
        """At most `room` others stay open, but for those in use."""
        if found := next((one for one in self._idle if one.site == site), None):
            self._idle.remove(found)
            return found
        while len(self._idle) > room:
            await self.close_context(self._idle.pop(0).name)
        return _Context(f"opic-{next(self._names)}", site)

    async def give_back(self, context: _Context, is_sound: bool) -> None:
        context.uses += 1
        if is_sound and context.uses < _CONTEXT_USES:
            with suppress(Exception):
                async with asyncio.timeout(_CLOSE_SECONDS):
                    await context.clear()
                self._idle.append(context)
                return
        await self.close_context(context.name)

    async def close_context(self, name: str) -> None:
        """A browser that cannot close a page is closed itself."""
        try:
            if not self._closing and (wrapper := self.handler.context_wrappers.get(name)):
                async with asyncio.timeout(_ANSWER_SECONDS):
                    await wrapper.context.close()
        except Exception:
            await self.close()

    async def close(self) -> None:
        self._closing = self._closing or asyncio.create_task(self._close())
        await asyncio.shield(self._closing)

    async def _close(self) -> None:
        if self._browser_id and self.handler.browser.is_connected():
            # It holds nothing worth saving, and may hang. Playwright gave it a process group of its own.
            with suppress(OSError):
                if os.getpgid(self._browser_id) == self._browser_id:
                    _kill(self._browser_id)
        with suppress(Exception):
            async with asyncio.timeout(_CLOSE_SECONDS):
                await self.handler.browser_provider.close()  # the driver removes the profile as it ends


class Browser:
    """The run's Chromium, in which every tab is rendered."""

    def __init__(
        self, crawler: Crawler, options: dict[str, Any], pages: int, seconds: float, rounds: int
    ) -> None:
        self._growing = Growing(rounds, seconds, partial(site_delay, crawler))
        self._crawler, self._options, self._seconds = crawler, options, seconds
        self._open_pages = asyncio.Semaphore(pages)
        self._starting = asyncio.Lock()
        self._instance: _Instance | None = None
        self._start_error: OpicError | None = None
        self._free_pages = pages
        self._context = {
            "user_agent": crawler.settings["USER_AGENT"],
            "accept_downloads": False,
            "service_workers": "block",
            "bypass_csp": True,
            "viewport": {"width": 1280, "height": 2000},  # tall, for what loads on coming into view
        }

    async def render(self, tab: Tab) -> Rendering:
        async with self._open_pages:
            instance = await self._running()
            self._free_pages -= 1
            try:
                return await self._render(instance, tab)
            finally:
                self._free_pages += 1

    async def _render(self, instance: _Instance, tab: Tab) -> Rendering:
        context = await instance.take_context(tab.lease.site, self._free_pages)
        try:
            async with asyncio.timeout(self._seconds):
                await instance.handler.download_request(self._request(tab, context))
                rendering = await tab.read()
            await self._growing.grow(tab, rendering)
        except (FetchError, AbortedError) as error:
            failure: Exception | None = error
        except Exception as error:  # a dead driver raises plain Exception
            logger.debug("Could not render %s: %r", tab.url, error)
            timed_out = isinstance(error, TimeoutError) and await instance.is_responsive()
            failure = FetchError(Result.RETRY, "render_timeout" if timed_out else "browser_crash")
        else:
            failure = None
        finally:
            tab.requests.close()
        context.page = tab.page
        await instance.give_back(context, is_sound=not failure and not rendering.unreached)
        if failure:
            raise failure
        return rendering

    async def close(self) -> None:
        if self._instance:
            await self._instance.close()

    def _request(self, tab: Tab, context: _Context) -> Request:
        meta = {
            "verbatim_url": True,
            "playwright": True,
            "playwright_context": context.name,
            "playwright_page": context.page,
            "playwright_context_kwargs": self._context,
            "playwright_page_init_callback": partial(tab.prepare, is_new=not context.page),
            "playwright_page_goto_kwargs": {"wait_until": "commit"},
            "playwright_include_page": True,
        }
        return Request(tab.url, meta=meta)

    async def _running(self) -> _Instance:
        async with self._starting:
            if self._start_error:
                raise self._start_error
            if self._instance and await self._instance.is_responsive():
                return self._instance
            # Chromium's sandbox works neither as root nor in most containers.
            for sandbox in (os.geteuid() != 0, False):
                await self.close()
                self._instance = _Instance(self._crawler, {"chromium_sandbox": sandbox} | self._options)
                try:
                    async with asyncio.timeout(_START_SECONDS):
                        await self._instance.start()
                    return self._instance
                except Exception as error:
                    logger.debug("Chromium did not start", exc_info=True)
                    reason = str(error).partition("\n")[0] or "it did not answer"
                    if sandbox:
                        logger.warning("Chromium did not start with its sandbox; trying without")
            await self.close()
            self._start_error = OpicError(
                f"Chromium at {self._options['executable_path']} did not start: {reason}"
            )
            raise self._start_error


def _kill(browser_id: int) -> None:
    """Kill Chromium, and remove the folder of its socket, which only a link in its profile names."""
    folder = None
    with suppress(OSError):
        if profile := re.search(
            rb"--user-data-dir=([^\0 ]+)", Path(f"/proc/{browser_id}/cmdline").read_bytes()
        ):
            folder = Path(os.fsdecode(profile[1]), "SingletonSocket").readlink().parent
    os.killpg(browser_id, signal.SIGKILL)
    if folder:
        for name in ("SingletonSocket", "SingletonCookie"):
            (folder / name).unlink()
        folder.rmdir()
