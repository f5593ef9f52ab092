"""The labelled pages that the analyser is measured on, and the measures."""

import json
import lzma
import re
import tarfile
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

LISTS = ("listing", "collection")
UTF8 = "text/html; charset=utf-8"
URL = "http://127.0.0.1/page"  # the true address would give the kind away


class Sample(NamedTuple):
    name: str
    body: bytes
    label: str
    text: str = ""
    author: str | None = None
    published: str | None = None


def articles(data: Path) -> list[Sample]:
    truth = json.loads((data / "articles/ground-truth.json").read_bytes())
    bodies = _bodies(data / "articles")
    return [Sample(name, body, "news", truth[name]["articleBody"]) for name, body in bodies.items()]


def page_types(data: Path, folder: str = "page-types") -> list[Sample]:
    bodies = _bodies(data / folder)
    rows = map(json.loads, lzma.decompress((data / folder / "labels.jsonl.xz").read_bytes()).splitlines())
    return [
        Sample(
            r["id"], bodies[r["id"]], r["page_type"], r["main_content"] or "", r["author"], r["publish_date"]
        )
        for r in rows
    ]


def login_forms(data: Path) -> list[Sample]:
    """`login` pages have a login form and an address that says so, which the analyser never sees."""
    bodies, samples = _bodies(data / "login-forms"), []
    for row in map(json.loads, (data / "login-forms/labels.jsonl").read_bytes().splitlines()):
        named = re.search(r"log[-_]?[io]n|sign[-_]?in|connexion|auth\b", row["url"], re.IGNORECASE)
        label = ("login" if named else "form elsewhere") if row["has_login_form"] else "no form"
        name = row["file"].removesuffix(".html")
        samples.append(Sample(name, bodies[name], label))
    return samples


def f1(pairs: Iterable[tuple[str, str]]) -> float:
    """For (found, true) texts: precision and recall of 4-word shingles, each averaged over pages, then F1."""
    precisions, recalls = [], []
    for texts in pairs:
        found, true = map(shingles, texts)
        shared = (found & true).total()
        if found:
            precisions.append(shared / found.total())
        if true:
            recalls.append(shared / true.total())
    precision, recall = fmean(precisions or [0]), fmean(recalls or [0])
    return 2 * precision * recall / (precision + recall or 1)


def shingles(text: str) -> Counter[tuple[str, ...]]:
    words = re.findall(r"\w+", text)
    return Counter(tuple(words[i : i + 4]) for i in range(max(1, len(words) - 3)) if words)


def balanced_accuracy(found: Sequence[bool], true: Sequence[bool]) -> float:
    pairs = list(zip(found, true, strict=True))
    return fmean(fmean(f == t for f, t in pairs if t == side) for side in (False, True))


def _bodies(folder: Path) -> dict[str, bytes]:
    with tarfile.open(folder / "html.tar.xz") as archive:
        return {Path(m.name).stem: file.read() for m in archive if (file := archive.extractfile(m))}
