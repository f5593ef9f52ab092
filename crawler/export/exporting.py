"""`Export`: one export, from its options to its file or folder."""

import codecs
import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO

from crawler.errors import OpicError, UsageError
from crawler.export import broken, chunk_history, chunks, formats, markdown_folder
from crawler.export.destination import destination, is_stream
from crawler.export.options import ExportOptions
from crawler.export.query import PageQuery, matches, rows
from crawler.export.rows import ANALYSIS_FIELDS, EDGE_FIELDS, Row, edge_rows
from crawler.export.selection import Selection
from crawler.formatting import plural
from crawler.store.assets import with_assets
from crawler.store.problems import Progress
from crawler.store.records import STATE_NAMES, Page
from crawler.store.store import Store

_NAMED_TABLES = 10


@dataclass
class Export:
    """Chooses the pages and hands them to the format's writer. `note` takes remarks for the user."""

    store: Store
    options: ExportOptions
    site_ids: frozenset[int]  # those that `options.site` names
    since: float | None  # the time that `options.since` names
    note: Callable[[str], None]
    failures: Counter[str] = field(default_factory=Counter)  # of analyses, by cause

    def run(self, progress: Progress) -> str:
        """Return what was written, such as "3 rows to a.csv"."""
        if self.options.records is not None:
            return self._records(progress)
        store, options, query = self.store, self.options, self._query()
        fields: Sequence[str] = options.page_fields
        with closing(matches(store, query, progress, self.failures)) as found:
            pages, table = (match.page for match in found), rows(store, query, found, fields)
            if options.form.name == "markdown":
                return self._folder(table)
            if options.form.name == "warc":
                is_part = query.filters or options.top is not None or options.site or options.status
                return self._archive(with_assets(store, pages) if is_part else pages)
            with self._output() as file, ExitStack() as stack:
                if options.chunks:
                    fields = chunks.FIELDS if self.since is None else (*chunks.FIELDS, "change")
                    table = self._chunks(table, options.chunks, stack)
                elif options.links:
                    fields, table = EDGE_FIELDS, (edge for page in pages for edge in edge_rows(store, page))
                elif options.broken:
                    is_whole = not (query.filters or options.site) and options.top is None
                    fields, table = broken.FIELDS, broken.rows(store, pages, is_whole)
                    for remark in broken.unchecked(store):
                        self.note(remark)
                elif (query.analyse or query.filters) and is_stream(options.output):
                    table = _flushing(table, file)
                count = formats.write(options.form, fields, table, file)
            return f"{plural(count, 'row')} to {options.output}"

    def _query(self) -> PageQuery:
        options = self.options
        selection = Selection(
            every_url=options.all,
            noindex=options.links or options.broken,
            top=options.top,
            by=options.by,
            # A folder and chunks find what has changed by comparing the whole export with the earlier one.
            since=None if options.chunks or options.form.name == "markdown" else self.since,
            responses=options.links or options.broken or options.form.name == "warc",
            versions=options.versions,
            site_ids=self.site_ids or None,
            statuses=frozenset(int(word) for word in options.status if word not in STATE_NAMES),
            states=frozenset(STATE_NAMES.index(word) for word in options.status if word in STATE_NAMES),
        )
        analyse = any(name in ANALYSIS_FIELDS for name in options.page_fields)
        kinds, languages = frozenset(options.kind), frozenset(options.language)
        return PageQuery(selection, analyse, kinds, languages, options.distinct)

    def _records(self, progress: Progress) -> str:
        from crawler.export import record_rows, records  # the analyser is slow to import

        options = self.options
        query = records.RecordQuery(options.own_fields, self.site_ids or None, self.since, options.all)
        with self._output() as file, records.scanned(self.store, query, progress) as found:
            self.failures.update(found.scan.failures)
            tables = found.scan.every if options.records == "all" else [found.table(options.records)]
            count = record_rows.write(options.form, found, tables, options.fields, options.top, file)
        for warning in found.warnings():
            self.note(warning)
        others = [f"{one.name} ({one.records:,})" for one in found.scan.tables if one not in tables]
        if others and not options.records:
            self.note(
                f"This is the main table, {tables[0].name}. `opic tables` shows the others:"
                f" {', '.join(others[:_NAMED_TABLES])}{', …' * (len(others) > _NAMED_TABLES)}"
            )
        if self.since is None and (repeats := sum(one.repeats for one in tables)):
            self.note(
                f"Left out {plural(repeats, 'repeat')} of the same records on other pages; --all keeps them"
            )
        return f"{plural(count, 'record')} to {options.output}"

    def _folder(self, pages: Iterator[Row]) -> str:
        if self.since is not None:
            self.note(
                "--since changes nothing here: the folder gets every page,"
                " and only changed files are rewritten"
            )
        files = markdown_folder.write(pages, self.options.output)
        written = (
            f"{plural(files.written, 'file')} to {self.options.output}"
            f" ({files.unchanged:,} unchanged, {files.removed:,} removed)"
        )
        if files.blocked:
            raise OpicError(
                f"wrote {written}, but not {plural(len(files.blocked), 'page')}, such as {files.blocked[0]}:"
                " an edited file, another's file or a symbolic link is in the way; move it and export again"
            )
        return written

    def _chunks(self, pages: Iterator[Row], size: int, stack: ExitStack) -> Iterator[Row]:
        if os.access(directory := self.store.directory, os.W_OK):
            history = stack.enter_context(chunk_history.opened(directory, self.options.series))
            if self.since and history.is_new:
                self.note(
                    "No export with this size and these filters came before, so there are no ids to delete"
                )
            return chunks.rows(self.store, pages, size, history, self.since)
        if self.since is not None:
            raise UsageError(f"--chunks --since saves the ids in the store, and {directory} is read-only")
        self.note(f"{directory} is read-only, so no later --since can build on this export")
        return (chunk for page in pages for chunk in chunks.of_page(page, size))

    def _archive(self, pages: Iterator[Page]) -> str:
        from crawler.export import warc  # warcio is slow to import

        options, name = self.options, self.options.output
        records = warc.Records(self.store, bool(options.form.compression), options.versions, options.all)
        if not options.max_size:
            with self._output() as file:
                written = warc.write(records, pages, file, "" if is_stream(name) else Path(name).name)
            return f"{plural(written, 'page')} to {name}"
        written, files = warc.write_series(records, pages, name, options.max_size)
        if os.path.exists(stale := warc.numbered(name, files)):
            self.note(f"{stale} and any after it are left from an earlier export")
        return f"{plural(written, 'page')} to {plural(files, 'file')}, starting with {warc.numbered(name, 0)}"

    @contextmanager
    def _output(self) -> Iterator[BinaryIO]:
        form = self.options.form
        with destination(self.options.output) as file:
            if form.is_binary and file.isatty():
                raise UsageError(f"{form.name}{form.compression} is not for a terminal; name a file with -o")
            if self.options.needs_byte_order_mark:
                file.write(codecs.BOM_UTF8)
            yield file


def _flushing(rows: Iterable[Row], file: BinaryIO) -> Iterator[Row]:
    """Flush after each row, since the next page may take seconds to analyse."""
    for row in rows:
        yield row
        file.flush()
