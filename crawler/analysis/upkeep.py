"""`opic verify`, `verify --repair` and `compact` for `analysis.db`."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path

from crawler.analysis import database
from crawler.analysis.database import NAME, SCHEMA, SEAL, Row, analysis_errors, is_intact
from crawler.analysis.results import Results
from crawler.errors import StoreDamagedError
from crawler.store.files import sync_path
from crawler.store.problems import Problems, Progress
from crawler.store.store import Store

_TABLES = ("results", "near")


def verify(directory: Path, progress: Progress) -> list[str]:
    problems = Problems()
    with problems.noting(), analysis_errors(directory):
        if database.seal_is_broken(directory):
            problems.add(f"{NAME} has changed since it was closed")
        if db := database.open_reader(directory):
            with closing(db):
                _check(db, problems, progress)
    return problems.lines()


def _check(db: sqlite3.Connection, problems: Problems, progress: Progress) -> None:
    if {sql for (sql,) in db.execute("SELECT sql FROM sqlite_master")} != set(SCHEMA):
        raise StoreDamagedError(f"{NAME} has other tables than it should")
    for (fault,) in db.execute("PRAGMA integrity_check(20)").fetchall():
        if fault != "ok":
            problems.add(f"{NAME}: {' '.join(str(fault).split())}")
    (total,) = db.execute("SELECT count(*) FROM results").fetchone()
    for table in _TABLES:
        for done, row in enumerate(database.walk(db, table), 1):
            if not is_intact(row):
                problems.add(f"bad checksum in the analysis of page {row[0]}")
            if done % 256 == 0 and table == "results":
                progress("analysis", done, total)


def repair(directory: Path, progress: Progress) -> list[str]:
    """If the database is damaged, copy its intact rows to a new one. Return messages for the user."""
    if not verify(directory, progress):
        return []
    draft = directory / f"{NAME}.new"
    with analysis_errors(directory), database.locked(directory, exclusive=True):
        draft.unlink(missing_ok=True)
        try:
            with closing(database.connect(draft, "mode=rwc")) as new:
                new.execute("PRAGMA journal_mode = MEMORY")
                with database.transaction(new):
                    database.create_tables(new)
                    for table in _TABLES:
                        for row in _intact_rows(directory, table):
                            new.execute(f"REPLACE INTO {table} VALUES ({', '.join('?' * len(row))})", row)
                (kept,) = new.execute("SELECT count(*) FROM results").fetchone()
            sync_path(draft)
            for name in (f"{NAME}-wal", f"{NAME}-shm", SEAL):
                (directory / name).unlink(missing_ok=True)
            draft.replace(directory / NAME)
        finally:
            draft.unlink(missing_ok=True)
    with analysis_errors(directory), database.writer(directory):  # seals it
        return [f"Rebuilt {NAME} from its sound results ({kept:,}); `opic analyse` makes any others again."]


def _intact_rows(directory: Path, table: str) -> Iterator[Row]:
    """The rows with a good checksum. If damage stops the scan, scan again from the other end."""
    for order in ("ASC", "DESC"):
        with (
            suppress(StoreDamagedError),
            analysis_errors(directory),
            closing(database.connect(directory / NAME)) as db,
        ):
            yield from filter(is_intact, db.execute(f"SELECT * FROM {table} ORDER BY rowid {order}"))
            return


def compact(store: Store) -> None:
    if (store.directory / NAME).exists():
        with Results(store) as results, analysis_errors(store.directory):
            results.drop_stale()
            results.writer().execute("VACUUM")
