"""The background process of `analyse=true`, which analyses pages as the crawl commits them.

A line on standard input means that the crawl has ended: analyse the rest and exit. End of input means
that the crawl was stopped or has died: exit now.
"""

import os
import signal
import sys
import threading
import time
from contextlib import closing
from pathlib import Path

from crawler.analysis.pool import Pool
from crawler.analysis.results import Results
from crawler.analysis.runner import analyse_store, missing, stream
from crawler.errors import OpicError
from crawler.store.store import Store, storage_errors

_NICENESS = 10
_PAUSE_SECONDS = 1.0
_COMMIT_LAG_SECONDS = 10  # a page that took longer to be committed is left to the last pass
_STOP_SECONDS = 1.5


def main(directory: str) -> None:
    os.nice(_NICENESS)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    ended, path = threading.Event(), Path(directory)
    threading.Thread(target=_listen, args=(ended,), daemon=True).start()
    try:
        with storage_errors(path):
            _follow(path, ended)
            with Store(path) as store:
                analyse_store(store, lambda *_: None)
    except Exception as error:
        print(error if isinstance(error, OpicError) else ascii(error)[:1000], flush=True)
        sys.exit(1)


def _listen(ended: threading.Event) -> None:
    while os.read(0, 1):
        ended.set()
    signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)
    time.sleep(_STOP_SECONDS)
    os._exit(0)


def _follow(directory: Path, ended: threading.Event) -> None:
    since = 0.0
    with Store(directory) as store, Results(store) as results, closing(Pool()) as pool:
        while not ended.is_set():
            started, spent = time.time(), time.thread_time()
            store.reopen()
            with closing(stream(store, results, pool, missing(store, results, since))) as answers:
                found = sum(1 for _ in answers)
            results.save()
            since = started - _COMMIT_LAG_SECONDS
            # Looking through a large store that has nothing new must not take a core from the crawl.
            ended.wait(_PAUSE_SECONDS + (0 if found else 10 * (time.thread_time() - spent)))
