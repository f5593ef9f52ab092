"""Reading a store from Python."""

import logging
import os
from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass, field, fields
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Self
from weakref import WeakSet

from crawler.analysis.value import values_of
from crawler.export.query import Match, PageQuery, matches
from crawler.export.rows import analysis_row, page_row
from crawler.export.selection import Selection
from crawler.formatting import plural
from crawler.service import history
from crawler.service.search import Hit, search
from crawler.store.reading import page_at
from crawler.store.records import Page as StoredPage
from crawler.store.store import Store, storage_errors
from crawler.store.versions import Copy
from crawler.web.routes import page_url

if TYPE_CHECKING:
    from crawler.export.records import RecordQuery

logger = logging.getLogger(__name__)


class Heading(NamedTuple):
    level: int
    text: str
    anchor: str


@dataclass(frozen=True, kw_only=True)
class Page:
    """The attributes mean what the export's fields do. Those from `title` on need `text=True`."""

    url: str
    state: str
    status: int | None
    content_type: str | None
    importance: float
    last_visit: datetime | None
    duplicate_of: str | None
    redirect_to: str | None
    title: str | None
    language: str | None
    kind: str | None
    text: str | None = field(repr=False)
    markdown: str | None = field(repr=False)
    summary: str | None = field(repr=False)
    keywords: tuple[str, ...] = field(repr=False)
    published: str | None = field(default=None, repr=False)
    modified: str | None = field(default=None, repr=False)
    author: str | None = field(default=None, repr=False)
    canonical: str | None = field(default=None, repr=False)
    headings: tuple[Heading, ...] = field(default=(), repr=False)
    data: dict[str, Any] | None = field(default=None, repr=False, hash=False)
    product: dict[str, Any] | None = field(default=None, repr=False, hash=False)
    analysis_error: str | None = None
    _body: Callable[[], bytes | None] = field(repr=False, compare=False)
    _value: Callable[[], float] = field(repr=False, compare=False)
    _body_at: Callable[[datetime], bytes | None] = field(repr=False, compare=False)

    @cached_property
    def value(self) -> float:
        """Importance and content together. Unless it came with the page, the store must still be open."""
        return self._value()

    def body(self, at: datetime | None = None) -> bytes | None:
        """The stored bytes, now or at a time, or None if there are none. The store must still be open."""
        return self._body() if at is None else self._body_at(at)


@dataclass(frozen=True, kw_only=True)
class Version:
    """One stored copy of a page. The attributes mean what the fields of `opic history --json` do."""

    time: datetime
    last_seen: datetime
    until: datetime | None
    then: str | None
    status: int
    content_type: str | None
    length: int
    digest: str
    _body: bytes = field(repr=False, compare=False)

    def body(self) -> bytes:
        return self._body


@dataclass(frozen=True)
class Record:
    """One row of `opic export --records`. A value is text, an int, a Decimal, a date, a datetime or None."""

    url: str
    table: str
    fields: dict[str, Any]
    change: str | None = None
    former: dict[str, Any] | None = None


