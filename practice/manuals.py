"""Real sites that Debian packages. They link to outside hosts, so crawl them with the default scope."""

from pathlib import Path
from typing import NamedTuple


class Manual(NamedTuple):
    package: str
    directory: Path
    home: str = "index.html"

    @property
    def installed(self) -> bool:
        return (self.directory / self.home).is_file()


PYTHON = Manual("python3.11-doc", Path("/usr/share/doc/python3.11/html"))
POSTGRESQL = Manual("postgresql-doc-15", Path("/usr/share/doc/postgresql-doc-15/html"))
CHINESE = Manual("debian-reference-zh-cn", Path("/usr/share/debian-reference"), "index.zh-cn.html")
