"""`opic verify`, `verify --repair` and `compact` for `analysis.db`."""

from contextlib import closing
from pathlib import Path

from crawler.analysis import database
from crawler.analysis.database import ANALYSIS, NAME
from crawler.analysis.results import Results
from crawler.analysis.side_database import SideDamageError
from crawler.store.problems import Progress
from crawler.store.store import Store


def verify(directory: Path, progress: Progress) -> list[str]:
    try:
        with ANALYSIS.errors(directory):
            if db := database.open_reader(directory):
                with closing(db):
                    ANALYSIS.check(db)
                    (total,) = db.execute("SELECT count(*) FROM results").fetchone()
                    for done, row in enumerate(database.walk(db, database.RESULT_COLUMNS), 1):
                        database.unpack(row[-1])
                        if done % 256 == 0:
                            progress("analysis", done, total)
    except SideDamageError as error:
        return [error.what]
    return []


def repair(directory: Path, progress: Progress) -> list[str]:
    """Discard the database if it is damaged. Return what was done."""
    if not verify(directory, progress):
        return []
    database.discard(directory)
    return [f"Removed the damaged {NAME}; pages are analysed again when they are needed."]


def compact(store: Store) -> None:
    if (store.directory / NAME).exists():
        with Results(store) as results:
            results.drop_stale()
            results.vacuum()
