"""How often pages change, and what a revisit is worth. Changes are taken to be a Poisson process.

The arrays are blocks of page records, as `RecordFile.scan` gives them, and rates are per second.
"""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from crawler.frontier.config import Intervals

Array = NDArray[Any]
Pages = Array | Mapping[str, Array]

_PRIOR_CHANGES = 1.0  # the site's rate weighs as much as seeing this many changes on the page itself
_DUE_CHANGES = 0.2  # expected since the last visit, for a page of average importance
_STEPS = 6


def site_rates(changes: Array, watched_seconds: Array, intervals: Intervals) -> Array:
    """The rates start from a guess of one change in a span between the two intervals."""
    # Whoever sets a shortest interval below the default expects pages that change as much sooner.
    haste = min(intervals.shortest / Intervals.shortest, 1.0)
    span = 4 * max(haste * math.sqrt(intervals.shortest * intervals.longest), intervals.shortest)
    rates: Array = (changes + 1) / (watched_seconds + span)
    return rates


def change_rates(pages: Pages, prior: Array, intervals: Intervals) -> Array:
    """Cho and Garcia-Molina's estimate, with a gamma prior whose mean is `prior`.

    A visit shows only whether a page changed, not how often. With X changed intervals of mean length t,
    the likeliest rate r solves X t / (exp(r t) - 1) = the unchanged time, which allows for missed changes.
    """
    changes, quiet = pages["changes"].astype(float), pages["quiet_seconds"].astype(float)
    watched = pages["last_visit"].astype(float) - pages["first_visit"]
    length = np.maximum(watched - quiet, 1) / np.maximum(changes, 1)
    exposure = quiet + _PRIOR_CHANGES / prior
    rates = (changes + _PRIOR_CHANGES) / (exposure + changes * length / 2)
    for _ in range(_STEPS):
        # Expectation-maximisation: a changed interval counts for the time until its first change.
        x = np.clip(rates * length, 1e-6, 50)
        rates = (changes + _PRIOR_CHANGES) / (exposure + changes * length * (1 / x - 1 / np.expm1(x)))
    capped: Array = np.minimum(rates, 1 / intervals.shortest)  # no revisit could tell faster ones apart
    return capped


def worth(importance: Array, rates: Array, ages: Array) -> Array:
    """The freshness gained by revisiting now. Always taking the largest is the best use of a fixed rate.

    It levels off at importance / rate: a page that changes all the time is stale again at once.
    """
    x = np.minimum(rates * ages, 50)
    gained: Array = importance / rates * np.where(x < 1e-4, x * x / 2, -np.expm1(-x) - x * np.exp(-x))
    return gained


def due_ages(relative_importance: Array, rates: Array, intervals: Intervals) -> Array:
    """The age below which a page is not revisited, even when the crawl is idle."""
    ages = _DUE_CHANGES / rates / np.sqrt(np.maximum(relative_importance, 1))
    due: Array = np.clip(ages, intervals.shortest, intervals.longest)
    return due
