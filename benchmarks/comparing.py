"""Comparing and diffing pages of hard shapes, at three sizes up to the largest page that is downloaded.

Each page is crawled, edited and refreshed. Meanwhile a small page of another site is asked for every 20 ms,
and the longest gap between those requests shows for how long the event loop was held.
"""

import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count, pairwise
from pathlib import Path
from random import Random

from benchmarks.measure import SCRIPTS, crawl_command, print_table, run

SIZES = (290_000, 2_900_000, 10_000_000)
Shape = Callable[[int, int, Random], str]  # a piece of the page, from its number and the page's edition

SHAPES: dict[str, Shape] = {
    "digits": lambda at, edition, chance: str(chance.randrange(10**18) + edition * (at == 5)),
    "table": lambda at, edition, chance: f"<tr><td>item {at}<td>{chance.randrange(999) + edition * (at % 2)}",
    "links": lambda at, edition, _: f'<a href="/?item#{at}">item {at + edition * (at % 2)}</a> ',
    "sponsored links": lambda at, edition, _: f'{edition * (at == 5)} <a rel="sponsored" href="/">buy</a> ',
}


def build(shape: str, size: int, edition: int) -> bytes:
    chance, pieces, length = Random(1), [], 0
    for at in count():
        pieces.append(SHAPES[shape](at, edition, chance))
        if (length := length + len(pieces[-1])) > size:
            break
    opening = "<table>" if shape == "table" else "<p>"
    return f"<!doctype html><title>{shape}</title><body><div>{opening}{''.join(pieces)}".encode()


@contextmanager
def serving(address: str, answer: Callable[[str], bytes]) -> Iterator[str]:
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            body = answer(self.path)
            self.send_response(200 if body else 404)
            self.send_header("Content-Type", "text/html")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_: object) -> None:
            pass

    with ThreadingHTTPServer((address, 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://{address}:{server.server_port}/"
        server.shutdown()


def measure(shape: str, size: int) -> list[str]:
    editions, asked = [build(shape, size, edition) for edition in (0, 1)], list[float]()

    def tick(path: str) -> bytes:
        asked.append(time.monotonic())
        return f"<p>Tick {path}".encode() if path[1:].isdigit() else b""

    with (
        tempfile.TemporaryDirectory() as name,
        serving("127.0.0.2", lambda path: editions[0] * (path == "/")) as large,
        serving("127.0.0.3", tick) as small,
    ):
        directory, opic = Path(name), SCRIPTS / "opic"
        run(crawl_command(directory, [large], "-a", "max_depth=0"), directory)
        editions.pop(0)
        refresh = [opic, "crawl", "--mode", "refresh", "--store"]
        run([opic, "backup", "second"], directory)
        compared = run([*refresh, "crawl-data", "-s", "DOWNLOAD_DELAY=0"], directory)
        diffed = run([opic, "changes", "--diff"], directory)
        ticks = [f"{small}{number}" for number in range(int(50 * compared.wall) + 50)]
        run([*refresh, "second", "-s", "DOWNLOAD_DELAY=0.02", *ticks], directory)
    held = max(later - earlier for earlier, later in pairwise(asked))
    return [f"{compared.cpu:.1f} s", f"{held:.2f} s", f"{diffed.cpu:.1f} s"]


def main() -> None:
    rows = [[shape, f"{size / 1e6:g} MB", *measure(shape, size)] for shape in SHAPES for size in SIZES]
    print_table(["Page", "Size", "CPU of the refresh", "Longest gap", "CPU of `changes --diff`"], rows)


if __name__ == "__main__":
    main()
