"""Forks a crawl's first workers, so that they need not import again what the owner has imported."""

import gc
import os
import socket
import sys
import threading
import traceback
from contextlib import suppress
from importlib import import_module
from typing import NoReturn

from crawler.workers.owner.process import Worker
from crawler.workers.worker.main import main

# What Scrapy would import only as it builds the crawl.
_SHARED_MODULES = (
    *("crawler.addon", "crawler.download.handler", "crawler.middlewares.rendering"),
    *("uvloop", "twisted.internet.asyncioreactor"),
)


def fork_workers(count: int) -> None:
    """Call this before there is an event loop or a store. Any worker that it does not fork is launched."""
    for module in _SHARED_MODULES:
        import_module(module)
    # macOS's libraries are not safe after a fork, nor is a lock that another thread holds.
    if sys.platform != "linux" or threading.active_count() > 1:
        return
    gc.freeze()  # or the collector would copy every shared page of memory
    with suppress(OSError):
        for _ in range(count):
            if sys.stdout:
                sys.stdout.flush()
            ours, theirs = socket.socketpair()
            Worker.forked.append((pid := os.fork(), ours))
            if not pid:
                _become_worker(theirs)
            theirs.close()


def _become_worker(end: socket.socket) -> NoReturn:
    try:
        os.setsid()  # so that Ctrl-C reaches only the owner
        for _, owners_end in Worker.forked:
            owners_end.close()
        main(str(end.detach()))
    except Exception:
        traceback.print_exc()
    finally:
        os._exit(1)
