"""What the commands that read a whole store cost, and loading a long list of seeds."""

import os
import pty
import re
import subprocess
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from benchmarks.measure import SCRIPTS, print_table, run
from crawler.store.store import Store
from practice.loopback import nth_address
from practice.nginx import nginx

_COMMANDS = {
    "rank": ["rank"],
    "export --all": ["export", "--all", "-o", os.devnull],
    "verify": ["verify"],
}


def _url_count(directory: Path) -> int:
    with Store(directory) as store:
        return store.pages.count


def _shows_progress(command: Sequence[object]) -> bool:
    ours, theirs = pty.openpty()
    shown, words, env = b"", list(map(str, command)), os.environ | {"TERM": "xterm"}
    with subprocess.Popen(words, stdout=subprocess.DEVNULL, stderr=theirs, env=env):
        os.close(theirs)
        with suppress(OSError):  # how Linux ends a terminal's output
            while data := os.read(ours, 1 << 16):
                shown += data
    os.close(ours)
    return re.search(rb"\d%", shown) is not None


def print_commands(stores: Sequence[Path]) -> None:
    rows = []
    for label, words in _COMMANDS.items():
        commands = [[SCRIPTS / "opic", *words, "--store", store] for store in stores]
        progress = "yes" if _shows_progress(commands[0]) else "no"
        for store, command in zip(stores, commands, strict=True):
            cost, urls = run(command, store.parent), _url_count(store)
            figures = f"{cost.cpu:.1f}", f"{cost.cpu / urls * 1e6:.1f}", f"{cost.memory / 1e6:.0f}"
            rows.append([f"`opic {label}`", f"{urls:,}", *figures, progress])
    print_table(
        ["command", "URLs", "CPU, s", "µs per URL", "peak memory, MB", "progress on a terminal"], rows
    )


def print_seeds(counts: Sequence[int]) -> None:
    rows = []
    for count in counts:
        with tempfile.TemporaryDirectory() as name:
            directory = Path(name)
            (directory / "site").mkdir()
            (directory / "site/index.html").write_text("<title>Every seed</title>")
            with nginx({nth_address(0, 3): directory / "site"}) as server:
                with (directory / "seeds.txt").open("w") as file:
                    file.writelines(f"{server.seeds[0]}?article={number}\n" for number in range(count))
                cost = run([SCRIPTS / "opic", "crawl", "seeds.txt", "-a", "max_pages=1"], directory)
            if (loaded := _url_count(directory / "crawl-data")) != count:
                raise RuntimeError(f"{loaded:,} of {count:,} seeds were loaded")
        rows.append([f"{count:,}", f"{cost.cpu:.1f}", f"{cost.memory / 1e6:.0f}"])
    print_table(["seeds given to `opic crawl`", "CPU, s", "peak memory, MB"], rows)
