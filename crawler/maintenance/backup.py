"""Copying one store's own files while a crawl writes to them."""

import shutil
from pathlib import Path

from crawler.errors import StoreDamagedError
from crawler.maintenance.verify import verify
from crawler.store.lock import backup_lock
from crawler.store.log_files import open_logs
from crawler.store.problems import Progress
from crawler.store.store import CATALOG, CONTENT, PAGES, SITES, Store


def copy_store(source: Path, target: Path, progress: Progress) -> None:
    """Make `target` a closed, verified store that holds one commit of `source`.

    The order matters. The record files may be torn or behind, but the catalog is copied after them, and
    its journal has every image written since. The content that this catalog names stays in place until
    the lock is released.
    """
    target.mkdir(parents=True, exist_ok=True)
    with backup_lock(source), Store(source) as store:
        progress("copying", 0, 3)
        shutil.copyfile(source / store.pages.name, target / PAGES)
        shutil.copyfile(source / store.sites.name, target / SITES)
        progress("copying", 1, 3)
        store.catalog.copy_to(target / f"{CATALOG}.part")
        progress("copying", 2, 3)
        shutil.copyfile(source / store.content_file.name, target / CONTENT)
        progress("copying", 3, 3)
    with open_logs(source) as logs:
        for name, log in logs.items():
            with (target / name).open("wb") as copy:
                shutil.copyfileobj(log, copy)
    (target / f"{CATALOG}.part").replace(target / CATALOG)  # until now no command took it for a store
    Store(target, write=True).close()  # replays the journal, and seals the files
    if problems := verify(target, progress):
        raise StoreDamagedError(f"{problems[0]}, so no backup was made")
