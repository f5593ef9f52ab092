"""The analyser's quality on labelled pages, each judged by weights that were fitted without it."""

import os
import time
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import trafilatura

from benchmarks import extraction_data as data
from benchmarks.extraction_fit import Example, example, fit_blocks, fit_list
from benchmarks.measure import print_table
from crawler.analysis.page import analyse_page, listing, main_text, render

MANUALS = ("/usr/share/doc/python3.11/html", "/usr/share/doc/postgresql-doc-15/html")


def held_out_texts(examples: Sequence[Example], folds: int = 3) -> list[str]:
    fitted = [fit_blocks([e for i, e in enumerate(examples) if i % folds != k]) for k in range(folds)]
    return [render.text(main_text.choose(e.page, fitted[i % folds])) for i, e in enumerate(examples)]


def held_out_list_accuracy(examples: Sequence[Example]) -> float:
    """Balanced accuracy, leaving one page out at a time."""
    judged = [e for e in examples if e.sample.label not in ("news", "forum")]
    found = [listing.is_list(e.page, fit_list([o for o in examples if o is not e])) for e in judged]
    return data.balanced_accuracy(found, [e.sample.label in data.LISTS for e in judged])


def print_unseen(directory: Path) -> None:
    """The shipped analyser on sites that played no part in fitting or designing it."""
    samples = data.page_types(directory, "page-types-check")
    ours = [(analyse_page(s.body, "text/html", data.URL)["text"], s.text) for s in samples]
    theirs = [(trafilatura.extract(s.body) or "", s.text) for s in samples]
    articles = [at for at, sample in enumerate(samples) if sample.label == "article"]
    rows = [
        [
            f"{len(chosen)} {name}",
            *(f"{data.f1([pairs[at] for at in chosen]):.3f}" for pairs in (ours, theirs)),
        ]
        for name, chosen in (("articles", articles), ("pages of all types", list(range(len(samples)))))
    ]
    print_table(["Unseen sites", "Main text F1", "trafilatura's defaults"], rows)


def main() -> None:
    if not (directory := os.environ.get("OPIC_TEST_DATA")):
        print("Skipped: OPIC_TEST_DATA is not set.\n")
        return
    samples = data.articles(Path(directory)) + data.page_types(Path(directory))
    examples = [example(sample) for sample in samples]
    texts = held_out_texts(examples), [trafilatura.extract(sample.body) or "" for sample in samples]
    labels = sorted({sample.label for sample in samples})
    groups = {label: {label} for label in labels} | {"all but news": set(labels) - {"news"}}
    rows = []
    for name, group in groups.items():
        pairs = (
            [(t, s.text) for t, s in zip(found, samples, strict=True) if s.label in group] for found in texts
        )
        rows.append([name, *(f"{data.f1(each):.3f}" for each in pairs)])
    print_table(["Pages", "Main text F1, held out", "trafilatura's defaults"], rows)
    print_unseen(Path(directory))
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
