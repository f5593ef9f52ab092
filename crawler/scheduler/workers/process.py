"""`Worker`: the owner's handle on one worker process."""

import socket
from collections import deque

from crawler.analysis.processes import launch
from crawler.run.fetch import Fetch
from crawler.run.wire import Channel


class Worker:
    """The process exits when its socket closes, so it cannot outlive an owner that is killed."""

    channel: Channel

    def __init__(self) -> None:
        self.fetches: dict[int, Fetch] = {}  # by number
        self.suspects: deque[Fetch] = deque()  # not yet sent: see `WorkerPool`
        self._end, theirs = socket.socketpair()
        with theirs:
            streams = {"stdout": None, "stderr": None, "pass_fds": [theirs.fileno()]}
            self._process = launch("crawler.local_worker.main", theirs.fileno(), **streams)

    async def connect(self) -> None:
        self.channel = await Channel.open(self._end)

    def kill(self) -> None:
        self._process.kill()

    def reap(self) -> int:
        """End the process if it still runs. Return its exit status, or its signal negated."""
        self._process.kill()
        self._process.communicate()
        return self._process.returncode
