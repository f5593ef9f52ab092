"""What the applications share: being built once in a directory, and served by PHP's built-in server."""

import contextlib
import os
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

from practice.log import Logged
from practice.loopback import free_port
from practice.manuals import POSTGRESQL

# Each application has its outside requests turned off. Without these functions it could not make one anyway.
_NETWORK_FUNCTIONS = "fsockopen,pfsockopen,stream_socket_client,curl_exec,curl_multi_exec,gethostbyname,mail"
_PHP = ["php", "-dallow_url_fopen=0", f"-ddisable_functions={_NETWORK_FUNCTIONS}"]
_WORKERS = 2


@dataclass
class Served(Logged):
    seed: str
    log_file: Path


class Application(ABC):
    """An installed web application, with its settings and its data in a directory of its own."""

    packages: ClassVar[str]  # the Debian packages that it needs
    source: ClassVar[Path]  # where they install it
    programs: ClassVar[tuple[str, ...]] = ()  # what it runs beside PHP
    rewrites: ClassVar[bool] = False  # whether its index.php also answers for paths that name no file

    def __init__(self, directory: Path) -> None:
        self.directory = directory.resolve()

    @classmethod
    def installed(cls) -> bool:
        return cls.source.exists() and POSTGRESQL.installed and all(map(find, ("php", *cls.programs)))

    @property
    def root(self) -> Path:
        """The document root."""
        return self.source

    @staticmethod
    @abstractmethod
    def article(url: str) -> str | None:
        """The title of the article that a URL or a path shows as it stands today, or None.

        An article may have several such URLs. Its source, its history and its old revisions do not count.
        """

    @abstractmethod
    def build(self) -> None:
        """Set the application up in its empty directory, and add the articles."""

    def environment(self) -> dict[str, str]:
        """The variables that lead the application to its directory."""
        return {}

    def php_options(self) -> list[str]:
        return []

    def services(self) -> contextlib.AbstractContextManager[object]:
        """Run whatever the application needs beside PHP."""
        return contextlib.nullcontext()

    @contextlib.contextmanager
    def serve(self) -> Iterator[Served]:
        """Serve on 127.0.0.1, after building unless the directory is built already."""
        if not self.installed():
            raise FileNotFoundError(
                f"packages are missing: apt-get install {self.packages} {POSTGRESQL.package}"
            )
        self._build_once()
        port = free_port()
        served = Served(f"http://127.0.0.1:{port}/", self.directory / f"access-{port}.log")
        served.log_file.write_text("")
        router = Path(__file__).with_name("router.php")
        command = [*_PHP, *self.php_options(), "-dopcache.enable_cli=1", "-q"]
        command += ["-S", f"127.0.0.1:{port}", "-t", str(self.root), str(router)]
        variables = {"PRACTICE_LOG": str(served.log_file), "PHP_CLI_SERVER_WORKERS": str(_WORKERS)}
        variables["PRACTICE_REWRITES"] = str(int(self.rewrites))
        errors = self.directory / "php.log"
        with (
            self.services(),
            running(command, self.environment() | variables, errors, lambda: _listens(port)),
        ):
            yield served

    def php(self, *words: object, stdin: str = "") -> None:
        run([*_PHP, *self.php_options(), *words], self.environment(), stdin)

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


def _listens(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
