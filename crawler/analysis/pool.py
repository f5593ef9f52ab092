"""A pool of analysis processes, each started on first use and driven by a thread of its own.

`ProcessPoolExecutor` would not do: it fails every pending page when one worker dies, and it runs the
caller's main script again.
"""

import json
import os
import signal
import threading
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from subprocess import Popen
from typing import Any

import msgpack

from crawler.analysis.processes import launch
from crawler.analysis.results import Result, failure
from crawler.analysis.worker import TIMEOUTS
from crawler.errors import OpicError, UsageError

ANALYSER = "crawler.analysis.page:analyse_page"
SECONDS = 30.0
MEMORY = 2 << 30


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Pool:
    """Analyses pages in worker processes, under limits of time and memory. A bad page fails alone."""

    def __init__(self, workers: int | None = None, analyser: str = "") -> None:
        self._analyser = analyser or ANALYSER
        self.size = cores() if workers is None else workers
        if self.size < 1:
            raise UsageError("analysis needs at least one worker")
        self._threads = ThreadPoolExecutor(self.size, "analysis")
        self._processes: dict[int, Popen[bytes]] = {}
        self._starting = threading.Lock()
        self._closed = False

    def submit(self, body: bytes, content_type: str, url: str, *selectors: str) -> Future[Result]:
        return self._threads.submit(
            self._analyse, msgpack.packb([body, content_type, url, *selectors], unicode_errors="replace")
        )

    def warm_up(self) -> None:
        """Have a worker load the analyser now, while its first page is still on its way."""
        self.submit(
            b"<p>The worker reads this and that with the rest of it.", "text/html", "http://localhost/"
        )

    def close(self) -> None:
        """Kill the workers. Pages in progress get no result, so a later run analyses them."""
        with self._starting:
            self._closed = True
            for process in list(self._processes.values()):
                process.kill()
        self._threads.shutdown(cancel_futures=True)
        while self._processes:
            _end(self._processes.popitem()[1])

    def _analyse(self, job: bytes, again: bool = False) -> Result:
        process = self._processes.get(threading.get_ident()) or self._start()
        assert process.stdin
        with suppress(BrokenPipeError):
            process.stdin.write(job)
            process.stdin.flush()
        answer = _answer(process) or {}
        if "result" in answer:
            result: Result = answer["result"]
            error = result["analysis_error"]
            return failure(error) | {"title": result["title"]} if error else result
        status = _end(self._processes.pop(threading.get_ident()))
        if answer:
            return failure(answer["failed"])
        if -status in (signal.SIGKILL, signal.SIGTERM) and not again:  # not the page's fault
            return self._analyse(job, again=True)
        if self._closed:
            raise OpicError("the analysis was stopped")
        return failure("timeout" if -status in TIMEOUTS else "crash")

    def _start(self) -> "Popen[bytes]":
        with self._starting:
            if self._closed:
                raise OpicError("the analysis was stopped")
            try:
                process = launch("crawler.analysis.worker", self._analyser, SECONDS, MEMORY)
            except OSError as error:
                raise OpicError(f"cannot start an analysis worker: {error}") from error
            self._processes[threading.get_ident()] = process
        try:
            if _answer(process) is None:
                raise OpicError(f"an analysis worker ended as it started, with status {process.wait()}")
        except OpicError:
            _end(self._processes.pop(threading.get_ident()))
            raise
        return process


def _answer(process: "Popen[bytes]") -> dict[str, Any] | None:
    """The worker's next message, or None if it has died."""
    assert process.stdout
    if not (line := process.stdout.readline()).endswith(b"\n"):
        process.wait()
        return None
    answer: dict[str, Any] = json.loads(line)
    if "broken" in answer:
        raise OpicError(f"the analyser cannot be loaded: {answer['broken']}")
    return answer


def _end(process: "Popen[bytes]") -> int:
    process.kill()
    for pipe in filter(None, (process.stdin, process.stdout)):
        with suppress(BrokenPipeError):
            pipe.close()
    return process.wait()
