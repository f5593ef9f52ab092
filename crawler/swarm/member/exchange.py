"""`Exchange`: one round of a member's talk with Redis. It blocks, and never touches the store."""

import json
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from crawler.errors import OpicError
from crawler.store.tally import History
from crawler.store.totals import Totals
from crawler.swarm.entries import Batch
from crawler.swarm.redis import heartbeat, logs, registry
from crawler.swarm.redis.client import HISTORY, SwarmClient
from crawler.swarm.redis.connection import FullError, LockedError
from crawler.swarm.redis.heartbeat import Answer, Beat
from crawler.swarm.redis.shared_steering import SharedSteering
from crawler.swarm.slots import SHARED
from crawler.web.seeds import Seed

_REPORT_SECONDS = 1.0
_FEW_ENTRIES = 16  # of each slot in a round, so that taking over long logs needs little memory
_SLOTS_CATCHING_UP = 4


@dataclass
class Request:
    beat: Beat
    batches: list[Batch]
    cursors: dict[int, str]  # of every slot
    behind: set[int]  # the slots whose log may have more than has been read
    report: dict[str, Any]  # of the member, for `opic status`
    finished_batches: list[str]  # of added seeds, which are safe once `batches` are sent


@dataclass
class Result:
    answer: Answer
    asked_at: float
    answered_at: float
    entries: dict[int, list[logs.Logged]] = field(default_factory=dict)  # of the slots that were read
    sites: list[tuple[str, bytes, bytes | None]] = field(default_factory=list)  # of the slots that are new
    unfinished: set[int] = field(default_factory=set)  # those of them that have more
    obstacle: OpicError | None = None  # why the batches could not be sent


class Exchange:
    """Sends a member's batches and heartbeat, and reads the logs of its slots."""

    def __init__(self, client: SwarmClient, sender: str, started: float) -> None:
        self.totals = Totals()
        self.added: dict[str, list[Seed]] = {}
        self._client, self._sender, self._started = client, sender, started
        self._steering = SharedSteering(client)
        self._read_through = -1
        self._read_at = self._reported_at = 0.0
        self._has_news = False
        self._known_slots: set[int] = set()

    def run(self, request: Request) -> Result:
        """The beat follows the batches, so that nobody is told of news before it can be read."""
        client, beat, obstacle = self._client, request.beat, None
        try:
            self._send(request.batches, beat.process)
        except (FullError, LockedError) as error:
            obstacle, beat.idle = error, None
        for name in [] if obstacle else request.finished_batches:
            self._steering.remove(name)
        beat.has_news, asked_at = self._has_news, time.time()
        result = Result(heartbeat.send(client, beat), asked_at, time.time(), obstacle=obstacle)
        self._has_news = False
        if not beat.is_leaving:
            self._read(request, result)
        if beat.is_leaving or beat.is_first or time.monotonic() - self._reported_at > _REPORT_SECONDS:
            self._report(beat, request.report, is_first=beat.name < min(result.answer.others, default="~"))
        return result

    def forget_reads(self) -> None:
        """Call after a round has failed, whose answer may have been lost."""
        self._read_through, self._known_slots = -1, set()

    def _send(self, batches: Sequence[Batch], process: str) -> None:
        for batch in batches:
            self._has_news |= batch.has_news
            logs.send(self._client, self._sender, process, batch)
            batch.sent_at = time.monotonic()

    def _read(self, request: Request, result: Result) -> None:
        client, answer = self._client, result.answer
        new = answer.gained | answer.owned - self._known_slots
        for slot in new:
            details = dict(client.scan("site_details", slot))
            result.sites += [
                (name.decode(), row, details.get(name)) for name, row in client.scan("site_rows", slot)
            ]
        # A member's own entries are no news, but must be read before a snapshot can trim them.
        is_due = answer.activity != self._read_through or time.monotonic() - self._read_at > _REPORT_SECONDS
        counts = dict.fromkeys([SHARED, *answer.owned] if is_due else new, _FEW_ENTRIES)
        behind = sorted(request.behind & {SHARED, *answer.owned})
        counts |= dict.fromkeys(behind[:_SLOTS_CATCHING_UP], logs.ENTRIES_AT_ONCE)
        result.entries = logs.read(client, {at: (request.cursors[at], counts[at]) for at in sorted(counts)})
        result.unfinished = {at for at, found in result.entries.items() if len(found) == counts[at]}
        self.added = {name: self.added.get(name) or self._steering.seeds(name) for name in answer.added}
        self._known_slots = answer.owned
        if is_due:
            self._read_through, self._read_at = answer.activity, time.monotonic()

    def _report(self, beat: Beat, report: dict[str, Any], is_first: bool) -> None:
        """The first member by name also keeps the history of the run."""
        client = self._client
        registry.report(client, beat.name, beat.run, report)
        reports = registry.read_reports(client)
        self.totals, self._reported_at = logs.totals(client, reports), time.monotonic()
        if is_first:
            saved = client.document(HISTORY)
            history = History(**saved["history"]) if saved and saved["run"] == beat.run else History()
            pages, size = (
                sum(one[key] for one in reports.values() if one["run"] == beat.run)
                for key in ("pages", "bytes")
            )
            if history.add(client.now() - self._started, pages, size, self.totals.count("queued")):
                client.small("SET", HISTORY, json.dumps({"run": beat.run, "history": vars(history)}))
