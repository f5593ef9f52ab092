"""The child process that runs a crawl for `crawler.api.crawl`. `crawler.api_child` is its other end.

The job goes to standard input as a line of JSON, so that no secret shows in a command line. The
child answers with lines of JSON: `log`, `opened`, and `verdict` or `error`. A child that fetches on request
goes on reading lines, `ask` and `cancel`, and sends an `answer` for each `ask`.
"""

import json
import logging
import os
import threading
from contextlib import suppress
from pathlib import Path
from subprocess import STDOUT, TimeoutExpired
from typing import Any

from crawler import errors
from crawler.analysis.processes import launch
from crawler.errors import OpicError
from crawler.service.verdict import Verdict
from crawler.web.text import printable

logger = logging.getLogger("opic")

STOP_SECONDS = 60  # after which a crawl that was asked to stop is killed


class CrawlProcess:
    """A thread keeps the attributes up to date, and passes the child's log to `logging`."""

    def __init__(self, job: str, keeps_input: bool = False) -> None:
        self.directory: Path | None = None  # of the store, once the crawl has locked it
        self.verdict: Verdict | None = None
        self.error: OpicError | None = None
        self.ended = threading.Event()
        try:
            self._child = launch("crawler.api_child", os.getpid(), stderr=STDOUT)
        except OSError as error:
            raise OpicError(f"cannot start the crawl's process: {error}") from error
        threading.Thread(target=self._listen, name="opic crawl", daemon=True).start()
        self.tell(json.loads(job))
        if not keeps_input:
            self._close_input()

    def tell(self, message: object) -> None:
        assert self._child.stdin
        with suppress(BrokenPipeError, ValueError):  # it has ended
            self._child.stdin.write(f"{json.dumps(message)}\n".encode())
            self._child.stdin.flush()

    def stop(self) -> None:
        """Return once the child has ended. An interruption kills it, which loses no committed page."""
        try:
            self._child.terminate()
            with suppress(TimeoutExpired):
                self._child.wait(STOP_SECONDS)
        finally:
            self._child.kill()
            self.ended.wait()
            self._close_input()

    def _close_input(self) -> None:
        assert self._child.stdin
        with suppress(BrokenPipeError):
            self._child.stdin.close()

    def _listen(self) -> None:
        assert self._child.stdout
        printed = ""
        try:
            with self._child.stdout as lines:
                for line in lines:
                    try:
                        self._receive(json.loads(line))
                    except ValueError:  # cut short by a kill, or printed by Python before the child began
                        printed = f" ({printable(line.decode(errors='replace').strip()[:300])})"
            status = self._child.wait()
            if not (self.verdict or self.error):
                self.error = OpicError(f"the crawl's process ended with status {status}{printed}")
        finally:
            self.ended.set()

    def _receive(self, message: Any) -> None:
        match message:
            case ["log", level, text]:
                logger.log(level, "%s", text)
            case ["opened", directory]:
                self.directory = Path(directory)
            case ["verdict", fields]:
                self.verdict = Verdict(**fields)
            case ["error", kind, text]:
                self.error = getattr(errors, kind, OpicError)(text)
