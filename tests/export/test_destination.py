"""The unfinished file of an export."""

import subprocess
import sys

from crawler.export.destination import destination

KILLED = """
import os
from crawler.export.destination import destination
with destination("monday.jsonl"):
    os.kill(os.getpid(), 9)
"""


def test_only_what_a_killed_export_left_is_removed(tmp_path):
    subprocess.run([sys.executable, "-c", KILLED], cwd=tmp_path, check=False)
    [left] = tmp_path.iterdir()
    (tmp_path / ".mine.0123abcd.part").touch()
    with destination(str(tmp_path / "tuesday.jsonl")) as running:
        assert not left.exists()
        with destination(str(tmp_path / "other.jsonl")):
            running.write(b"rows")
    found = {path.name: path.read_bytes() for path in tmp_path.iterdir()}
    assert found == {".mine.0123abcd.part": b"", "tuesday.jsonl": b"rows", "other.jsonl": b""}
