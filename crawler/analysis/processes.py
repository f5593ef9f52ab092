"""Starts a child Python process with this one's import path, which may hold a zipped egg."""

import json
import os
import subprocess
import sys
from typing import Any

# Unlike multiprocessing, this neither forks a threaded parent nor runs its main script again.
_START = "import json, sys; sys.path[:] = json.loads(sys.argv[1]); from {} import main; main(*sys.argv[2:])"
_STREAMS: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
_ONE_THREAD = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"), "1"
)


def launch(module: str, *arguments: object, **options: Any) -> "subprocess.Popen[bytes]":
    """Run the module's `main`, in a session of its own so that Ctrl-C reaches only the parent."""
    path = json.dumps([os.path.abspath(entry) for entry in sys.path])
    return subprocess.Popen(
        [sys.executable, "-P", "-c", _START.format(module), path, *map(str, arguments)],
        env=os.environ | _ONE_THREAD,
        start_new_session=True,
        **_STREAMS | options,
    )
