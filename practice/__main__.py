"""The demo: crawl a practice web and show its best pages."""

import shutil
import signal
import subprocess
import sys
import sysconfig
from pathlib import Path

from practice.server import serve
from practice.web import Shape

ROOT = Path(__file__).resolve().parent.parent
SHAPE = Shape(sites=20, pages=100, links=12, page_bytes=6000, latency=0.02)
STORE = "demo-data"
SEEDS = "demo-seeds.txt"


def run(command: str) -> int:
    print(f"\n$ {command}", flush=True)
    program, *words = command.split()
    return subprocess.call([Path(sysconfig.get_path("scripts"), program), *words], cwd=ROOT)


def main() -> int:
    # Ctrl-C reaches the crawler too, which stops cleanly; the best pages so far are then shown.
    signal.signal(signal.SIGINT, lambda *_: None)
    shutil.rmtree(ROOT / STORE, ignore_errors=True)
    with serve(SHAPE) as web:
        print(f"Serving a practice web on loopback: {SHAPE.sites} sites of {SHAPE.pages} pages each.")
        (ROOT / SEEDS).write_text("\n".join(web.seeds) + "\n")
        try:
            return run(
                f"scrapy crawl opic -a seeds={SEEDS} -a store={STORE} -a max_pages=300 -s DOWNLOAD_DELAY=0.1"
            ) or run(f"opic top --by value --store {STORE}")
        finally:
            (ROOT / SEEDS).unlink()


if __name__ == "__main__":
    sys.exit(main())
