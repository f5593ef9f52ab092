"""Starts and stops the processes of `opic crawl --workers`. They end with it, even if it is killed."""

import shutil
import signal
import subprocess
import tempfile
import threading
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from typing import IO, Any, Self

from crawler.cli.terminal import note
from crawler.errors import UsageError

# A shell that leads the process group, and kills the group when its input closes at our exit.
_WATCHDOG = 'read -r _; rm -rf "$0"; kill -KILL 0'


class Supervisor:
    def __init__(self) -> None:
        self._workers: list[subprocess.Popen[bytes]] = []
        self._redis: subprocess.Popen[bytes] | None = None
        self._printers: list[threading.Thread] = []
        self._shown_errors: set[bytes] = set()
        self._interrupted = False
        self._stack = ExitStack()

    def __enter__(self) -> Self:
        self._scratch = tempfile.mkdtemp(prefix="opic")  # private, and short enough for a socket's path
        self._watchdog = subprocess.Popen(
            ["sh", "-c", _WATCHDOG, self._scratch], stdin=subprocess.PIPE, process_group=0
        )
        return self

    def __exit__(self, *_: object) -> None:
        self._watchdog.communicate()
        self._stack.close()

    def start_redis(self) -> str:
        """Start a private Redis and return its URL. It saves nothing: the workers' stores hold the crawl."""
        if not (program := shutil.which("redis-server") or shutil.which("valkey-server")):
            raise UsageError(
                "--workers needs redis-server: install it (apt-get install redis-server, or brew install "
                "redis), or name a running one with --swarm redis://HOST:6379/0"
            )
        socket = f"{self._scratch}/redis"
        words = [program, "--port", "0", "--unixsocket", socket, "--save", "", "--dir", self._scratch]
        self._redis = self._start(words, stdout=subprocess.DEVNULL)
        return f"unix://{socket}"

    def start_worker(self, command: Sequence[str], env: Mapping[str, str]) -> None:
        self._workers.append(worker := self._start(command, env=env, stdout=subprocess.PIPE))
        self._printers.append(threading.Thread(target=self._print, args=(worker.stdout,), daemon=True))
        self._printers[-1].start()

    def is_running(self) -> bool:
        if self.lost_redis():
            self.stop()
        return any(worker.poll() is None for worker in self._workers)

    def lost_redis(self) -> bool:
        return self._redis is not None and self._redis.poll() is not None

    def stop(self) -> None:
        if not self._interrupted:
            self.interrupt()

    def interrupt(self) -> None:
        """Ask the workers to stop. A second call kills them."""
        for worker in self._workers:
            worker.send_signal(signal.SIGKILL if self._interrupted else signal.SIGTERM)
        self._interrupted = True

    def status(self) -> int:
        """The exit status. A killed worker is no failure if another one finished the crawl."""
        for printer in self._printers:
            printer.join(2)
        codes = [worker.wait() for worker in self._workers]
        if min(codes) < 0 and not self._interrupted:
            note(f"opic: {sum(code < 0 for code in codes)} of the workers were killed")
            return 1 if max(codes) < 0 else max(codes)
        return max(*codes, 0)

    def _start(self, command: Sequence[str], **options: Any) -> "subprocess.Popen[bytes]":
        options |= {"stdin": subprocess.DEVNULL, "stderr": subprocess.STDOUT}
        process = subprocess.Popen(command, process_group=self._watchdog.pid, **options)
        self._stack.callback(process.wait)
        return process

    def _print(self, stream: IO[bytes]) -> None:
        """Copy a worker's output, showing an error once even if every worker reports it."""
        with stream:
            for line in stream:
                if not line.startswith(b"opic: ") or line not in self._shown_errors:
                    self._shown_errors.update([line] if line.startswith(b"opic: ") else ())
                    note(line.decode(errors="replace").rstrip())
