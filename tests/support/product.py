"""Runs the crawler as a user does: its installed commands, in processes of their own."""

import atexit
import contextlib
import functools
import json
import os
import re
import resource
import selectors
import signal
import socket
import subprocess
import sys
import sysconfig
import time
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
SCRIPTS = Path(sysconfig.get_path("scripts"))


def wait_until(predicate, timeout=90, interval=0.02):
    """Return the predicate's first true value. The timeout only ends a failing test, so it is long."""
    deadline = time.monotonic() + timeout
    while not (value := predicate()):
        assert time.monotonic() < deadline, f"still not true after {timeout} s"
        time.sleep(interval)
    return value


@dataclass
class Result:
    status: int
    data: bytes  # standard output, byte for byte
    stderr: str

    @property
    def stdout(self):
        return self.data.decode(errors="replace")

    @property
    def output(self):
        return self.stdout + self.stderr

    def json(self):
        return json.loads(self.data)

    def json_lines(self):
        return [json.loads(line) for line in self.data.splitlines()]


@functools.cache
def _fork_server():
    ours, theirs = socket.socketpair()
    with theirs:
        command = [sys.executable, "-P", Path(__file__).with_name("fork_server.py")]
        env = environment({"OPENBLAS_NUM_THREADS": 1})  # a process with threads is not safe to fork
        server = subprocess.Popen(
            command, stdin=theirs, stdout=subprocess.DEVNULL, env=env, start_new_session=True
        )
    atexit.register(server.wait)
    atexit.register(ours.close)
    return ours


class Process:
    """A running command. Its output goes to files, so it never blocks on a full pipe.

    With `preloaded`, the command is a Python script, and starts with the crawler's modules imported.
    """

    def __init__(self, command, stem, env=None, cwd=ROOT, limits=None, preloaded=False):
        self._command = [str(word) for word in command]
        self._out, self._err = stem.with_suffix(".out"), stem.with_suffix(".err")
        self._status = None
        job = {
            "command": self._command,
            "stdout": str(self._out.absolute()),
            "stderr": str(self._err.absolute()),
            "env": environment(env),
            "cwd": os.path.abspath(cwd),
            "limits": [(_limit(kind), value) for kind, value in (limits or {}).items()],
            "preloaded": preloaded,
        }
        ours, theirs = socket.socketpair()
        with ours, theirs:
            socket.send_fds(_fork_server(), [b"."], [theirs.fileno()])
            ours.sendall(json.dumps(job).encode() + b"\n")
            self._reports = ours.makefile("rb", buffering=0)
        self.pid = self._read_report()

    def _read_report(self):
        line = self._reports.readline()
        assert line, "the fork server has ended; see the standard error of the first test that failed"
        return int(line)

    def _has_ended(self, timeout):
        if self._status is None and _is_readable(self._reports, timeout):
            with self._reports:
                self._status = self._read_report()
        return self._status is not None

    @property
    def running(self):
        return not self._has_ended(0)

    @property
    def stdout(self):
        return self._out.read_text(errors="replace")

    @property
    def stderr(self):
        return self._err.read_text(errors="replace")

    def send_signal(self, number):
        if self.running:
            with contextlib.suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def interrupt(self):
        self.send_signal(signal.SIGINT)

    def kill(self):
        """kill -9, of its own process group so that a browser it started goes too."""
        if self.running:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self.pid, signal.SIGKILL)
        return self.wait(check=False)

    def wait(self, timeout=180, check=True):
        command = " ".join(self._command)
        if not self._has_ended(timeout):
            self.kill()
            raise AssertionError(f"{command} ran for over {timeout} s\n{self.stderr[-4000:]}")
        status = self._status
        result = Result(status, self._out.read_bytes(), self.stderr)
        assert status == 0 or not check, f"{command} exited with {status}\n{result.output[-6000:]}"
        return result


class Opic:
    """The product, working on one store.

    Every method that starts a command takes `env` (additions; None removes a variable), `cwd` and
    `limits`, such as {"NOFILE": 1024}. Those that wait for it also take `check` and `timeout`.
    `scrapy` and `opic` start with their modules imported, unless `preloaded` is false here or in the call.
    """

    def __init__(self, directory, preloaded=True):
        self.preloaded = preloaded
        self.store = directory / "store"
        self._logs = directory / "output"
        self._logs.mkdir()
        self._processes = []

    def spawn(self, program, *words, **options):
        """Start any command of this environment, with nothing added to its words."""
        stem = self._logs / str(len(self._processes))
        options.setdefault("preloaded", self.preloaded and program in ("opic", "scrapy"))
        self._processes.append(Process([SCRIPTS / program, *words], stem, **options))
        return self._processes[-1]

    def start(self, seeds=None, settings=None, *, spider="opic", extra=(), **given):
        """Start `scrapy crawl`. Other keywords are spider arguments; one that is None is left out."""
        options = {name: given.pop(name) for name in ("env", "cwd", "limits", "preloaded") if name in given}
        words = ["crawl", spider]
        arguments = {"seeds": seeds, "store": self.store, **given}
        for flag, values in ("-a", arguments), ("-s", {"DOWNLOAD_DELAY": 0, **(settings or {})}):
            for name, value in values.items():
                if value is not None:
                    words += [flag, f"{name}={_text(value)}"]
        return self.spawn("scrapy", *words, *extra, **options)

    def crawl(self, seeds=None, settings=None, *, check=True, timeout=180, **options):
        return self.start(seeds, settings, **options).wait(timeout, check)

    def run(self, *words, check=True, timeout=180, **options):
        """Run `opic WORDS --store STORE`. `store` names another store, or with None, none."""
        store = options.pop("store", self.store)
        flags = [] if store is None else ["--store", store]
        return self.spawn("opic", *words, *flags, **options).wait(timeout, check)

    def rows(self, *flags, **options):
        """The rows of `opic export` by URL, in its order."""
        rows = self.run("export", *flags, **options).json_lines()
        by_url = {row["url"]: row for row in rows}
        assert len(by_url) == len(rows), "a URL was exported twice"
        return by_url

    def console(self, *flags):
        """Start `opic console`. Return the match of its address, whose groups are the host and the token."""
        console = self.spawn("opic", "console", "--port", 0, *(flags or ("--store", self.store)))
        return wait_until(lambda: re.search(r"http://(127.0.0.1:\d+)/\?token=(\S+)\n", console.stdout))

    def verify(self, **options):
        return self.run("verify", **options)

    def close(self):
        for process in self._processes:
            if process.running:
                process.kill()


def environment(changes=None):
    """This environment without the proxies and settings of whoever runs the tests."""
    env = {
        name: value
        for name, value in os.environ.items()
        if not name.lower().endswith("_proxy") and not name.startswith(("SCRAPY_", "OPIC_"))
    }
    env.update(changes or {})
    return {name: str(value) for name, value in env.items() if value is not None}


def _is_readable(file, timeout):
    with selectors.DefaultSelector() as selector:
        selector.register(file, selectors.EVENT_READ)
        return bool(selector.select(timeout))


def _limit(kind):
    return kind if isinstance(kind, int) else getattr(resource, "RLIMIT_" + kind.upper())


def _text(value):
    if isinstance(value, dict):
        return json.dumps(value)
    return ",".join(map(str, value)) if isinstance(value, list | tuple) else str(value)
