"""`Indexer`: updates the search index in a child process, so that a server's other work is not slowed."""

import sys
import time
from math import inf
from pathlib import Path
from subprocess import Popen

from crawler.analysis.processes import launch
from crawler.analysis.search.updating import current_index, is_indexed
from crawler.errors import OpicError
from crawler.store.store import Store


class Indexer:
    """Call `covers` from one thread."""

    def __init__(self) -> None:
        self._updated_at = -inf  # when the last update that succeeded began
        self._child: Popen[bytes] | None = None

    def covers(self, store: Store, moment: float) -> bool:
        """Have the index hold what was stored before a `time.monotonic()`. False if it cannot be updated.

        Searches that have waited together thus share one update, where one each would make them pile up.
        """
        if moment < self._updated_at:
            return True
        began = time.monotonic()
        if not is_indexed(store):
            self._child = child = launch(__name__, store.directory, stderr=None)
            child.communicate()
            if child.returncode < 0:
                raise OpicError("the indexing was stopped")
            if child.returncode:
                return False
        self._updated_at = began
        return True

    def stop(self) -> None:
        if self._child:
            self._child.kill()


def main(directory: str) -> None:
    try:
        with Store(Path(directory)) as store, current_index(store, lambda *_: None):
            pass
    except OpicError:
        sys.exit(1)  # the search meets the same fault, and mends or tells it
