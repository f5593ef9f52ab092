"""Starting a Python process from any parent, and exchanging messages with it over pipes."""

import json
import os
import subprocess
import sys
from typing import IO

# Unlike multiprocessing, this neither forks a threaded parent nor runs its main script again.
_START = "import json, sys; sys.path[:] = json.loads(sys.argv[1]); from {} import main; main(*sys.argv[2:])"
_ONE_THREAD = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"), "1"
)


def launch(module: str, *arguments: object) -> "subprocess.Popen[bytes]":
    """Run the module's `main`, in a session of its own so that Ctrl-C reaches only the parent."""
    path = json.dumps([os.path.abspath(entry) for entry in sys.path])
    return subprocess.Popen(
        [sys.executable, "-P", "-c", _START.format(module), path, *map(str, arguments)],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        env=os.environ | _ONE_THREAD,
        start_new_session=True,
    )


def send(pipe: IO[bytes], document: object, data: bytes = b"") -> None:
    for part in json.dumps(document, ensure_ascii=False).encode(errors="replace"), data:
        pipe.write(len(part).to_bytes(8, "little"))
        pipe.write(part)
    pipe.flush()


def receive(pipe: IO[bytes]) -> tuple[dict[str, object], bytes]:
    """Raise EOFError if the other process has gone."""
    document, data = (_read(pipe, int.from_bytes(_read(pipe, 8), "little")) for _ in range(2))
    return json.loads(document), data


def _read(pipe: IO[bytes], size: int) -> bytes:
    if len(data := pipe.read(size)) < size:
        raise EOFError
    return data
