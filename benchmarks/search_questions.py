"""Search by question: nDCG@10 on XQuAD against plain BM25, and how often a hit is the right passage.

`python -m benchmarks.search_questions [DIR]` keeps its stores in DIR.
"""

import json
import lzma
import os
import re
import sqlite3
import sys
import tempfile
from collections.abc import Callable, Sequence
from html import escape
from math import log2
from pathlib import Path
from statistics import fmean
from typing import Any

from benchmarks.measure import crawl_command, print_table, run
from crawler.api import Hit, open_store
from practice.nginx import nginx

LANGUAGES = {"en": "English", "ru": "Russian", "zh": "Chinese"}
PARAGRAPHS_A_LONG_PAGE = 20

Row = dict[str, Any]


def read(folder: Path, language: str, part: str) -> list[Row]:
    with lzma.open(folder / f"xquad-{language}.{part}.jsonl.xz") as file:
        return list(map(json.loads, file))


def crawled(directory: Path, language: str, paragraphs: Sequence[Row], step: int) -> Path:
    """A store of a site with so many paragraphs on each page, each under its article's title."""
    if not directory.exists():
        (site := directory / "site").mkdir(parents=True)
        groups = {at: paragraphs[at : at + step] for at in range(0, len(paragraphs), step)}
        for at, group in groups.items():
            title = escape(group[0]["title"]) if step == 1 else "Notes"
            body = "".join(
                f"<h2 id={one['id']}>{escape(one['title'])}</h2><p>{escape(one['text'])}" for one in group
            )
            page = f"<html lang={language}><meta charset=utf-8><title>{title}</title><main>{body}</main>"
            (site / f"p{at}.html").write_text(page)
        (site / "index.html").write_text("".join(f"<a href=p{at}.html>→</a>" for at in groups))
        with nginx({"127.0.0.1": site}) as server:
            run(crawl_command(directory, server.seeds), directory)
    return directory / "crawl-data"


def ndcg(find: Callable[[str], list[str]], questions: Sequence[Row]) -> float:
    """Each question has one right paragraph."""

    def gain(question: Row) -> float:
        found = enumerate(find(question["question"]), 2)
        return next((1 / log2(place) for place, name in found if name in question["relevant"]), 0)

    return fmean(map(gain, questions))


def plain_bm25(paragraphs: Sequence[Row], questions: Sequence[Row]) -> float:
    """FTS5's BM25 over any of the words, at its best. Chinese is cut into characters, pairs or both."""

    def score(tokenizer: str, widths: tuple[int, ...]) -> float:
        def cut(run: re.Match[str]) -> str:
            pieces = (run[0][at : at + width] for width in widths for at in range(len(run[0])))
            return f" {' '.join(pieces)} "

        def words(text: str) -> list[str]:
            return re.findall(r"[^\W_]+", re.sub("[\u4e00-\u9fff]+", cut, text))

        def find(question: str) -> list[str]:
            expression = " OR ".join(f'"{word}"' for word in dict.fromkeys(words(question.lower())))
            found = db.execute("SELECT rowid FROM pages(?) ORDER BY rank LIMIT 10", (expression,))
            return [paragraphs[number - 1]["id"] for (number,) in found]

        db = sqlite3.connect(":memory:")
        db.execute(f"CREATE VIRTUAL TABLE pages USING fts5(text, tokenize='{tokenizer}')")
        texts = (" ".join(words(f"{one['title']} {one['text']}")) for one in paragraphs)
        db.executemany("INSERT INTO pages VALUES (?)", zip(texts))
        return ndcg(find, questions)

    return max(score("porter", (1, 2)), *(score("unicode61", widths) for widths in ((1,), (2,), (1, 2))))


def ours(store: Path, questions: Sequence[Row], semantic: bool = False) -> float:
    def anchors(hits: list[Hit]) -> list[str]:
        return [hit.anchor or "" for hit in hits]

    with open_store(store) as reader:
        return ndcg(lambda question: anchors(reader.search(question, semantic=semantic)), questions)


def right_passages(store: Path, questions: Sequence[Row]) -> float:
    """The share of the questions whose first hit is the right paragraph."""
    with open_store(store) as reader:
        return fmean(
            any(hit.anchor in one["relevant"] for hit in reader.search(one["question"], top=1))
            for one in questions
        )


def main() -> None:
    if not (data := os.environ.get("OPIC_TEST_DATA")):
        print("Skipped: OPIC_TEST_DATA is not set.\n")
        return
    rows = []
    with tempfile.TemporaryDirectory() as temporary:
        scratch = Path(sys.argv[1] if sys.argv[1:] else temporary).resolve()
        for language, name in LANGUAGES.items():
            paragraphs, questions = (
                read(Path(data, "questions"), language, part) for part in ("pages", "questions")
            )
            short, long = (
                crawled(scratch / f"{language}-{step}", language, paragraphs, step)
                for step in (1, PARAGRAPHS_A_LONG_PAGE)
            )
            scores = plain_bm25(paragraphs, questions), ours(short, questions), ours(short, questions, True)
            rows.append(
                [name, *(f"{score:.3f}" for score in scores), f"{right_passages(long, questions):.0%}"]
            )
    print_table(
        ["Language", "Best plain BM25", "opic", "with `--semantic`", "Right passage first, in long pages"],
        rows,
    )


if __name__ == "__main__":
    main()
