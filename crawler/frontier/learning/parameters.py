"""Parameters that change nothing, such as session ids and sort orders.

The evidence is two fetched URLs that differ in one parameter. No link is ever rewritten: a URL is only
set aside when the same URL, but for such parameters, has already been fetched.
"""

from collections.abc import Container

from mmh3 import mmh3_32_uintdigest as hash32

from crawler.frontier.learning.site_model import SiteModel
from crawler.web.families import Family

RULE = "duplicate_parameter"
_COMPARISONS = 3
_COMPARISONS_OF_NUMBERS = 12  # the second page of a short list often repeats the first


def redundant_pattern(model: SiteModel, path: str, family: Family) -> str | None:
    """The pattern of a parameter that makes this URL a copy of one that was fetched."""
    idle = _idle(model, family)
    for at in idle:
        known = (_key(path, family, idle), _key(path, family, [at]), _key(path, family, [at], at))
        if any(key in model.hashes for key in known):
            return pattern_for(family.parameters[at])
    return None


def compare(
    model: SiteModel, path: str, family: Family, signature: int
) -> tuple[list[tuple[str, bool]], list[int]]:
    """Compare a page with those that differ from it in one parameter. Also return the hashes to remember."""
    comparisons, keys = [], {_key(path, family, ()), _key(path, family, _idle(model, family))}
    for at in range(len(family.pairs)):
        keys.add(with_any_value := _key(path, family, [at], at))
        if known := [key for key in (with_any_value, _key(path, family, [at])) if key in model.hashes]:
            comparisons.append(
                (
                    pattern_for(family.parameters[at]),
                    all(key ^ signature not in model.hashes for key in known),
                )
            )
    return comparisons, [*keys, *(key ^ signature for key in keys)]


def _idle(model: SiteModel, family: Family) -> list[int]:
    found = []
    for at, (_, value) in enumerate(family.pairs):
        stats = model.stats.get(pattern_for(family.parameters[at]))
        least = _COMPARISONS_OF_NUMBERS if value.isdigit() else _COMPARISONS
        if stats and stats.barren_run >= least * (1 + min(stats.productive, 5)):
            found.append(at)
    return found


def pattern_for(parameter: str) -> str:
    """The name under which the comparisons of a parameter are counted."""
    return f"{parameter} (any value)"


def _key(path: str, family: Family, without: Container[int], but_named: int | None = None) -> int:
    """A hash of the URL without some parameters."""
    rest = [pair for at, pair in enumerate(family.pairs) if at not in without]
    name = "" if but_named is None else family.pairs[but_named][0]
    return hash32(f"{path.partition('?')[0]} {rest} {name}".encode())
