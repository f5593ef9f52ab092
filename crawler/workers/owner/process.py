"""`Worker`: the owner's handle on one worker process."""

import os
import signal
import socket
from collections import deque
from typing import ClassVar

from crawler.analysis.processes import launch
from crawler.run.fetch import Fetch
from crawler.workers.wire import Channel


class Worker:
    """The process exits when its socket closes, so it cannot outlive an owner that is killed."""

    forked: ClassVar[list[tuple[int, socket.socket]]] = []  # processes that wait to be used, by their ids
    channel: Channel

    def __init__(self) -> None:
        self.fetches: dict[int, Fetch] = {}  # by number
        self.quarantined: deque[Fetch] = deque()  # not yet sent: see `WorkerPool`
        self.silence = 0.0  # seconds for which the owner has waited to hear from it
        self.reports = 0
        self._is_reaped = False
        self._launched = None
        if self.forked:
            self.pid, self._end = self.forked.pop()
            return
        self._end, theirs = socket.socketpair()
        with theirs:
            streams = {"stdout": None, "stderr": None, "pass_fds": [theirs.fileno()]}
            self._launched = launch("crawler.workers.worker.main", theirs.fileno(), **streams)
        self.pid = self._launched.pid

    async def connect(self) -> None:
        self.channel = await Channel.open(self._end)

    def kill(self) -> None:
        if not self._is_reaped:
            os.kill(self.pid, signal.SIGKILL)

    def reap(self) -> int:
        """End the process if it still runs. Return its exit status, or its signal negated."""
        self.kill()
        self._is_reaped = True
        if not self._launched:
            return os.waitstatus_to_exitcode(os.waitpid(self.pid, 0)[1])
        with self._launched:
            return self._launched.wait()
