"""The space that versions take: ten refreshes, each after an edit of 1% of the words of a third of the pages.

The pages are the Python and PostgreSQL manuals. Every other refresh is killed, verified and resumed.
"""

import re
import shutil
import subprocess
import tempfile
import time
from pathlib import Path
from random import Random

from benchmarks.measure import SCRIPTS, crawl_command, environment, print_table, run
from crawler.store.store import CATALOG, CONTENT, PAGES, SITES, Store
from practice.manuals import POSTGRESQL, PYTHON
from practice.nginx import nginx

REFRESHES = 10
_TAG_OR_WORD = re.compile(rb"<(script|style)\b.*?</\1>|<[^>]*>|&#?\w+;|(?P<word>\w+)", re.DOTALL)


def edit(path: Path, random: Random) -> None:
    """Replace 1% of the words, at random places, with other words of the page."""
    data = bytearray(path.read_bytes())
    words = [found.span() for found in _TAG_OR_WORD.finditer(data) if found["word"]]
    chosen = sorted(random.sample(words, max(1, round(len(words) / 100))), reverse=True)
    others = [data[slice(*span)] for span in random.choices(words, k=len(chosen))]
    for (start, end), word in zip(chosen, others, strict=True):
        data[start:end] = word
    path.write_bytes(data)


def kill_midway(command: list[object], directory: Path, growth: int) -> None:
    log = directory / "crawl-data/crawl.log"
    size, words = log.stat().st_size, [str(word) for word in command]
    with subprocess.Popen(words, cwd=directory, env=environment(), stderr=subprocess.DEVNULL) as process:
        while log.stat().st_size < size + growth:
            if process.poll() is not None:
                raise RuntimeError("the refresh ended before it could be killed")
            time.sleep(0.01)
        process.kill()


def sizes(directory: Path) -> tuple[int, int]:
    files = {
        name: (directory / "crawl-data" / name).stat().st_size for name in (CONTENT, CATALOG, PAGES, SITES)
    }
    return files[CONTENT], sum(files.values())


def main() -> None:
    random = Random(1)
    with tempfile.TemporaryDirectory() as name:
        kept, latest = Path(name, "kept"), Path(name, "latest")
        kept.mkdir()
        latest.mkdir()
        roots = {
            f"127.0.0.{number}": shutil.copytree(
                manual.directory, Path(name, manual.package), ignore_dangling_symlinks=True
            )
            for number, manual in enumerate((PYTHON, POSTGRESQL), 2)
        }
        pages = sorted(path for root in roots.values() for path in root.rglob("*.html"))
        with nginx(roots) as server:
            run(crawl_command(kept, server.seeds, f"-aversions={REFRESHES}"), kept)
            refresh = crawl_command(kept, server.seeds, "-amode=refresh")
            for number in range(REFRESHES):
                for path in random.sample(pages, len(pages) // 3):
                    edit(path, random)
                if number % 2:
                    kill_midway(refresh, kept, random.randrange(5_000, 60_000))
                    run([SCRIPTS / "opic", "verify"], kept)
                run(refresh, kept)
            run([SCRIPTS / "opic", "verify"], kept)
            run(crawl_command(latest, server.seeds), latest)
        with Store(kept / "crawl-data") as store:
            count = sum(len(store.versions.of(doc_id)) for doc_id in store.versions.doc_ids())
        print(f"{count:,} versions of {len(pages):,} pages, after {REFRESHES * (len(pages) // 3):,} edits\n")
        rows = [("The latest alone, crawled anew", sizes(latest)), ("All versions", sizes(kept))]
        for directory in (latest, kept):
            run([SCRIPTS / "opic", "compact"], directory)
        rows += [("The latest alone, compacted", sizes(latest)), ("All versions, compacted", sizes(kept))]
    print_table(
        ["Store", CONTENT, "With records and catalog"],
        [
            [
                label,
                *(
                    f"{size / 1e6:.2f} MB, {size / base:.2f}×"
                    for size, base in zip(found, rows[at & 2][1], strict=True)
                ),
            ]
            for at, (label, found) in enumerate(rows)
        ],
    )


if __name__ == "__main__":
    main()
