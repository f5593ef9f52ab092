"""Applications from Debian's packages, served by PHP's built-in server."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import ClassVar

from practice.applications.application import Application, Served, listens, run, running
from practice.loopback import free_port

# Each application has its outside requests turned off. Without these functions it could not make one anyway.
_NETWORK_FUNCTIONS = "fsockopen,pfsockopen,stream_socket_client,curl_exec,curl_multi_exec,gethostbyname,mail"
_PHP = ["php", "-dallow_url_fopen=0", f"-ddisable_functions={_NETWORK_FUNCTIONS}"]
_WORKERS = 2


class PhpApplication(Application):
    source: ClassVar[Path]  # where its packages install it
    programs: ClassVar[tuple[str, ...]] = ("php",)
    rewrites: ClassVar[bool] = False  # whether its index.php also answers for paths that name no file

    @classmethod
    def installed(cls) -> bool:
        return cls.source.exists() and super().installed()

    @property
    def root(self) -> Path:
        """The document root."""
        return self.source

    def environment(self) -> dict[str, str]:
        """The variables that lead the application to its directory."""
        return {}

    def php_options(self) -> list[str]:
        return []

    def services(self) -> contextlib.AbstractContextManager[object]:
        """Run whatever the application needs beside PHP."""
        return contextlib.nullcontext()

    @contextlib.contextmanager
    def server(self) -> Iterator[Served]:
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
            running(command, self.environment() | variables, errors, lambda: listens(port)),
        ):
            yield served

    def php(self, *words: object, stdin: str = "") -> None:
        run([*_PHP, *self.php_options(), *words], self.environment(), stdin)
