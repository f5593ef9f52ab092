"""`opic verify`, `verify --repair` and `compact` for `analysis.db`."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from crawler.analysis import database
from crawler.analysis.database import NAME, SCHEMA, AnalysisDamagedError, analysis_errors, is_intact
from crawler.analysis.results import Results
from crawler.formatting import plural
from crawler.store.problems import Problems, Progress
from crawler.store.store import Store


def verify(directory: Path, progress: Progress) -> list[str]:
    problems = Problems()
    with problems.noting():
        for _, doc_id in _damaged_rows(directory, progress):
            problems.add(f"bad checksum in the analysis of page {doc_id}")
    return problems.lines()


def repair(directory: Path, progress: Progress) -> list[str]:
    """Remove the damaged rows, or the whole database if its structure is damaged. Return what was done."""
    try:
        if not (rows := list(_damaged_rows(directory, progress))):
            return []
        with analysis_errors(directory), closing(database.open_writer(directory)) as db:
            with database.transaction(db):
                for table, doc_id in rows:
                    db.execute(f"DELETE FROM {table} WHERE doc_id = ?", (doc_id,))
            _check_structure(db)
        removed = f"{plural(len(rows), 'damaged row')} from {NAME}"
    except AnalysisDamagedError:
        database.discard(directory)
        removed = f"the damaged {NAME}"
    return [f"Removed {removed}; pages are analysed again when they are needed."]


def compact(store: Store) -> None:
    if (store.directory / NAME).exists():
        with Results(store) as results:
            results.drop_stale()
            results.vacuum()


def _damaged_rows(directory: Path, progress: Progress) -> Iterator[tuple[str, int]]:
    """Each one's table and doc id. Raises if the damage is not confined to rows."""
    with analysis_errors(directory):
        if not (db := database.open_reader(directory)):
            return
        with closing(db):
            _check_structure(db)
            (total,) = db.execute("SELECT count(*) FROM results").fetchone()
            for table in ("results", "near"):
                for done, row in enumerate(database.walk(db, table), 1):
                    if not is_intact(row):
                        yield table, row[0]
                    if done % 256 == 0 and table == "results":
                        progress("analysis", done, total)


def _check_structure(db: sqlite3.Connection) -> None:
    if {sql for (sql,) in db.execute("SELECT sql FROM sqlite_master")} != set(SCHEMA):
        raise AnalysisDamagedError(f"{NAME} has other tables than it should")
    if (fault := db.execute("PRAGMA integrity_check(1)").fetchone()[0]) != "ok":
        raise AnalysisDamagedError(f"{NAME}: {' '.join(str(fault).split())}")
