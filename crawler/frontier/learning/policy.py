"""What to do with a queued URL, given what its family has brought."""

import math
from collections.abc import Mapping
from typing import NamedTuple

from crawler.frontier.admission import STEERED
from crawler.frontier.config import FrontierConfig
from crawler.frontier.learning import parameters
from crawler.frontier.learning.site_model import PRODUCTIVE, SetAside, SiteModel, Stats, Visit
from crawler.store.records import LARGEST_DISCOUNT
from crawler.web.families import Family, family_of, is_dated
from crawler.web.scope import host_key

_DEFERRALS_A_FETCH = 20
_SPARE_DEFERRALS = 5000
_FEW_PATTERNS = 400
_FEW_FOLDERS = 8
_LEAST_CONTRAST = 0.1
# Where a site has shown hardly any text, text says little about its pages, so it gets far more patience.
_SUBSTANTIAL_PAGES = 3
_TEXTLESS_PATIENCE = 20
_TEXTLESS_DEPTH = 25
# A chain of pages with one new figure each may be a gauge's readings, or count without end.
_COUNTING_PATIENCE = 3  # times that of a calendar


class Estimate(NamedTuple):
    score: float  # expected of the URL, from 0 to 1
    patterns: list[str]  # those whose record may set it aside, the most telling first
    record: Stats | None = None  # the one that the score rests on


class YieldPolicy:
    """Judges a URL when it reaches the head of its site's queue, so no queue is ever rewritten."""

    def __init__(self, config: FrontierConfig) -> None:
        self.steered: dict[str, dict[str, str]] = {}  # `Steering.families`
        self._config = config
        self._discounts = config.rules.order == "opic" and not config.undamped

    def overrule(self, site: str, path: str) -> SetAside | int | None:
        """The verdict of `opic set` on a URL, in the form of `judge`, or None if it has none."""
        chosen = self.steered and self.steered.get(host_key(site))
        if not chosen or not (pattern := steered_pattern(chosen, family_of(path))):
            return None
        return SetAside(path, pattern, STEERED) if chosen[pattern] == "never" else 0

    def judge(
        self, model: SiteModel, path: str, depth: int, discount: int, is_listed: bool
    ) -> SetAside | int:
        """Set the URL aside, or return its discount: how often its cash is halved for its rank.

        It is fetched if that is the `discount` that it has. One that `is_listed` in a sitemap is never
        set aside.
        """
        family = family_of(path)
        score, patterns, _ = estimate(model, family)
        if not is_listed and (event := self._set_aside(model, path, family, patterns, depth)):
            return event
        wanted = min(round(-2 * math.log2(max(score, 1e-6))), LARGEST_DISCOUNT)  # cash times score squared
        # Small steps are not worth a move, and a huge barren family must not take over the crawl's time.
        if not self._discounts or wanted < discount + 2 or model.deferrals > _SPARE_DEFERRALS:
            model.deferrals = max(model.deferrals - _DEFERRALS_A_FETCH, 0)
            return discount
        model.deferrals += 1
        return wanted

    def _set_aside(
        self, model: SiteModel, path: str, family: Family, patterns: list[str], depth: int
    ) -> SetAside | None:
        if pattern := family.pairs and parameters.redundant_pattern(model, path, family):
            return None if _is_sample_due(model.stats[pattern]) else SetAside(path, pattern, parameters.RULE)
        for pattern in patterns:
            if (stats := model.stats[pattern]).counting_run >= _COUNTING_PATIENCE * max(
                self._config.max_calendar_pages, 1
            ):
                return None if _is_sample_due(stats) else SetAside(path, pattern, "calendar")
            if stats.barren_run:
                rule, patience = self._patience(model, path, family, depth)
                if stats.barren_run >= patience + min(stats.productive, patience):
                    return None if _is_sample_due(stats) else SetAside(path, pattern, rule)
        return None

    def _patience(self, model: SiteModel, path: str, family: Family, depth: int) -> tuple[str, int]:
        """The rule for this kind of URL, and how many barren pages in a row it allows."""
        config = self._config
        if is_dated(path):
            return "calendar", max(config.max_calendar_pages, 1)
        textless = model.substantial_pages < _SUBSTANTIAL_PAGES and depth <= _TEXTLESS_DEPTH
        factor = _TEXTLESS_PATIENCE if textless else 1
        if len(family.pairs) > 2:
            return "query_combinations", max(config.max_combinations, 1) * factor
        return "barren", config.max_barren_pages * factor * (1 if family.pairs else 2)


def patterns_of(family: Family) -> list[str]:
    """Every pattern that the family's URL matches, the narrowest first."""
    of_parameters = [*family.parameters, *map(parameters.pattern_for, family.parameters)]
    return [*filter(None, reversed(family.variants)), family.pattern, *of_parameters]


def steered_pattern(chosen: Mapping[str, str], family: Family) -> str | None:
    return next((pattern for pattern in patterns_of(family) if pattern in chosen), None)


def estimate(model: SiteModel, family: Family) -> Estimate:
    """A family starts from its parameters' record, and is split by the value that tells the most."""
    stats = model.stats
    parameter_patterns = [one for one in family.parameters if one in stats] if len(family.pairs) > 1 else []
    prior = min((_expected(stats[pattern], 1.0) for pattern in parameter_patterns), default=1.0)
    if not (whole := stats.get(family.pattern)):
        # Every new family gets one fetch, unless the site makes families without end.
        return Estimate(math.sqrt(prior), [] if len(stats) < _FEW_PATTERNS else parameter_patterns)
    score, best, contrast = _expected(whole, prior), None, _LEAST_CONTRAST
    for at, (variant, distinct) in enumerate(zip(family.variants, whole.distinct, strict=False)):
        if part := stats.get(variant):
            if (found := abs(part.mean - whole.mean) * part.weight / (part.weight + 1)) > contrast:
                best, contrast = part, found
        elif variant and (3 * distinct <= whole.fetched or (at < family.folders and distinct < _FEW_FOLDERS)):
            return Estimate(1.0, [])  # an untried value where there are few, as in action=view
    if best and best.mean > max(whole.mean, 0.5):
        return Estimate(_expected(best, score), [], best)
    patterns = [*(variant for variant in family.variants if variant in stats), family.pattern]
    # The longest barren run first, and among equals the pattern that says the most.
    patterns.sort(key=lambda pattern: -stats[pattern].barren_run)
    return Estimate(
        _expected(best, score) if best else score, [*patterns, *parameter_patterns], best or whole
    )


def revives(model: SiteModel, visit: Visit) -> bool:
    """Whether the visit speaks for a pattern that has URLs set aside. Ask before applying it."""
    found = [model.stats.get(pattern) for pattern, mattered in visit.comparisons if mattered]
    for path in (visit.path, *visit.referrers) if visit.score >= PRODUCTIVE else ():
        found += model.matching(family_of(path))
    return any(stats and stats.set_aside for stats in found)


def _expected(stats: Stats, prior: float) -> float:
    return min(
        (stats.total + prior) / (stats.weight + 1), 2 / (stats.barren_run + 2) if stats.barren_run > 20 else 1
    )


def _is_sample_due(stats: Stats) -> bool:
    """The gaps between samples grow, so that even a trap whose pages each have many new links ends."""
    return stats.set_aside >= 1.5 * stats.sampled_at + 10
