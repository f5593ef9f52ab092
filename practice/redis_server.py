"""Real Redis servers on loopback, for tests and benchmarks."""

import contextlib
import os
import shutil
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Self

import redis

from practice.loopback import free_port

DURABLE = {"appendonly": "yes", "appendfsync": "always"}
_SLOTS = 16384


def program() -> str | None:
    """`OPIC_TEST_REDIS` names another server to try, such as Valkey's."""
    return shutil.which(os.environ.get("OPIC_TEST_REDIS") or "redis-server")


class Server:
    """Keywords are its configuration, with `_` for `-`. Its files outlast `kill` and `start`."""

    def __init__(self, **config: object) -> None:
        self.port = free_port()
        self.directory = Path(tempfile.mkdtemp(prefix="redis"))
        self._config = {"port": self.port, "bind": "127.0.0.1", "save": "", "dir": self.directory} | config
        password = config.get("requirepass")
        self.client: Any = redis.Redis("127.0.0.1", self.port, password=str(password) if password else None)
        self.url = f"redis://127.0.0.1:{self.port}/0"

    def start(self) -> Self:
        words = [str(word) for name, value in self._config.items() for word in (_flag(name), value)]
        log = self.directory / "log"
        self._process = subprocess.Popen([program() or "redis-server", *words, "--logfile", log])
        _wait(self._answers, log)
        return self

    def kill(self) -> None:
        self._process.kill()
        self._process.wait()

    def __enter__(self) -> Self:
        return self.start()

    def __exit__(self, *_: object) -> None:
        self.client.close()
        self.kill()
        shutil.rmtree(self.directory)

    def _answers(self) -> bool:
        try:
            return bool(self.client.ping())
        except redis.ConnectionError:
            return False


@contextlib.contextmanager
def cluster(size: int = 3, **config: object) -> Iterator[list[Server]]:
    with contextlib.ExitStack() as stack:
        buses = [free_port() for _ in range(size)]
        nodes = [
            stack.enter_context(Server(cluster_enabled="yes", cluster_port=bus, **config)) for bus in buses
        ]
        for at, node in enumerate(nodes):
            slots = at * _SLOTS // size, (at + 1) * _SLOTS // size - 1
            node.client.execute_command("CLUSTER", "ADDSLOTSRANGE", *slots)
            node.client.execute_command("CLUSTER", "MEET", "127.0.0.1", nodes[0].port, buses[0])
        _wait(lambda: all(map(_cluster_is_up, nodes)), nodes[0].directory / "log")
        yield nodes


def _cluster_is_up(node: Server) -> bool:
    return bool(node.client.cluster("info")["cluster_state"] == "ok")


def _flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def _wait(condition: Any, log: Path) -> None:
    deadline = time.monotonic() + 30
    while not condition():
        if time.monotonic() > deadline:
            raise RuntimeError(f"Redis did not come up:\n{log.read_text()[-2000:] if log.exists() else ''}")
        time.sleep(0.02)
