"""Browser libraries from npm, for sites that are served on loopback."""

import re
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

# Those of w3.org are the names of XML namespaces.
_OUTSIDE_ADDRESS = re.compile(r"https?://(?!www\.w3\.org/)[\w-]+(?:\.[\w-]+)+")


def library(package: str, file: str) -> str:
    """A file of `name@version`, without its outside addresses. The package is downloaded at first use."""
    archive = Path(sys.prefix, "peers", "npm", f"{package}.tgz")
    if not archive.exists():
        archive.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=archive.parent) as directory:
            command = ["npm", "pack", "--silent", "--ignore-scripts", package]
            subprocess.run(command, cwd=directory, check=True, stdout=subprocess.DEVNULL)
            next(Path(directory).iterdir()).replace(archive)
    with tarfile.open(archive) as files:
        found = files.extractfile(f"package/{file}")
        assert found
        return _OUTSIDE_ADDRESS.sub("/removed", found.read().decode())
