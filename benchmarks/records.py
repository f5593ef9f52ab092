"""Records: how well columns and prices are found in labelled pages, and how long 10,000 pages take."""

import json
import os
import random
import re
import tarfile
import tempfile
from collections.abc import Callable, Iterable, Sequence
from decimal import Decimal
from pathlib import Path
from typing import Any

from benchmarks.measure import SCRIPTS, crawl_command, print_table, run
from crawler.analysis.page import analyse_page
from crawler.api import open_store
from practice.nginx import nginx

SIZES = (1000, 10_000)

Row = dict[str, Any]


def labelled(folder: Path) -> list[tuple[Row, bytes]]:
    with tarfile.open(folder / "html.tar.xz") as archive:
        bodies = {member.name: file.read() for member in archive if (file := archive.extractfile(member))}
    return [
        (row, bodies[row["file"]])
        for row in map(json.loads, (folder / "labels.jsonl").read_bytes().splitlines())
    ]


def f1(pairs: Iterable[tuple[object, Sequence[str]]], plain: Callable[[str], object]) -> float:
    """Each pair has a found value or None, and the right values, of which any will do."""
    right = total = 0
    for found, true in pairs:
        right += found is not None and plain(str(found)) in map(plain, true)
        total += (found is not None) + bool(true)
    return 2 * right / total


def without_punctuation(text: str) -> str:
    return re.sub(r"[\W_]", "", text.casefold())


def price_f1(data: Path) -> float:
    pages = labelled(data / "products")
    products = (
        (analyse_page(body, "text/html; charset=utf-8", row["url"])["product"], row) for row, body in pages
    )
    return f1(((product and product["price"], row["price"]) for product, row in products), Decimal)


def crawled(directory: Path, pages: Iterable[tuple[str, bytes]]) -> Path:
    """Only the given pages are fetched, and none of their links."""
    (site := directory / "site").mkdir(parents=True)
    names = []
    for name, body in pages:
        (site / name).write_bytes(body)
        names.append(name)
    with nginx({"127.0.0.1": site}, "utf-8") as server:
        run(
            crawl_command(directory, (server.seeds[0] + name for name in names), "--max-depth", 0),
            directory,
            (0, 3),
        )
    return directory / "crawl-data"


def best_columns(records: dict[str, Row], labels: Sequence[Row]) -> dict[str, tuple[float, str]]:
    """For each labelled field, the F1 and the name of its best column. `records` are by file name."""
    columns = next(iter(records.values()))
    found = [records.get(Path(row["file"]).name, {}) for row in labels]
    return {
        name: max(
            (
                f1(
                    ((own.get(column), row[name]) for own, row in zip(found, labels, strict=True)),
                    without_punctuation,
                ),
                column,
            )
            for column in columns
        )
        for name in labels[0]
        if name != "file"
    }


def quality(data: Path, scratch: Path) -> None:
    pages, rows = labelled(data / "templates"), []
    for site in sorted({row["file"].partition("/")[0] for row, _ in pages}):
        own = [(row, body) for row, body in pages if row["file"].startswith(site)]
        with open_store(
            crawled(scratch / site, ((Path(row["file"]).name, body) for row, body in own))
        ) as store:
            records = {record.url.rpartition("/")[2]: record.fields for record in store.records()}
        width = len(next(iter(records.values())))
        best = best_columns(records, [row for row, _ in own])
        rows += [[site, width, name, column, f"{score:.3f}"] for name, (score, column) in best.items()]
    print_table(["Site", "Columns", "Field", "Its column", "F1"], rows)
    print(f"Price F1 on the product pages: {price_f1(data):.3f}\n")


def speed(data: Path, scratch: Path) -> None:
    """The book shop's pages again and again, each time with other digits in their text."""
    bodies = [body for row, body in labelled(data / "templates") if row["file"].startswith("book")]
    chance, rows = random.Random(1), []

    def varied(number: int) -> bytes:
        digits = bytes.maketrans(b"123456789", bytes(chance.sample(b"123456789", 9)))
        return re.sub(
            rb">[^<>]*\d[^<>]*<", lambda text: text[0].translate(digits), bodies[number % len(bodies)]
        )

    for size in SIZES:
        directory = crawled(scratch / str(size), ((f"{n}.html", varied(n)) for n in range(size))).parent
        records = run([SCRIPTS / "opic", "export", "--records", "-o", "shop.csv"], directory)
        analysis = run([SCRIPTS / "opic", "analyse"], directory)
        times = (f"{records.wall:.1f} s", f"{analysis.wall:.1f} s", f"{records.wall / analysis.wall:.2f}")
        rows.append([f"{size:,}", *times, f"{records.memory / 1e6:.0f} MB"])
    print_table(["Pages", "`export --records`", "`analyse`", "Ratio", "Peak memory of the export"], rows)


def main() -> None:
    if not (data := os.environ.get("OPIC_TEST_DATA")):
        print("Skipped: OPIC_TEST_DATA is not set.\n")
        return
    with tempfile.TemporaryDirectory() as scratch:
        quality(Path(data), Path(scratch))
        speed(Path(data), Path(scratch))


if __name__ == "__main__":
    main()
