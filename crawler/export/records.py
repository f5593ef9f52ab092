"""A store's pages as records: which copies are read, and which table and columns are asked for."""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass

from crawler.analysis.tables import own_fields, saved
from crawler.analysis.tables.own_fields import OwnFields
from crawler.analysis.tables.scan import FoundRecord, FoundTable, Scan
from crawler.analysis.tables.spool import NOW, THEN, Source, Spool
from crawler.analysis.tables.units import PAGE
from crawler.errors import OpicError, UsageError
from crawler.export.rows import Row
from crawler.export.selection import Selection, fields_of
from crawler.export.sorting import best_first
from crawler.formatting import did_you_mean, plural
from crawler.store import changes
from crawler.store.problems import Progress
from crawler.store.reading import page_at
from crawler.store.records import Page, PageFlag
from crawler.store.store import Store, storage_errors
from crawler.web.headers import header_value
from crawler.web.links import is_html, media_type
from crawler.web.scope import for_site
from crawler.web.urls import split


@dataclass(frozen=True)
class RecordQuery:
    own: OwnFields | None = None  # in place of the found columns and those of the crawl file
    site_ids: frozenset[int] | None = None
    since: float | None = None
    keep_repeats: bool = False
    saves_names: bool = True


@dataclass
class Records:
    """The result of `scanned`."""

    scan: Scan
    main: FoundTable | None
    query: RecordQuery
    unknown: set[str]  # the URLs of changed pages whose earlier copy is not kept
    deleted: list[str]  # and of gone pages that have left none

    def table(self, name: str | None) -> FoundTable:
        if table := self.scan.named(name) if name else self.main:
            return table
        if not (names := [one.name for one in self.scan.tables]):
            raise OpicError(
                "no table was found: that takes three pages or entries of one form;"
                " name the columns yourself with --field NAME=CSS"
            )
        raise UsageError(
            f"there is no table {name!r}{did_you_mean(name or '', names) or '; `opic tables` lists them'}"
        )

    def of(self, table: FoundTable, names: Sequence[str]) -> Iterator[FoundRecord]:
        if self.query.since is None:
            yield from self.scan.records(table, names)
            return
        yield from self.scan.changes(table, names, self.unknown)
        for url in self.deleted:
            if table.site is None or for_site({table.site: True}, split(url)[0]):
                yield FoundRecord(url, dict.fromkeys(names), "gone")

    def described(self, name: str | None = None) -> list[Row]:
        """The document of `opic tables --json`: the main table first, or only the named one."""
        tables = (
            [self.table(name)] if name else sorted(self.scan.tables, key=lambda one: one is not self.main)
        )
        return [_described(table, table is self.main) for table in tables]

    def warnings(self) -> Iterator[str]:
        if self.query.own and self.query.own.each and not self.scan.own_units:
            yield f"The selector {self.query.own.each} matches nothing on any page"
        else:
            yield from (
                f"The selector of the field {name} matches nothing on any page"
                for name in sorted(self.scan.unmatched)
            )
        if self.unknown:
            pages = plural(len(self.unknown), "page")
            yield f"The former values of {pages} are unknown, as no copy from then is kept"


@contextmanager
def scanned(store: Store, query: RecordQuery, progress: Progress) -> Iterator[Records]:
    by_site = own_fields.stored(store.catalog)

    def own_of(url: str) -> OwnFields | None:
        return query.own or for_site(by_site, split(url)[0])

    names: dict[str, None] = dict.fromkeys(query.own.fields if query.own else ())
    copies = _Copies(store, query, progress)

    def sources() -> Iterator[Source]:
        for source in copies:
            names.update(dict.fromkeys(own.fields if (own := own_of(source.url)) else ()))
            yield source

    with storage_errors(store.directory), closing(sqlite3.connect("")) as db:
        spool = Spool(db)
        spool.fill(sources(), own_of)
        with saved.opened(store.directory, query.saves_names) as known:
            scan = Scan(db, spool, known, list(names), query.keep_repeats)
            main = scan.main(known.main, query.since is not None and not query.site_ids)
            if main and not (query.own or query.site_ids or query.keep_repeats):
                known.main = main.name
        yield Records(scan, main, query, copies.unknown, copies.deleted)


