"""`OnRequestSession`: a run that fetches only what the calling process asks for, until it is stopped."""

import asyncio
from collections.abc import Callable
from typing import Any

from scrapy.crawler import Crawler

from crawler.config.options import Options
from crawler.errors import UsageError
from crawler.frontier.config import stored_rules
from crawler.frontier.on_request import Ask, OnRequestFrontier
from crawler.run.fetch import Fetch
from crawler.run.session import Session
from crawler.store import buffers, changes
from crawler.swarm.marker import WORKER
from crawler.web.outcome import Outcome

SETTING = "FETCH_ON_REQUEST"  # "trusted" if the URLs are the user's own, else "untrusted"
_TICK_SECONDS = 0.5


class OnRequestSession(Session):
    """An answer goes to `send` once what it tells of is committed.

    Unless the URLs are trusted, no seed of the store opens a private address to them.
    """

    frontier: OnRequestFrontier
    is_reported = False
    _BUFFERS = buffers.SMALL

    def __init__(self, crawler: Crawler, options: Options) -> None:
        self.send: Callable[[int, dict[str, Any]], None] = lambda *_: None
        self._is_trusted = crawler.settings[SETTING] == "trusted"
        self._staged: list[tuple[int, dict[str, Any]]] = []
        options.restrict_to_requests(keeps_seeds=self._is_trusted)
        super().__init__(crawler, options)
        self.network.guard.trusts_seeds = self._is_trusted
        self.store.before_commit.append(self._stage_answers)

    @property
    def waits_for_others(self) -> bool:
        return True

    def start(self) -> None:
        super().start()
        self._ticking = asyncio.ensure_future(self._tick())

    async def ask(self, ask: Ask) -> None:
        while not self.seeding.done:
            await asyncio.sleep(0.005)
        await self.ready()
        self.write(self.frontier.ask, ask)
        self._hurry_answers()

    async def cancel(self, number: int) -> None:
        await self.ready()
        self.attempt(self.frontier.cancel, number)

    def end_now(self, fetch: Fetch, outcome: Outcome | None) -> Any:
        page = super().end_now(fetch, outcome)
        self._hurry_answers()
        return page

    async def finish(self, reason: str, before_closing: Callable[[], None]) -> None:
        await super().finish(reason, lambda: None)  # a summary reads the whole store

    def _note_first_page(self) -> None:
        self.write(changes.keep_last, self.store.catalog)

    def _open_frontier(self) -> None:
        if self.store.catalog.get(WORKER):
            raise UsageError(
                f"{self.store.directory} is the store of a swarm's worker: `opic merge` it first"
            )
        self.config = self.options.frontier_config(stored_rules(self.store.catalog))
        self.frontier = OnRequestFrontier(self.store, self.config, self._is_trusted)

    async def _tick(self) -> None:
        while self.stats.finish_reason is None and not self.error:
            await self.ready()
            self.attempt(self.frontier.answer_held)
            self._hurry_answers()
            await asyncio.sleep(_TICK_SECONDS)

    def _hurry_answers(self) -> None:
        if self.frontier.answers and not self.error:
            self.committer.changed(at_once=True)

    def _stage_answers(self) -> None:
        self._staged += self.frontier.answers
        self.frontier.answers = []

    def _committed(self) -> None:
        super()._committed()
        staged, self._staged = self._staged, []
        for number, answer in staged:
            self.send(number, answer)
