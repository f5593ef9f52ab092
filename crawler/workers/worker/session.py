"""A worker's session, which passes to the owner whatever another session would write."""

import asyncio
import logging
from collections.abc import Sequence
from typing import Any, ClassVar, Self

from scrapy.crawler import Crawler

from crawler.errors import OpicError, UsageError
from crawler.frontier.learning.scoring import is_text
from crawler.frontier.steering import Steering
from crawler.run import preparing
from crawler.run.fetch import Fetch
from crawler.run.session import Session
from crawler.store.compression import NO_DICTIONARY, Compressor
from crawler.web.headers import header_value
from crawler.web.outcome import Outcome, Result
from crawler.web.sitemaps import SitemapEntry
from crawler.workers import messages
from crawler.workers.wire import Channel

logger = logging.getLogger(__name__)


class WorkerSession(Session):
    """A session with the network, the options and the fetches in flight, but no store and no frontier."""

    given: ClassVar[tuple[messages.Setup, Channel]]

    def __init__(self, crawler: Crawler, setup: messages.Setup, channel: Channel) -> None:
        self.setup = setup
        self.channel = channel
        self.assignments: dict[Fetch, messages.Assignment] = {}
        self._compressor = Compressor(NO_DICTIONARY, b"")
        self._notes: dict[str, asyncio.Future[Any]] = {}
        self._draining: set[asyncio.Task[None]] = set()
        super().__init__(crawler, setup.options)

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        return cls(crawler, *cls.given)

    def follow(self, message: messages.Message) -> None:
        """Take up a change of the owner's state."""
        match message:
            case messages.Steer(steering):
                self.steering, self.config.politeness.steered_delays = steering, steering.delays
            case messages.Dictionary(number, words):
                self._compressor = Compressor(number, words)
            case messages.Logins(by_site):
                self.seeding.logins.update(by_site)
            case messages.SeedAddresses(addresses):
                self.network.guard.seed_addresses.update(addresses)
            case messages.LookAhead(host):
                self.network.dns.look_ahead(host)
            case messages.Note(key, value):
                self._notes.pop(key).set_result(value)

    async def ready(self) -> None:
        pass

    def begin(self, fetch: Fetch) -> None:
        self.fetches.add(fetch)

    async def prepare(self, fetch: Fetch, outcome: Outcome) -> None:
        """A worker also compares a page with its copy, and leaves out a body that nothing would read."""
        if outcome.result is not Result.FETCHED or not (assignment := self.assignments.get(fetch)):
            return
        url, body, copy = fetch.lease.url, outcome.body, assignment.copy
        if copy and copy.body == body:
            return
        try:
            await preparing.prepare(url, outcome, self._compressor, assignment.sample_bytes)
            if copy:
                content_type = header_value(outcome.head, "content-type")
                found = self.setup.change_rule.compare(url, copy.body, copy.content_type, body, content_type)
                outcome.differences = {copy.digest: found}
        except Exception as error:
            self.fail(error)
        if not assignment.wants_body and is_text(outcome) and outcome.canonical in ("", url):
            outcome.body = b""

    def end_now(self, fetch: Fetch, outcome: Outcome | None) -> None:
        self.report(fetch, outcome)

    def report(
        self,
        fetch: Fetch,
        outcome: Outcome | None,
        is_response: bool = False,
        parts: messages.ResponseParts | None = None,
    ) -> None:
        if not (assignment := self.assignments.pop(fetch, None)):
            return
        self.fetches.remove(fetch)
        if addresses := self.network.new_seed_addresses:
            self.channel.send(messages.SeedAddresses(addresses))
            addresses.clear()
        try:
            report = messages.Report(assignment.number, outcome, is_response, parts)
            # The other half of its leases keep this worker busy until the owner answers.
            self.channel.send_with_others(report, len(self.fetches))
        except Exception as error:  # or the owner would wait for ever
            self.fail(error)
        if fetch.memory:  # a large body counts until the owner has taken it
            self._draining.add(draining := asyncio.create_task(self.channel.drain()))
            draining.add_done_callback(self._draining.remove)
            draining.add_done_callback(lambda _: self.network.free_memory(fetch))

    async def add_listed(self, fetch: Fetch, entries: Sequence[SitemapEntry]) -> None:
        self.channel.send(messages.Listed(self.assignments[fetch].number, list(entries)))
        await self.channel.drain()

    async def read_note(self, key: str) -> Any:
        if key not in self._notes:
            self._notes[key] = asyncio.get_running_loop().create_future()
            self.channel.send(messages.NoteWanted(key))
        return await asyncio.shield(self._notes[key])

    async def write_note(self, key: str, value: object) -> None:
        self.channel.send(messages.Note(key, value))

    def fail(self, error: Exception) -> None:
        if self.error:
            return
        if not isinstance(error, OpicError):
            logger.error("Internal error", exc_info=error)
            error = OpicError(f"internal error in a worker ({error!r})")
        self.error = error
        self.channel.send(messages.Failed(str(error), isinstance(error, UsageError)))

    def _open_store(self) -> None:
        self.config, self.steering = self.options.frontier_config(self.setup.rules), Steering()
