"""A site's URL families and those that were set aside, for the summary, `opic explain` and the console."""

from collections.abc import Mapping
from typing import NamedTuple

from crawler.export.rows import Row
from crawler.frontier.admission import YIELD_RULES
from crawler.frontier.learning.learner import steered_families
from crawler.frontier.learning.parameters import RULE, pattern_for
from crawler.frontier.learning.site_model import PRODUCTIVE, SiteModel, Stats
from crawler.frontier.learning.stored_models import stored_model
from crawler.store.store import Store
from crawler.web.families import family_of
from crawler.web.scope import host_key
from crawler.web.urls import split

# Rule: what it means, and the setting that says after how many barren pages it applies.
_RULES = {
    "calendar": ("its dated pages have stopped bringing anything new", "OPIC_MAX_CALENDAR_PAGES"),
    "query_combinations": ("its combinations of parameters bring nothing new", "OPIC_MAX_COMBINATIONS"),
    "barren": ("its pages bring nothing new", "OPIC_MAX_BARREN_PAGES"),
    "duplicate_parameter": ("this parameter changes nothing, and the page has been fetched", None),
}
_MOST_SITES = 2000
_SHOWN = 12
_FEW_FETCHES = 5
_MOST_PARTS = 8


class SetAsideFamily(NamedTuple):
    urls: int
    pattern: str
    rule: str
    example: str


def meaning(rule: str) -> str:
    return _RULES[rule][0]


def remedy(rule: str) -> str:
    setting = _RULES[rule][1]
    return (
        f"crawl again with a larger -s {setting}=, or give a URL as a seed"
        if setting
        else "give it as a seed"
    )


def families_set_aside(store: Store) -> list[SetAsideFamily]:
    """Those with the most URLs first. Of a very broad crawl, only the earliest sites are read."""
    if not YIELD_RULES & store.totals.reasons("excluded").keys():
        return []
    found, steered = [], steered_families(store)
    for site_id in store.index.sites_with_listed_pages(_MOST_SITES):
        site = store.index.site_name(site_id)
        chosen = steered.get(host_key(site), {})
        found += [
            SetAsideFamily(stats.excluded, site + pattern, stats.rule, site + stats.example)
            for pattern, stats in stored_model(store.catalog, site).stats.items()
            if stats.excluded and stats.rule and pattern not in chosen
        ]
    return sorted(found, reverse=True)


def summary_lines(store: Store) -> list[str]:
    if not (found := families_set_aside(store)):
        return []
    lines = ["Families set aside, as their pages brought nothing new:"]
    for one in found[:_SHOWN]:
        lines += [f"  {one.urls:>9,}  {one.pattern} ({one.rule})", f"{'':13}such as {one.example}"]
    if len(found) > _SHOWN:
        lines.append(f"  and {len(found) - _SHOWN:,} more; `opic explain URL` names a URL's family")
    settings = sorted({setting for one in found if (setting := _RULES[one.rule][1])})
    raising = f"raise -s {' or '.join(settings)}, or " if settings else ""
    return [*lines, f"  To fetch them, {raising}give a URL as a seed."]


def pattern_of(model: SiteModel, url: str, rule: str) -> str:
    """The pattern under which a URL was set aside."""
    family = family_of(split(url)[1])
    patterns = [*family.variants, family.pattern, *family.parameters]
    patterns += map(pattern_for, family.parameters)
    matching = [
        one for one in patterns if (stats := model.stats.get(one)) and stats.set_aside and stats.rule == rule
    ]
    return matching[0] if matching else family.pattern


def family_rows(model: SiteModel, chosen: Mapping[str, str]) -> list[Row]:
    """A site's families, the most fetched first. Each is followed by its notable parts, which may overlap."""
    stats = dict.fromkeys(chosen, Stats()) | model.stats
    parts: dict[str, list[str]] = {pattern: [] for pattern, one in stats.items() if one.distinct}
    ranked = sorted(stats, key=lambda pattern: (-stats[pattern].fetched, -len(pattern)))
    for pattern in (pattern for pattern in ranked if pattern not in parts):
        one, whole = stats[pattern], family_of(pattern).pattern
        is_part = "?..." not in pattern and whole in parts and whole != pattern
        if pattern in chosen or one.excluded:
            parts[whole].append(pattern) if is_part else parts.setdefault(pattern, [])
        elif (
            is_part and _FEW_FETCHES <= one.fetched < stats[whole].fetched and len(parts[whole]) < _MOST_PARTS
        ):
            parts[whole].append(pattern)
    return [
        _family_row(pattern, stats[pattern], chosen.get(pattern))
        | {"part_of": None if pattern == whole else whole}
        for whole in ranked
        if whole in parts
        for pattern in (whole, *parts[whole])
    ]


def _family_row(pattern: str, stats: Stats, choice: str | None) -> Row:
    learned = "set aside" if stats.excluded else "barren" if stats.mean < PRODUCTIVE else "productive"
    has_pages = stats.fetched and stats.rule != RULE  # that rule's record counts comparisons
    return {
        "pattern": pattern,
        "fetched": stats.fetched if has_pages else None,
        "productive": stats.productive if has_pages else None,
        "yield": stats.mean if has_pages else None,
        "state": {"always": "lifted", "never": "set aside"}.get(choice or "", learned),
        "set_aside": stats.excluded,
        "example": stats.example or None,
        "fetch": choice,
        "why": meaning(stats.rule) if stats.excluded and stats.rule and not choice else None,
    }
