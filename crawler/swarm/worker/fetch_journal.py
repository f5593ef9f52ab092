"""A worker's journal of fetch reports, from which a merge replays its fetches in another store."""

import json
import zlib
from base64 import b64decode
from collections.abc import Iterator
from typing import Any

import mmh3

from crawler.store.catalog import Catalog
from crawler.store.files import checked, checksummed
from crawler.web.outcome import Outcome, PackedBody, Result

Report = dict[str, Any]


_OUTCOME_FIELDS = (
    *("reason", "status", "media_type", "address", "latency", "seconds", "retry_after", "location"),
    *("has_cookies", "links", "weights", "items", "noindex", "rendered", "dropped", "is_sitemap"),
    *("canonical", "assets"),
)


def pack_outcome(outcome: Outcome) -> dict[str, Any]:
    return {name: value for name in _OUTCOME_FIELDS if (value := getattr(outcome, name))}


def unpack_outcome(report: Report, head: bytes, body: bytes, packed: PackedBody | None) -> Outcome:
    fields = {name: value for name, value in report["outcome"].items() if name in _OUTCOME_FIELDS}
    event = b64decode(report.get("event", ""))
    return Outcome(Result[report["result"]], head=head, body=body, packed=packed, event=event, **fields)


class FetchJournal:
    """Numbered reports. Each replaces the last one with its subject, so revisits do not grow the journal."""

    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._last: int = catalog.value("SELECT max(number) FROM reports") or 0

    def __len__(self) -> int:
        count: int = self._catalog.value("SELECT count(*) FROM reports")
        return count

    def add(self, subject: str, report: Report, again: bool = True) -> None:
        """Without `again`, an earlier report on the subject stays in its place."""
        self._last += 1
        data = checksummed(zlib.compress(json.dumps(report, separators=(",", ":")).encode(), 1))
        query = f"INSERT OR {'REPLACE' if again else 'IGNORE'} INTO reports VALUES (?, ?, ?)"
        self._catalog.execute(query, (self._last, mmh3.hash_bytes(subject), data))

    def after(self, number: int) -> Iterator[Report]:
        """The reports after a number, up to the last that existed when the journal was opened."""
        for at, blob in self._catalog.walk("reports", "report", number):
            if at > self._last:
                return
            yield json.loads(zlib.decompress(checked(blob, f"report {at}"))) | {"number": at}
