"""Starts and stops the processes of `opic crawl --workers --swarm`. They end with it, however it ends."""

import signal
import subprocess
import threading
from collections.abc import Mapping, Sequence
from typing import IO, Self

from crawler.cli.terminal import note

# A shell that leads the process group, and kills the group when its input closes at our exit.
_WATCHDOG = "read -r _; kill -KILL 0"


class Supervisor:
    def __init__(self) -> None:
        self._workers: list[subprocess.Popen[bytes]] = []
        self._printers: list[threading.Thread] = []
        self._shown_errors: set[bytes] = set()
        self._interrupted = False

    def __enter__(self) -> Self:
        self._watchdog = subprocess.Popen(["sh", "-c", _WATCHDOG], stdin=subprocess.PIPE, process_group=0)
        return self

    def __exit__(self, *_: object) -> None:
        self._watchdog.communicate()
        for worker in self._workers:
            worker.wait()

    def start_worker(self, command: Sequence[str], env: Mapping[str, str]) -> None:
        worker = subprocess.Popen(
            command,
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            process_group=self._watchdog.pid,
        )
        self._workers.append(worker)
        self._printers.append(threading.Thread(target=self._print, args=(worker.stdout,), daemon=True))
        self._printers[-1].start()

    def is_running(self) -> bool:
        return any(worker.poll() is None for worker in self._workers)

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

    def _print(self, stream: IO[bytes]) -> None:
        """Copy a worker's output, showing an error once even if every worker reports it."""
        with stream:
            for line in stream:
                if not line.startswith(b"opic: ") or line not in self._shown_errors:
                    self._shown_errors.update([line] if line.startswith(b"opic: ") else ())
                    note(line.decode(errors="replace").rstrip())
