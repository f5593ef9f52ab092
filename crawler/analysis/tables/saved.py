"""The templates found so far. They are kept in `tables.db`, so that tables and columns keep their names."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from crawler.analysis.side_database import SideDamageError, transaction
from crawler.analysis.tables.database import TABLES
from crawler.analysis.tables.templates import Template
from crawler.errors import StoreError


@dataclass
class Saved:
    sites: dict[str, list[Template]] = field(default_factory=dict)  # by host key
    main: str = ""  # the table that an export takes unless another is named


@contextmanager
def opened(directory: Path, saves: bool = True) -> Iterator[Saved]:
    """Others wait meanwhile. What is changed is kept if the block ends well and the store is writable."""
    is_writable = TABLES.is_writable(directory)
    try:
        with TABLES.writer(directory) if is_writable else TABLES.reader(directory) as db:
            saved = _read(db) if db else Saved()
            before = {site: msgspec.json.encode(templates) for site, templates in saved.sites.items()}
            yield saved
            if db and is_writable and saves:
                with transaction(db):
                    encoded = (
                        (site, msgspec.json.encode(templates)) for site, templates in saved.sites.items()
                    )
                    db.executemany(
                        "REPLACE INTO sites VALUES (?, ?)",
                        (row for row in encoded if before.get(row[0]) != row[1]),
                    )
                    db.execute("REPLACE INTO main VALUES (1, ?)", (saved.main,))
    except SideDamageError as error:
        if TABLES.name not in error.what:
            raise
        raise StoreError(
            f"{directory / TABLES.name} is damaged: delete it; tables and columns may then get other names"
        ) from error


def _read(db: sqlite3.Connection) -> Saved:
    try:
        sites = {
            site: msgspec.json.decode(data, type=list[Template])
            for site, data in db.execute("SELECT * FROM sites")
        }
    except (msgspec.DecodeError, TypeError) as error:
        raise SideDamageError(f"{TABLES.name}: {error}") from error
    return Saved(sites, db.execute("SELECT coalesce(max(name), '') FROM main").fetchone()[0])
