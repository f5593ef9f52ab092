"""Applications from PyPI, each in an environment of its own, behind an nginx that logs the requests."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import ClassVar

from practice.applications.application import Application, Served, listens, running
from practice.environments import programs_of
from practice.loopback import free_port
from practice.nginx import nginx


class PythonApplication(Application):
    packages = "nginx-light"
    programs = ("nginx",)
    requirements: ClassVar[tuple[str, ...]]

    def program(self, name: str) -> Path:
        return programs_of(type(self).__name__.lower(), self.requirements) / name

    def command(self, port: int) -> list[object]:
        """What serves it on a port of 127.0.0.1. Without one, nginx serves the folder `site`."""
        return []

    @contextlib.contextmanager
    def server(self) -> Iterator[Served]:
        with contextlib.ExitStack() as stack:
            if command := list(map(str, self.command(port := free_port()))):
                stack.enter_context(
                    running(command, {}, self.directory / "server.log", lambda: listens(port))
                )
            front = nginx({"127.0.0.1": self.directory / "site"}, upstream_port=port if command else None)
            server = stack.enter_context(front)
            yield Served(server.seeds[0], server.log_file)
