"""Analysis alongside a crawl, in a low-priority process that reads the store."""

import asyncio
import logging
import time
from contextlib import suppress
from pathlib import Path
from subprocess import Popen

from crawler.analysis.processes import launch
from crawler.web.text import printable

logger = logging.getLogger(__name__)

_STOP_SECONDS = 2.0


class BackgroundAnalysis:
    """The analysis process. It ends with the crawl, and its failure is only logged."""

    def __init__(self, directory: Path) -> None:
        self._directory = directory.absolute()
        self._process: Popen[bytes] | None = None

    def start(self) -> None:
        """The store must exist."""
        try:
            self._process = launch("crawler.analysis.follower", self._directory)
        except OSError as error:
            logger.error("Cannot start the analysis: %s; run `opic analyse`", error)

    async def finish(self, wait: bool) -> None:
        """With `wait`, once the store is closed, return when all is analysed. Cancelling stops at once."""
        if (process := self._process) is None:
            return
        assert process.stdin and process.stdout
        try:
            with suppress(BrokenPipeError, ValueError):  # it has failed, or was told to stop
                if wait:
                    process.stdin.write(b"\n")
                    process.stdin.flush()
                else:
                    process.stdin.close()
            deadline = time.monotonic() + _STOP_SECONDS
            while process.poll() is None and (wait or time.monotonic() < deadline):
                await asyncio.sleep(0.05)
            if process.returncode and self._process and (wait or process.returncode > 0):
                cause = process.stdout.read().decode(errors="replace").strip()
                logger.error("The analysis stopped early: %s", printable(cause or "its process was ended"))
        finally:
            self._process = None
            process.kill()
            process.wait()
            process.stdout.close()
            with suppress(BrokenPipeError):
                process.stdin.close()
