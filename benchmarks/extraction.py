"""The analyser's quality on labelled pages and on manuals."""

import os
import time
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import trafilatura

from benchmarks import extraction_data as data
from benchmarks import extraction_manuals
from benchmarks.extraction_fit import Example, example, fit_list
from benchmarks.measure import print_table
from crawler.analysis.page import analyse_page, listing

MANUALS = ("/usr/share/doc/python3.11/html", "/usr/share/doc/postgresql-doc-15/html")


def held_out_list_accuracy(examples: Sequence[Example]) -> float:
    """Balanced accuracy, leaving one page out at a time."""
    judged = [e for e in examples if e.sample.label not in ("news", "forum")]
    found = [listing.is_list(e.page, fit_list([o for o in examples if o is not e])) for e in judged]
    return data.balanced_accuracy(found, [e.sample.label in data.LISTS for e in judged])


def print_quality(name: str, samples: Sequence[data.Sample]) -> None:
    """The main text's F1 by type of page, and how the declared authors and dates agree with the labels."""
    found = [analyse_page(sample.body, "text/html", data.URL) for sample in samples]
    texts = [page["text"] for page in found], [trafilatura.extract(sample.body) or "" for sample in samples]
    labels = sorted({sample.label for sample in samples})
    rows = []
    for group in [*([label] for label in labels), *([labels] if len(labels) > 1 else [])]:
        pairs = [
            [(t, s.text) for t, s in zip(each, samples, strict=True) if s.label in group] for each in texts
        ]
        kind = group[0] if len(group) == 1 else "in all"
        rows.append([f"{len(pairs[0])} {kind}", *(f"{data.f1(each):.3f}" for each in pairs)])
    print_table([name, "Main text F1", "trafilatura's defaults"], rows)
    fields: dict[str, list[tuple[str | None, str]]] = {
        "author": [(p["author"], s.author) for p, s in zip(found, samples, strict=True) if s.author],
        "published": [
            ((p["published"] or "")[:10], s.published[:10])
            for p, s in zip(found, samples, strict=True)
            if s.published
        ],
    }
    counts = [
        [field, len(both), sum(bool(ours) for ours, _ in both), sum(_agree(*pair) for pair in both)]
        for field, both in fields.items()
        if both
    ]
    if counts:
        print_table(["Field", "Labelled", "Found", "Right"], counts)


def _agree(found: str | None, label: str) -> bool:
    """Whether one holds the other: a label may name only the first author, or add a job title."""
    return bool(found and (found.casefold() in label.casefold() or label.casefold() in found.casefold()))


def main() -> None:
    extraction_manuals.main()
    if not (directory := os.environ.get("OPIC_TEST_DATA")):
        print("Skipped: OPIC_TEST_DATA is not set.\n")
        return
    news, typed = data.articles(Path(directory)), data.page_types(Path(directory))
    print_quality("News that the rules were designed on", news)
    print_quality("Pages that the rules were designed on", typed)
    print_quality("Unseen sites", data.page_types(Path(directory), "page-types-check"))
    samples = news + typed
    examples = [example(sample) for sample in samples]
    print(f"`list` against `content`, balanced accuracy, held out: {held_out_list_accuracy(examples):.3f}\n")

    manuals = [path for folder in MANUALS for path in sorted(Path(folder).rglob("*.html"))]
    samples += data.login_forms(Path(directory))
    samples += [data.Sample(path.name, path.read_bytes(), "manuals") for path in manuals]
    kinds: dict[str, Counter[str]] = {}
    seconds: dict[str, list[float]] = {}
    for sample in samples:
        started = time.process_time()
        kinds.setdefault(sample.label, Counter())[
            analyse_page(sample.body, "text/html", data.URL)["kind"]
        ] += 1
        seconds.setdefault(sample.label, []).append(time.process_time() - started)
    names = ("content", "list", "login", "error")
    print_table(
        ["Pages", *names, "Median CPU ms"],
        (
            [label, *(kinds[label][name] for name in names), round(1000 * sorted(times)[len(times) // 2])]
            for label, times in seconds.items()
        ),
    )


if __name__ == "__main__":
    main()
