"""What the applications share: being built once in a directory, and served on loopback with a log."""

import contextlib
import os
import re
import shutil
import signal
import socket
import subprocess
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar
from urllib.parse import urlsplit

from practice.applications.articles import COUNT
from practice.log import Logged
from practice.manuals import POSTGRESQL


@dataclass
class Served(Logged):
    seed: str
    log_file: Path


class Application(ABC):
    """An installed web application, with its settings and its data in a directory of its own."""

    packages: ClassVar[str]  # the Debian packages that it needs
    programs: ClassVar[tuple[str, ...]]  # what it runs
    count: ClassVar[int] = COUNT  # of its articles
    listings: ClassVar[str]  # a pattern for the paths and queries of the pages that are there to list others

    def __init__(self, directory: Path) -> None:
        self.directory = directory.resolve()

    @classmethod
    def installed(cls) -> bool:
        return POSTGRESQL.installed and all(map(find, cls.programs))

    @classmethod
    def is_listing(cls, url: str) -> bool:
        return re.fullmatch(cls.listings, urlsplit(url)._replace(scheme="", netloc="").geturl()) is not None

    @staticmethod
    @abstractmethod
    def article(url: str) -> str | None:
        """The title of the article that a URL or a path shows as it stands today, or None.

        An article may have several such URLs. Its source, its history and its old revisions do not count.
        """

    @abstractmethod
    def build(self) -> None:
        """Set the application up in its empty directory, and add the articles."""

    @abstractmethod
    def server(self) -> contextlib.AbstractContextManager[Served]:
        """Run the built application."""

    @contextlib.contextmanager
    def serve(self) -> Iterator[Served]:
        """Serve on 127.0.0.1, after building unless the directory is built already."""
        if not self.installed():
            raise FileNotFoundError(
                f"packages are missing: apt-get install {self.packages} {POSTGRESQL.package}"
            )
        self._build_once()
        with self.server() as served:
            yield served

    def _build_once(self) -> None:
        marker = self.directory / f"built-{type(self).__name__.lower()}"
        if not marker.exists():
            self.directory.mkdir(parents=True, exist_ok=True)
            if any(self.directory.iterdir()):
                raise FileExistsError(f"{self.directory} is not empty, and holds no finished build")
            self.build()
            marker.touch()


def find(program: str) -> str | None:
    return shutil.which(program) or shutil.which(program, path="/usr/sbin")


def run(command: Sequence[object], variables: dict[str, str], stdin: str = "") -> None:
    words = [str(word) for word in command]
    done = subprocess.run(
        words, env=os.environ | variables, input=stdin, capture_output=True, encoding="utf-8"
    )
    if done.returncode:
        raise RuntimeError(f"{' '.join(words)} failed:\n{(done.stdout + done.stderr)[-3000:]}")


@contextlib.contextmanager
def running(
    command: Sequence[str], variables: dict[str, str], errors: Path, ready: Callable[[], bool]
) -> Iterator[None]:
    """Run a server and its children, from the time that it is ready."""
    with errors.open("wb") as output:
        process = subprocess.Popen(
            command,
            env=os.environ | variables,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    try:
        deadline = time.monotonic() + 60
        while not ready():
            if process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"{command[0]} did not start:\n{errors.read_text()[-3000:]}")
            time.sleep(0.05)
        yield
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGTERM)
        process.wait()


def listens(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