class StoreReader:
    """Made by `open_store`. Use it from the thread that opened it."""

    def __init__(self, directory: Path) -> None:
        self._store = Store(directory)
        self._closed = False
        self._running: WeakSet[Generator[Match, None, None]] = WeakSet()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._closed = True
        with closing(self._store):
            for found in list(self._running):
                found.close()

    def pages(self, *, top: int | None = None, text: bool = False, by: str = "importance") -> Iterator[Page]:
        """The pages of `opic export`, best first. `text` analyses those that need it."""
        if top is not None and top < 0:
            raise ValueError(f"top must not be negative, and is {top}")
        if by not in ("importance", "value"):
            raise ValueError(f"by must be 'importance' or 'value', and is {by!r}")
        return self._pages(PageQuery(Selection(top=top, by=by), analyse=text))

    def page(self, url: str, *, text: bool = False) -> Page | None:
        """The page at an absolute URL, whatever its state, or None if the store does not know it."""
        with self._reading() as store:
            if not (known := page_url(url)) or not (doc_id := store.index.find(known)):
                return None
            record = page_at(store, doc_id)
            if not text:
                return self._page(Match(record))
            from crawler.analysis.runner import analysed

            [(record, analysis)] = analysed(store, [record], workers=1)
            return self._page(Match(record, analysis), valued=True)

    def history(self, url: str) -> list[Version]:
        """The copies of the page at an absolute URL, newest first. Empty if the store has none."""
        with self._reading() as store:
            if not (known := page_url(url)) or not (doc_id := store.index.find(known)):
                return []
            return [_version(copy) for copy in store.read_copies(page_at(store, doc_id))[1]]

    def diff(self, url: str, start: datetime | None = None, end: datetime | None = None) -> dict[str, Any]:
        """The document of `opic diff --json`. Raises `OpicError` if there is no such copy."""
        with self._reading() as store:
            url, copies = history.copies_of(store, url)
            moments = (_moment(time) if time else None for time in (start, end))
            return history.diff(store, url, *history.pair_between(url, copies, *moments))

    def search(
        self,
        words: str,
        *,
        top: int = 10,
        site: str | None = None,
        language: str | None = None,
        kind: str | None = None,
        semantic: bool = False,
        model: str | os.PathLike[str] | None = None,
    ) -> list[Hit]:
        """The hits of `opic search`, best first. It analyses and indexes the pages that need it."""
        if top < 0:
            raise ValueError(f"top must not be negative, and is {top}")
        with self._reading() as store:
            return search(
                store,
                words,
                top,
                site=site,
                language=language,
                kind=kind,
                semantic=semantic,
                model=None if model is None else os.fspath(model),
            )

    def tables(self) -> list[dict[str, Any]]:
        """The document of `opic tables --json`. It reads every page."""
        from crawler.export.records import RecordQuery, scanned

        with self._reading() as store, scanned(store, RecordQuery(), lambda *_: None) as found:
            return found.described()

    def records(
        self,
        table: str | None = None,
        *,
        fields: Mapping[str, str] | None = None,
        each: str = "",
        since: datetime | None = None,
    ) -> Iterator[Record]:
        """The records of `opic export --records`. `fields` gives columns of your own their selectors."""
        from crawler.analysis.tables.own_fields import OwnFields
        from crawler.export.records import RecordQuery

        if table and fields:
            raise ValueError("fields make a table of their own, so name none")
        own = OwnFields.checked(fields or {}, each) if fields or each else None
        moment = since.replace(tzinfo=since.tzinfo or UTC).timestamp() if since else None
        return self._records(table, RecordQuery(own, since=moment))

    def _records(self, name: str | None, query: "RecordQuery") -> Iterator[Record]:
        from crawler.export.records import columns_of, scanned

        with self._reading() as store, scanned(store, query, lambda *_: None) as found:
            table = found.table(name)
            for warning in found.warnings():
                logger.warning("%s", warning)
            if failed := found.scan.failures.total():
                logger.warning("%s could not be read, and gave no records", plural(failed, "page"))
            for url, values, change, former in found.of(table, columns_of(table, ())):
                yield Record(url, table.name, values, change, former)

    def _pages(self, query: PageQuery) -> Iterator[Page]:
        with self._reading() as store, closing(matches(store, query, lambda *_: None)) as found:
            self._running.add(found)
            yield from (self._page(match, query.analyse or query.selection.by == "value") for match in found)
            self._check_open()  # a loop that `close` cut short must not look complete

    def _page(self, match: Match, valued: bool = False) -> Page:
        record = match.page
        row = page_row(self._store, record) | analysis_row(self._store, match.analysis)
        row["last_visit"] = datetime.fromtimestamp(record.last_visit, UTC) if record.last_visit else None
        row["keywords"] = tuple(row["keywords"] or ())
        row["headings"] = tuple(Heading(**heading) for heading in row["headings"] or ())
        row["_body"] = lambda: self._body(record)
        row["_body_at"] = lambda time: self._body_at(record, time)
        value = self._value(record) if valued else None
        row["_value"] = lambda: self._value(record) if value is None else value
        return Page(**{name: row[name] for name in _ATTRIBUTES})

    def _value(self, record: StoredPage) -> float:
        with self._reading() as store:
            return values_of(store).of(record)

    def _body(self, record: StoredPage) -> bytes | None:
        with self._reading() as store:
            return store.read_content(record)[2]

    def _body_at(self, record: StoredPage, time: datetime) -> bytes | None:
        with self._reading() as store:
            copy = history.copy_before(store.read_copies(record)[1], _moment(time))
        return copy.body if copy and not 0 < copy.ended <= _moment(time) else None

    @contextmanager
    def _reading(self) -> Iterator[Store]:
        self._check_open()
        with storage_errors(self._store.directory):
            yield self._store

    def _check_open(self) -> None:
        if self._closed:
            raise ValueError("the store is closed")


_ATTRIBUTES = [attribute.name for attribute in fields(Page)]


def _moment(time: datetime) -> float:
    """A time without a zone is UTC, as on the command line."""
    return history.end_of(time.replace(tzinfo=time.tzinfo or UTC).timestamp())


def _version(copy: Copy) -> Version:
    row = history.copy_row(copy)
    row |= {name: row[name] and datetime.fromisoformat(row[name]) for name in ("time", "last_seen", "until")}
    return Version(**row, _body=copy.body)


def open_store(directory: str | os.PathLike[str] = "crawl-data") -> StoreReader:
    """Open a store for reading, even during a crawl. Raises `OpicError` if it is missing or damaged."""
    return StoreReader(Path(directory).expanduser())
