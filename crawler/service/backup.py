"""A backup of all that belongs to a store: its pages, analysis, steering and unmerged workers' stores."""

import shutil
import sqlite3
from contextlib import suppress
from pathlib import Path

from crawler.analysis import database, upkeep
from crawler.analysis.search import upkeep as search_upkeep
from crawler.analysis.search.database import EMBEDDINGS
from crawler.analysis.side_database import SideDamageError
from crawler.analysis.tables.database import TABLES
from crawler.errors import StoreError, UsageError
from crawler.export import chunk_history
from crawler.frontier.steering import SteeringFiles
from crawler.maintenance.backup import copy_store
from crawler.store.files import sync_path
from crawler.store.lock import no_backups
from crawler.store.problems import Progress
from crawler.store.store import CATALOG, Store, storage_errors
from crawler.swarm.marker import WORKER_STORES


def back_up(source: Path, target: Path, progress: Progress) -> None:
    """The copy is made under another name, and becomes `target` only when it is whole and on the disk."""
    Store(source).close()  # says so if there is none
    target = target.resolve()
    draft = target.with_name(f".{target.name}.unfinished") if target.name else target
    with storage_errors(target):
        _check_target(source.resolve(), target)
        draft.mkdir(parents=True, exist_ok=True)
        with no_backups(draft):
            try:
                for path in draft.iterdir():  # left by a backup that was killed
                    shutil.rmtree(path) if path.is_dir() else path.unlink()
                draft.chmod(source.stat().st_mode | 0o700)
                _copy(source, draft, progress)
                for path in (*draft.rglob("*"), draft):
                    sync_path(path)
                draft.replace(target)
            except BaseException:
                shutil.rmtree(draft, ignore_errors=True)
                raise
        sync_path(target.parent)


def _check_target(source: Path, target: Path) -> None:
    if target.is_relative_to(source):
        raise UsageError(f"{target} is inside the store: name a directory elsewhere")
    if target.is_mount() or (target.exists() and (not target.is_dir() or any(target.iterdir()))):
        raise UsageError(f"{target} is in use: a backup overwrites nothing, so name a new directory")


def _copy(source: Path, draft: Path, progress: Progress) -> None:
    # The main store goes last: added seeds and workers' pages move into it, and the analysis follows it.
    SteeringFiles(source).copy_to(draft)
    for catalog in sorted((source / WORKER_STORES).glob(f"*/{CATALOG}")):
        _copy_worker(catalog.parent, draft / WORKER_STORES / catalog.parent.name, progress)
    _copy_analysis(source, draft)
    chunk_history.copy(source, draft)
    with TABLES.errors(source):
        TABLES.copy(source, draft)
    copy_store(source, draft, progress)


def _copy_worker(source: Path, target: Path, progress: Progress) -> None:
    try:
        _copy_analysis(source, target)
        copy_store(source, target, progress)
    except (OSError, sqlite3.Error, StoreError, UsageError) as error:
        # A worker has nothing to copy before its first commit, or once it has been merged.
        if (source / CATALOG).exists() and not isinstance(error, UsageError):
            raise
        with suppress(FileNotFoundError):
            shutil.rmtree(target)


def _copy_analysis(source: Path, target: Path) -> None:
    """What is damaged is left out, as it can be worked out again."""
    with suppress(SideDamageError), database.ANALYSIS.errors(source):
        database.ANALYSIS.copy(source, target)
    with suppress(SideDamageError), EMBEDDINGS.reader(source) as db:
        if db:
            EMBEDDINGS.copy(source, target)
    upkeep.repair(target, lambda *_: None)
    search_upkeep.repair(target)
