"""The request log, which the practice server and nginx write alike: a JSON array per line."""

import json
from pathlib import Path
from typing import NamedTuple

UNASKED = ("/robots.txt", "/sitemap.xml")  # what a crawler tries without a link to it


class Hit(NamedTuple):
    time: float  # as time.time(): of arrival at the practice server, of completion at nginx
    host: str  # address:port
    path: str
    status: int
    bytes: int  # of the body
    # Only nginx gives the rest.
    name: str = ""  # of the host that was asked for
    protocol: str = ""
    connection: int = 0
    resumed: bool = False  # the connection's TLS session

    @property
    def url(self) -> str:
        return f"http://{self.host}{self.path}"


class Logged:
    """A server whose log can be read while it runs."""

    log_file: Path

    @property
    def log(self) -> list[Hit]:
        # Whatever follows the last line end is still being written.
        lines = self.log_file.read_text(errors="replace").split("\n")[:-1]
        return [Hit(*json.loads(line)) for line in lines]

    @property
    def requested(self) -> list[str]:
        """The URLs asked for, in order, without robots.txt and /sitemap.xml."""
        return [hit.url for hit in self.log if hit.path not in UNASKED]

    def clear_log(self) -> None:
        self.log_file.write_bytes(b"")
