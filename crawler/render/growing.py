"""Scrolls a loaded page and presses its "load more" controls, for as long as it shows something new."""

import asyncio
import logging
import time
from collections.abc import Callable

from crawler.frontier.leases import Lease
from crawler.render import scripts
from crawler.render.tab import Rendering, Tab
from crawler.run.fetch import AbortedError
from crawler.web.outcome import LIST_LIMIT, LIST_REFUSED

logger = logging.getLogger(__name__)

_BARREN_ROUNDS = 30  # in a row: each control and scroller gets one, and a few may be long
_PACED_REQUESTS = 4  # in a round, for whose delays it waits
_REMEMBERED_REQUESTS = 50_000


class Growing:
    """A round is one press, or scrolling until the page asks for something."""

    def __init__(self, rounds: int, seconds: float, delay: Callable[[Lease], float]) -> None:
        self._rounds, self._seconds, self._delay = rounds, seconds, delay
        # The requests of feeds that reached the limit, with their pages. A site may show one on each page.
        self._endless: dict[int, str] = {}

    async def grow(self, tab: Tab, rendering: Rendering) -> None:
        """Whatever goes wrong here, the rendering keeps what the page has shown so far."""
        if not self._rounds or not tab.can_grow:
            return
        try:
            await self._grow(tab, rendering)
        except AbortedError:
            raise
        except Exception as error:  # a dead driver raises plain Exception
            logger.debug("Stopped scrolling %s: %r", tab.url, error)
            rendering.unreached = LIST_LIMIT

    async def _grow(self, tab: Tab, rendering: Rendering) -> None:
        requests, waits = tab.requests, _PACED_REQUESTS * self._delay(tab.lease)
        async with asyncio.timeout(self._seconds):
            action = await tab.run(scripts.FIRST_PLAN)
        gains, barren, sent = 0, 0, list[int]()
        while action and barren < _BARREN_ROUNDS:
            count = requests.count
            requests.begin_round(action, has_gained=bool(gains) and not barren)
            async with asyncio.timeout(self._seconds + waits):
                is_changed = await tab.run(scripts.ACT)
                if is_changed or requests.count > count:
                    await tab.wait_until_stable(tab.wait + waits, quiet_steps=1)
                was_press = action != "scroll"
                html, action = await tab.run(scripts.LOOK, was_press or requests.count > count)
            if requests.is_stopping and time.time() < tab.lease.good_until:
                raise AbortedError
            rendering.html = html or rendering.html
            rendering.asked_for_data = requests.asked_for_data
            gains, barren = (gains + 1, 0) if html else (gains, barren + 1)
            sent += requests.sent if html else ()
            readers = {self._endless.get(key, tab.url) for key in requests.sent}
            is_repeat = html and readers and tab.url not in readers
            if html is None or requests.is_stopping or is_repeat or gains >= self._rounds:
                rendering.unreached = LIST_LIMIT
                self._note_endless(tab.url, sent if gains >= self._rounds else [])
                return
            if html:
                rendering.unreached = ""
            elif (requests.loading or requests.retry_reason) and (
                gains or was_press or requests.asked_own_site
            ):
                rendering.unreached = LIST_LIMIT
            elif requests.has_refused:
                rendering.unreached = LIST_REFUSED

    def _note_endless(self, url: str, requests: list[int]) -> None:
        if len(self._endless) > _REMEMBERED_REQUESTS:
            self._endless.clear()
        self._endless |= dict.fromkeys(requests, url)
