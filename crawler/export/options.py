"""`ExportOptions`: what an export is asked for, and which of those wishes go together."""

import json
import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from crawler.analysis.database import ANALYSIS
from crawler.analysis.search.database import EMBEDDINGS, SEARCH
from crawler.analysis.tables.database import TABLES
from crawler.analysis.tables.own_fields import OwnFields
from crawler.errors import UsageError
from crawler.export import chunks, formats, markdown_folder
from crawler.export.chunk_history import CHUNKS
from crawler.export.destination import is_stream
from crawler.export.rows import ANALYSIS_FIELDS, FIELDS, TEXT_FIELDS
from crawler.store import manifest
from crawler.store.log_files import LOG_NAMES
from crawler.store.store import BLOOM, CATALOG, JOBS, MAGICS, SEALED

_STORE_FILES = {
    *MAGICS,
    *SEALED,
    *LOG_NAMES,
    *ANALYSIS.files,
    *SEARCH.files,
    *EMBEDDINGS.files,
    *CHUNKS.files,
    *TABLES.files,
}
_STORE_FILES |= {BLOOM, manifest.NAME, "lock", f"{CATALOG}-wal", f"{CATALOG}-shm", JOBS, f"{JOBS}-wal"}
_SMALLEST_CHUNK = 50
_PAGE_FLAGS = (
    "text",
    "markdown",
    "chunks",
    "links",
    "broken",
    "status",
    "kind",
    "language",
    "distinct",
    "versions",
    "max_size",
)


@dataclass(frozen=True, kw_only=True)
class ExportOptions:
    """The flags of `opic export`, by their names."""

    output: str
    format: str | None = None
    top: int | None = None
    by: str = "importance"
    all: bool = False
    since: float | str | None = None  # a time, or "last"
    site: Sequence[str] = ()
    status: Sequence[str] = ()
    kind: Sequence[str] = ()
    language: Sequence[str] = ()
    distinct: bool = False
    text: bool = False
    markdown: bool = False
    fields: Sequence[str] = ()
    chunks: int | None = None
    records: str | None = None  # a table, or "" for the main one
    field: Sequence[str] = ()
    each: str | None = None
    links: bool = False
    broken: bool = False
    versions: bool = False
    max_size: int | None = None

    @cached_property
    def form(self) -> formats.Format:
        return formats.format_for(self.output, self.format)

    @cached_property
    def own_fields(self) -> OwnFields | None:
        fields: dict[str, str] = {}
        for text in self.field:
            name, equals, selector = (part.strip() for part in text.partition("="))
            if not equals or name in fields:
                raise UsageError(
                    f"--field takes NAME=CSS, such as price=.price, and each name once; not {text!r}"
                )
            fields[name] = selector
        try:
            return OwnFields.checked(fields, self.each) if fields or self.each is not None else None
        except ValueError as error:
            raise UsageError(f"bad --field or --each: {error}") from None

    @property
    def page_fields(self) -> tuple[str, ...]:
        """The fields to work out for each page."""
        if self.form.name == "markdown":
            return markdown_folder.FIELDS
        if self.chunks:
            return chunks.PAGE_FIELDS
        usual = (*FIELDS, "value") if self.by == "value" or self.text else FIELDS  # it reads every body
        names = [*(self.fields or usual), *(TEXT_FIELDS if self.text else ())]
        names += ["markdown"] * self.markdown + ["change"] * (self.since is not None)
        return tuple(dict.fromkeys(names))

    @property
    def needs_byte_order_mark(self) -> bool:
        """Excel reads a CSV file as UTF-8 only if it has one. Without the pages' text, all is ASCII."""
        has_text = self.records is not None or not set(self.page_fields).isdisjoint(ANALYSIS_FIELDS)
        is_for_people = self.form == formats.Format("csv", "") and not (self.chunks or is_stream(self.output))
        return has_text and is_for_people

    @property
    def series(self) -> str:
        """The flags that decide which chunks an export holds."""
        filters = {name: sorted(set(getattr(self, name))) for name in ("site", "status", "kind", "language")}
        order = self.by if self.top is not None or self.distinct else None
        return json.dumps([self.chunks, self.all, self.top, self.distinct, order, filters])

    def check(self) -> None:
        """Raise UsageError, before any work, if the flags do not go together."""
        target = Path(os.path.realpath(self.output))
        if target.name in _STORE_FILES and (target.parent / CATALOG).exists():
            raise UsageError(f"{self.output} is part of a store; choose another name")
        if self.form.name == "markdown":
            markdown_folder.check(self.output)
        elif not self.output or os.path.isdir(target):
            raise UsageError(
                f"-o needs a file's name, and {self.output or '.'} is a directory; try --format markdown"
            )
        if self.records is not None:
            self._check_records()
            return
        if self.own_fields:
            raise UsageError("--field and --each define the columns of --records, so add that flag")
        if self.chunks is not None:
            if self.form.name in ("warc", "markdown"):
                raise UsageError(f"--chunks writes a table, so it cannot go with the format {self.form.name}")
            if self.chunks < _SMALLEST_CHUNK:
                raise UsageError(f"--chunks takes a size of at least {_SMALLEST_CHUNK} characters")
        if self.broken and (self.status or self.since is not None):
            raise UsageError("--broken reads every page's links, so it cannot go with --status or --since")
        own = "links" if self.links else "broken" if self.broken else None
        for flag in ("text", "markdown", "fields", "links", "broken"):
            if getattr(self, flag) and self.form.name == "warc":
                raise UsageError(f"--{flag} is for tables, and a WARC holds whole responses")
            if getattr(self, flag) and self.form.name == "markdown":
                raise UsageError(f"--{flag} is for tables, and --format markdown writes a file for each page")
            if getattr(self, flag) and self.chunks:
                raise UsageError(f"--chunks has fields of its own, so it cannot go with --{flag}")
            if getattr(self, flag) and own and flag != own:
                raise UsageError(f"--{own} has fields of its own, so it cannot go with --{flag}")
        if self.max_size and (self.form.name != "warc" or is_stream(self.output)):
            raise UsageError("--max-size needs a WARC file, such as -o crawl.warc.gz")
        if self.versions and self.form.name != "warc":
            raise UsageError(
                "--versions needs a WARC, such as -o crawl.warc.gz; `opic history` lists a page's copies"
            )
        if "change" in self.fields and self.since is None:
            raise UsageError("the field change needs --since")

    def _check_records(self) -> None:
        if self.form.name in ("warc", "markdown"):
            raise UsageError(f"--records writes a table, so it cannot go with the format {self.form.name}")
        for flag in _PAGE_FLAGS:
            if getattr(self, flag):
                raise UsageError(f"--{flag.replace('_', '-')} is for pages, so it cannot go with --records")
        if self.by != "importance":
            raise UsageError("--by is for pages, so it cannot go with --records")
        if self.own_fields and self.records:
            raise UsageError("--field makes a table of its own, so name none after --records")
        if self.records == "all" and (self.form.name != "jsonl" or self.fields):
            raise UsageError("only JSON Lines can hold all tables, without --fields; name one table instead")