def changed_values(
    store: Store, since: float, progress: Progress, site_ids: frozenset[int] | None = None
) -> dict[str, list[Row]]:
    """By URL, each value that has changed in a record of any table."""
    found: dict[str, list[Row]] = {}
    # Repeats, such as a product above its review form, would leave columns behind that no record fills.
    query = RecordQuery(site_ids=site_ids, since=since, keep_repeats=True, saves_names=False)
    with scanned(store, query, progress) as records:
        for table in records.scan.tables:
            for url, fields, _, former in records.of(table, columns_of(table, ())):
                texts = (
                    value
                    for name, value in fields.items()
                    if isinstance(value, str) and name not in (former or ())
                )
                record = None if table.kind == PAGE else next(texts, None)
                for name, value in (former or {}).items():
                    change = {
                        "table": table.name,
                        "record": record,
                        "column": name,
                        "from": value,
                        "to": fields[name],
                    }
                    found.setdefault(url, []).append(change)
    return found


def columns_of(table: FoundTable, asked: Sequence[str]) -> list[str]:
    for name in asked:
        if name not in table.columns and name not in own_fields.RESERVED:
            hint = did_you_mean(name, table.columns) or "; `opic tables` lists them"
            raise UsageError(f"the table {table.name} has no column {name!r}{hint}")
    usual = [name for name, column in table.columns.items() if column.usual]
    return [name for name in dict.fromkeys(asked) if name in table.columns] or usual


def _described(table: FoundTable, is_main: bool) -> Row:
    columns = [
        {
            "name": one.name,
            "type": one.type.name,
            "currency": one.type.currency,
            "filled": one.filled,
            "examples": one.examples,
        }
        for one in table.columns.values()
        if one.usual
    ]
    return {
        "name": table.name,
        "main": is_main,
        "kind": table.kind,
        "site": table.site,
        "records": table.records,
        "repeats": table.repeats,
        "url": table.url,
        "columns": columns,
        "further_columns": [one.name for one in table.columns.values() if not one.usual and one.filled],
    }


class _Copies:
    """The HTML pages of a default export, best first. With `since`, also the copies that it had then."""

    def __init__(self, store: Store, query: RecordQuery, progress: Progress) -> None:
        self._store, self._since, self._progress = store, query.since, progress
        self._selection = Selection(site_ids=query.site_ids)
        self.unknown: set[str] = set()
        self.deleted: list[str] = []

    def __iter__(self) -> Iterator[Source]:
        store, since = self._store, self._since
        pages = best_first(
            store, self._selection, lambda _, done, total: self._progress("Reading", done, total)
        )
        for page in pages:
            if since is not None and changes.touched_at(store.catalog, page.id) >= since:
                yield from self._touched(page, since, is_exported=True)
            elif is_html(store.labels[page.media_type]):
                _, head, body = store.read_content(page)
                yield from _source(store.index.url(page), NOW | THEN * (since is not None), head, body)
        if since is not None:
            for doc_id, _ in changes.since(store.catalog, since, "touched"):
                page = page_at(store, doc_id)
                is_ours = not self._selection.site_ids or page.site_id in self._selection.site_ids
                if (
                    is_ours
                    and not page.flags & PageFlag.ASSET
                    and not self._selection.wants(fields_of(store, page))
                ):
                    yield from self._touched(page, since, is_exported=False)

    def _touched(self, page: Page, since: float, is_exported: bool) -> Iterator[Source]:
        url, (page, copies) = self._store.index.url(page), self._store.read_copies(page)
        now = copies[0] if copies and is_exported else None
        then = next((copy for copy in copies if copy.first_seen < since), None)
        was_there = changes.times_of(self._store.catalog, page)[0] < since
        if then and (0 < then.ended < since or then.flags & PageFlag.NOINDEX):
            # Either the page had gone by then, or the copy that followed this one is no longer kept.
            was_there, then = not then.had_lapsed(since) and not then.flags & PageFlag.NOINDEX, None
        if was_there and not then and is_exported:
            self.unknown.add(url)
        elif was_there and not then and not page.body_at:
            self.deleted.append(url)
        if now:
            yield from _source(url, NOW | THEN * (now is then), now.head, now.body)
        if then and then is not now:
            yield from _source(url, THEN, then.head, then.body)


def _source(url: str, when: int, head: bytes, body: bytes | None) -> Iterator[Source]:
    content_type = header_value(head, "content-type")
    if body and is_html(media_type(content_type, body, url)):
        yield Source(url, when, body, content_type)
