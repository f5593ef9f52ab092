"""The URL families that were set aside, for the summary and for `opic explain`."""

from typing import NamedTuple

from crawler.frontier.admission import YIELD_RULES
from crawler.frontier.learning.parameters import pattern_for
from crawler.frontier.learning.site_model import SiteModel
from crawler.frontier.learning.stored_models import stored_model
from crawler.store.store import Store
from crawler.web.families import family_of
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
    found = []
    for site_id in store.index.sites_with_listed_pages(_MOST_SITES):
        site = store.index.site_name(site_id)
        found += [
            SetAsideFamily(stats.set_aside, site + pattern, stats.rule, site + stats.example)
            for pattern, stats in stored_model(store.catalog, site).stats.items()
            if stats.set_aside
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
