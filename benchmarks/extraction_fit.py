"""Fits the linear model that tells lists from content. Run it to rewrite crawler/analysis/page/weights.py."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from benchmarks import extraction_data as data
from benchmarks.measure import ROOT
from crawler.analysis.page import listing, main_text
from crawler.web.decoding import decode

Floats = NDArray[np.float64]


class Example(NamedTuple):
    sample: data.Sample
    page: main_text.Reading
    signs: list[float]


def example(sample: data.Sample) -> Example:
    page = main_text.read(decode(sample.body, data.UTF8))
    has_text = any(block.text for block in page.blocks)
    return Example(sample, page, list(listing.signs(page).values()) if has_text else [])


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
    heading = '"""Written by `python -m benchmarks.extraction_fit`."""'
    (ROOT / "crawler/analysis/page/weights.py").write_text(
        f"{heading}\n\nLIST = {tuple(fit_list(examples))}\n"
    )


if __name__ == "__main__":
    folder = Path(os.environ["OPIC_TEST_DATA"])
    write([example(sample) for sample in data.articles(folder) + data.page_types(folder)])
