"""Standard error that may be closed: what is written to it is then lost, and the work goes on."""

import io
import os
import sys
from typing import Any


class _Forgiving(io.FileIO):
    def write(self, data: Any) -> int:
        try:
            return super().write(data)
        except OSError:
            return len(data)


def tolerate_closed_stderr() -> None:
    """Call this before a log handler takes `sys.stderr`, and before any file could be given its number."""
    if sys.stderr is not sys.__stderr__:
        return
    try:
        os.fstat(2)
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
        os.set_inheritable(2, True)
    stream = io.BufferedWriter(_Forgiving(2, "w", closefd=False))
    encoding = getattr(sys.stderr, "encoding", None)
    sys.stderr = io.TextIOWrapper(stream, encoding, "backslashreplace", line_buffering=True)
