"""Search: how well it ranks against plain BM25, and how soon it answers on 100,000 pages.

`python -m benchmarks.search [quality|tune|speed] [DIR]` runs one part, and keeps its stores in DIR.
"""

import itertools
import random
import sqlite3
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from statistics import fmean, median, stdev
from typing import Any
from unittest.mock import patch

import numpy as np
from numpy.typing import NDArray

from benchmarks.measure import crawl_command, print_table, run
from benchmarks.search_judges import Judged, postgresql_queries, python_queries
from crawler.analysis.results import Result, Results, failure, originals
from crawler.analysis.runner import analysed
from crawler.analysis.search import database, model, ranking, terms, vectors
from crawler.analysis.search.query import parse
from crawler.analysis.search.updating import current_index
from crawler.api import open_store
from crawler.store.index import fingerprint
from crawler.store.records import State
from crawler.store.store import Store
from crawler.web.urls import split
from practice.manuals import POSTGRESQL, PYTHON, Manual
from practice.nginx import nginx

PAGES = 100_000
WORDS_A_PAGE = 400
EMBEDDING_SECONDS = 15
TITLE_WEIGHTS = (1, 3, 10, 30, 100)
TIMED: list[tuple[str, dict[str, Any]]] = [
    ("asyncio", {}),
    ("os.path.join", {}),
    ("__init__", {}),
    ("function", {}),
    ("the", {}),
    ("the", {"site": "site7.test"}),
    ("file -the", {}),
    ("how to read a file", {}),
    ('"of the"', {}),
    ("What is the difference between a list and a tuple, and when should I use each of them?", {}),
    ("how to read a file", {"semantic": True}),
]

Finder = Callable[[str], list[str]]  # the paths of the first ten pages


def crawled(manual: Manual, scratch: Path) -> Path:
    """A store of the manual without its index, which is the judge, and without its pages' sources."""
    directory = scratch / manual.package
    if not directory.exists():
        directory.mkdir(parents=True)
        with nginx({"127.0.0.1": manual.directory}) as server:
            deny = "deny=genindex|bookindex|_sources|_downloads"
            run(crawl_command(directory, [server.seeds[0] + manual.home], "-a", deny), directory)
    return directory / "crawl-data"


def results_of(store: Store) -> list[tuple[str, Result]]:
    pages = analysed(store, map(store.pages.__getitem__, originals(store)))
    return [(split(store.index.url(page))[1], result) for page, result in pages if result]


def reciprocal_ranks(find: Finder, judged: Judged) -> list[float]:
    return [
        next((1 / place for place, path in enumerate(find(query), 1) if path in right), 0)
        for query, right in judged.items()
    ]


def ours(store: Store, judged: Judged) -> list[float]:
    def find(query: str) -> list[str]:
        found = ranking.Ranking(db, parse(query)).best(store, 10)
        return [split(store.index.url(page))[1] for _, page, _ in found]

    with current_index(store, lambda *_: None) as db:
        return reciprocal_ranks(find, judged)


def baselines(store: Store, judged: Judged) -> Iterator[tuple[list[float], str]]:
    """FTS5's BM25 over the same titles and texts, in each of its usual forms."""

    def find(db: sqlite3.Connection, operator: str, weight: int, query: str) -> list[str]:
        expression = f" {operator} ".join(f'"{word}"' for word in query.split() if terms.tokens(word))
        best = f"SELECT rowid FROM pages(?) ORDER BY bm25(pages, {weight}, 1) LIMIT 10"
        return [results[number - 1][0] for (number,) in db.execute(best, (expression,))]

    results = results_of(store)
    for name, tokenizer in (
        ("plain", "unicode61"),
        ("stemmed", "porter"),
        ("whole names", "unicode61 tokenchars _"),
    ):
        db = sqlite3.connect(":memory:")
        db.execute(f"CREATE VIRTUAL TABLE pages USING fts5(title, text, tokenize='{tokenizer}')")
        db.executemany("INSERT INTO pages VALUES (:title, :text)", (result for _, result in results))
        for operator, weight in itertools.product(("AND", "OR"), TITLE_WEIGHTS):
            ranks = reciprocal_ranks(partial(find, db, operator, weight), judged)
            yield ranks, f"{name}, {operator}, title × {weight}"


def quality(scratch: Path) -> None:
    rows = []
    for name, manual, judged in (
        ("Python, the half kept back", PYTHON, python_queries()[1]),
        ("PostgreSQL, not tuned on", POSTGRESQL, postgresql_queries()),
    ):
        with Store(crawled(manual, scratch)) as store:
            ranks = ours(store, judged)
            plain, form = max(baselines(store, judged), key=lambda found: sum(found[0]))
        gains = [one - other for one, other in zip(ranks, plain, strict=True)]
        gain = f"{fmean(gains):+.3f} ± {1.96 * stdev(gains) / len(gains) ** 0.5:.3f}"
        rows.append([name, f"{len(judged):,}", f"{fmean(ranks):.3f}", f"{fmean(plain):.3f} ({form})", gain])
    print_table(["Manual", "Queries", "opic", "Best plain BM25", "Gain"], rows)


