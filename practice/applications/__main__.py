"""Serves a real web application on loopback until it is stopped, and prints its seed URL."""

import argparse
import contextlib
import signal
import sys
import tempfile
from pathlib import Path

from practice.applications import APPLICATIONS


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m practice.applications", description=__doc__)
    parser.add_argument("name", choices=APPLICATIONS)
    parser.add_argument("--directory", type=Path, help="where to build it, or where it was built before")
    args = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with (
            contextlib.suppress(KeyboardInterrupt),
            tempfile.TemporaryDirectory() as temporary,
            APPLICATIONS[args.name](args.directory or Path(temporary)).serve() as served,
        ):
            print(served.seed, flush=True)
            print(f"Requests are logged in {served.log_file}", file=sys.stderr)
            signal.pause()
    except (OSError, RuntimeError) as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
