"""Virtual environments for other people's Python programs, so that their dependencies never meet ours."""

import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path


def programs_of(name: str, requirements: Sequence[str]) -> Path:
    """The `bin` directory of an environment that has the requirements. It is made at first use."""
    home, wanted = Path(sys.prefix, "peers", name), " ".join(requirements)
    if not (marker := home / "ready").exists() or marker.read_text() != wanted:
        subprocess.run([sys.executable, "-m", "venv", home], check=True)
        subprocess.run([home / "bin/pip", "install", "--quiet", *requirements], check=True)
        marker.write_text(wanted)
    return home / "bin"