def tune(scratch: Path) -> None:
    judged, rows = dict(random.Random(1).sample(sorted(python_queries()[0].items()), 1500)), []
    with Store(crawled(PYTHON, scratch)) as store:
        for weights in itertools.product((0, 0.15, 0.3, 0.5), (0, 0.2, 0.4, 0.6)):
            ranking.LABEL_WEIGHT, ranking.VALUE_WEIGHT = weights
            rows.append([*weights, f"{fmean(ours(store, judged)):.3f}"])
    print_table(["Labels", "Value", "MRR on the tuning half"], rows)


def fill(directory: Path, sources: Iterable[Result]) -> None:
    """Each page is a random passage of a manual, with its analysis ready made and ten links."""
    chance, words = random.Random(1), " ".join(result["text"] for result in sources).split(" ")

    def passage(length: int) -> str:
        start = chance.randrange(len(words) - length)
        return " ".join(words[start : start + length])

    def url(number: int) -> str:
        return f"http://site{number % 100}.test/{number}"

    with Store(directory, create=True) as store, Results(store) as results:
        for number in range(PAGES):
            site, path = split(url(number))
            page = store.add_page(store.site_named(site).id, fingerprint(url(number)), path)
            page.media_type, page.history = store.labels.number("text/html"), chance.paretovariate(2)
            store.contents.put_body(page, f"<p>The text of page {number}".encode())
            store.set_state(page, State.FETCHED)
            links = [{"url": url(chance.randrange(PAGES)), "anchor": passage(3)} for _ in range(10)]
            heading, text = {"text": passage(8), "anchor": ""}, passage(WORDS_A_PAGE)
            markdown = f"# {' '.join(heading['text'].split())}\n\n{text}"
            texts = {"title": passage(6), "text": text, "markdown": markdown, "headings": [heading]}
            results.put(page, failure("") | texts | {"links": links, "language": "en", "kind": "content"})
            if store.commit_due:
                store.commit()


def embed(directory: Path) -> None:
    """Time the model on the first pages. The others get random vectors, which cost as much to compare."""
    loaded, chance, embedded = model.load(model.DEFAULT), np.random.default_rng(1), []

    def counted(text: str) -> NDArray[Any]:
        embedded.append(text)
        return of_passage(text)

    of_passage, started = loaded.of_passage, time.perf_counter()
    with patch.object(loaded, "of_passage", counted):
        vectors.update(directory, loaded, lambda *_: None, EMBEDDING_SECONDS)
    if embedded:
        print(f"Embedding took {(time.perf_counter() - started) / len(embedded) * 1000:.0f} ms a passage.")
    width = len(loaded.of_query(""))
    with patch.object(loaded, "of_passage", lambda _: chance.standard_normal(width) / width**0.5):
        vectors.update(directory, loaded, lambda *_: None)
    passages = len(vectors.similarities(directory, loaded, "").cosines)
    size = (directory / database.EMBEDDINGS.name).stat().st_size
    print(f"The vectors of {passages:,} passages take {size / 1e6:.0f} MB.\n")


def timed(directory: Path, words: str, filters: dict[str, Any]) -> list[str]:
    """The median of five answers, each through a new reader, which checks that the index is current."""
    cpu, wall = [], []
    for _ in range(5):
        with open_store(directory) as reader:
            started = time.process_time(), time.perf_counter()
            assert len(reader.search(words, **filters)) == 10
            cpu.append(time.process_time() - started[0])
            wall.append(time.perf_counter() - started[1])
    return [f"{median(times) * 1000:.0f}" for times in (cpu, wall)]


def speed(scratch: Path) -> None:
    if not (directory := scratch / "large").exists():
        with Store(crawled(PYTHON, scratch)) as store:
            fill(directory, (result for _, result in results_of(store)))
    started = time.process_time()
    with Store(directory) as store, current_index(store, lambda *_: None):
        seconds, size = time.process_time() - started, (directory / database.NAME).stat().st_size
    print(
        f"Updating the index of {PAGES:,} pages took {seconds:.0f} CPU-seconds. It has {size / 1e6:.0f} MB."
    )
    embed(directory)
    rows = [[f"`{words}`", ", ".join(more), *timed(directory, words, more)] for words, more in TIMED]
    with Store(directory, write=True):
        rows.append(["`the`", "while a writer has the store", *timed(directory, "the", {})])
    print_table(["Query", "With", "CPU ms", "Wall ms"], rows)


def main() -> None:
    parts = {"quality": quality, "tune": tune, "speed": speed}
    with tempfile.TemporaryDirectory() as scratch:
        for name in sys.argv[1:2] or ["quality", "speed"]:
            parts[name](Path(sys.argv[2] if sys.argv[2:] else scratch).resolve())


if __name__ == "__main__":
    main()
