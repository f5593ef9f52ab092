"""Fits the analyser's two linear models. Run it to rewrite crawler/analysis/page/weights.py."""

import os
import textwrap
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from benchmarks import extraction_data as data
from benchmarks.measure import ROOT
from crawler.analysis.page import features, listing, main_text
from crawler.analysis.page.features import Floats
from crawler.web.decoding import decode


class Example(NamedTuple):
    sample: data.Sample
    page: main_text.Reading
    rows: tuple[Floats, Floats, Floats] | None  # each block's features, truth and weight
    signs: list[float]


def example(sample: data.Sample) -> Example:
    page = main_text.read(decode(sample.body, data.UTF8))
    if not page.blocks:
        return Example(sample, page, None, [])
    truth, size = np.sqrt(features.votes(page.blocks, sample.text)[0]), features.sizes(page.blocks)
    weight = size / max(
        float(size @ truth), 500, 0.1 * size.sum()
    )  # pages count alike, whatever their length
    rows = features.of_blocks(page.blocks, page.vote, page.types), truth, weight
    return Example(sample, page, rows, list(listing.signs(page).values()))


def fit_blocks(examples: Sequence[Example]) -> list[float]:
    x, y, weight = (np.concatenate(part) for part in zip(*(e.rows for e in examples if e.rows), strict=True))
    return _logistic(x, y, weight, 0.3)


def fit_list(examples: Sequence[Example]) -> list[float]:
    used = [e for e in examples if e.signs and e.sample.label != "forum"]
    y = np.array([e.sample.label in data.LISTS for e in used], float)
    news = np.array([e.sample.label == "news" for e in used])
    weight = np.where(y, 2.3, np.where(news, 0.25, 1))  # so that the two sides weigh much the same
    return _logistic(np.array([e.signs for e in used]), y, weight, 0.5)


def _logistic(x: Floats, y: Floats, weight: Floats, ridge: float) -> list[float]:
    """Weighted ridge logistic regression, by Newton's method."""
    fitted = np.zeros(x.shape[1])
    for _ in range(7):
        p = expit(x @ fitted)
        curvature = (x.T * (weight * p * (1 - p))) @ x + ridge * np.eye(len(fitted))
        fitted -= np.linalg.solve(curvature, x.T @ (weight * (p - y)) + ridge * fitted)
    return [round(float(value), 2) for value in fitted]


def write(examples: Sequence[Example]) -> None:
    lines = ['"""Written by `python -m benchmarks.extraction_fit`."""', "", "# fmt: off"]
    for name, values in (("BLOCKS", fit_blocks(examples)), ("LIST", fit_list(examples))):
        numbers = textwrap.indent(textwrap.fill(", ".join(map(str, values)), 100), "    ")
        lines += [f"{name} = (", numbers + ",", ")"]
    (ROOT / "crawler/analysis/page/weights.py").write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    folder = Path(os.environ["OPIC_TEST_DATA"])
    write([example(sample) for sample in data.articles(folder) + data.page_types(folder)])
