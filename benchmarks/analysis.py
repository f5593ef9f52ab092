"""Analysis: how it scales with workers, and how well near-duplicates are found."""

import json
import os
import random
import tempfile
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from benchmarks.measure import print_table
from crawler.analysis.near_duplicates import BITS, NearDuplicates, simhash
from crawler.analysis.results import Results, originals
from crawler.analysis.runner import analyse_store, analysed
from crawler.store.index import fingerprint
from crawler.store.records import State
from crawler.store.store import Store
from practice.manuals import CHINESE, POSTGRESQL, PYTHON

Document = dict[str, Any]


def fill(directory: Path, files: Iterable[Path]) -> None:
    with Store(directory, create=True) as store:
        site = store.site_named("http://manuals.test")
        for file in files:
            page = store.add_page(site.id, fingerprint(f"http://manuals.test{file}"), str(file))
            page.media_type = store.labels.number("text/html")
            store.contents.put_body(page, file.read_bytes())
            store.set_state(page, State.FETCHED)


def edited(text: str, share: float, chance: random.Random) -> str:
    """Replace, drop or insert that share of the words at scattered places, and add a dateline."""
    spaced = text.count(" ") > len(text) / 12
    words = text.split() if spaced else list(text)
    for _ in range(max(1, round(share * len(words)))):
        at, new = chance.randrange(len(words)), f"w{chance.randrange(10**6)}"
        words[at : at + 1] = chance.choice([[new], [], [words[at], new]])
    return (" " if spaced else "").join(words) + f"\nUpdated {chance.randrange(1, 29)} May"


def accuracy(name: str, documents: list[Document]) -> Iterator[list[object]]:
    """Every document is distinct, and has one edited copy under the same title."""
    kept = [found | {"simhash": bits} for found in documents if (bits := simhash(found["text"]))]
    for share in (0.01, 0.03, 0.05):
        chance = random.Random(1)
        with NearDuplicates() as index:
            merged = [index.first_like(number, found) for number, found in enumerate(kept, 1)]
            wrong, right = sum(map(bool, merged)), 0
            for number, found in enumerate(kept, 1):
                copy = found | {"simhash": simhash(edited(found["text"], share, chance))}
                first = index.first_like(-number, copy)
                right += first == number
                wrong += first not in (None, number)
        scores = [f"{right / (right + wrong):.3f}", f"{right / len(documents):.3f}", sum(map(bool, merged))]
        yield [name, len(documents), len(documents) - len(kept), f"{share:.0%}", *scores]


def speed(directory: Path) -> Iterator[list[object]]:
    rates = []
    for workers in (1, 2):
        with Store(directory) as store:
            with Results(store) as results:
                results.expire()
            started = time.perf_counter()
            pages = analyse_store(store, lambda *_: None, workers)
            rates.append(pages / (time.perf_counter() - started))
        yield [workers, pages, f"{rates[-1]:.1f}", f"{rates[-1] / rates[0]:.2f}"]


def index_speed(pages: int) -> list[object]:
    chance, started = random.Random(1), time.perf_counter()
    with NearDuplicates() as index:
        for number in range(1, pages + 1):
            index.first_like(number, {"simhash": chance.randbytes(BITS // 8).hex()})
    return [f"{pages:,}", f"{pages / (time.perf_counter() - started):,.0f}"]


def texts(directory: Path) -> list[Document]:
    with Store(directory) as store:
        pages = analysed(store, map(store.pages.__getitem__, originals(store)))
        return [{"title": found["title"], "text": found["text"]} for _, found in pages if found]


def main() -> None:
    sets: dict[str, list[Document]] = {}
    with tempfile.TemporaryDirectory() as scratch:
        for manual, pattern in (POSTGRESQL, "*.html"), (PYTHON, "*.html"), (CHINESE, "*.zh-cn.html"):
            if manual.installed:
                fill(directory := Path(scratch, manual.package), sorted(manual.directory.rglob(pattern)))
                if manual is POSTGRESQL:
                    print_table(["Workers", "Pages", "Pages a second", "Speed-up"], speed(directory))
                sets[manual.package] = texts(directory)
    if data := os.environ.get("OPIC_TEST_DATA"):
        articles = json.loads(Path(data, "articles", "ground-truth.json").read_text())
        sets["articles"] = [{"title": key, "text": found["articleBody"]} for key, found in articles.items()]
    heading = ["Set", "Pages", "Too short", "Words edited", "Precision", "Recall", "Distinct pages merged"]
    print_table(heading, [row for name, documents in sets.items() for row in accuracy(name, documents)])
    print_table(["Pages indexed", "Pages a second"], [index_speed(100_000)])


if __name__ == "__main__":
    main()
