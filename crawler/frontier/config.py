"""Everything that a frontier is told."""

from dataclasses import dataclass, field

from crawler.frontier.politeness import Politeness
from crawler.web.scope import Rules


@dataclass
class FrontierConfig:
    rules: Rules = field(default_factory=Rules)
    politeness: Politeness = field(default_factory=Politeness)
    damping: float = 0.85
    allow_networks: tuple[str, ...] = ()
    max_calendar_pages: int = 100  # for each site, found from calendar pages that say nothing new
    max_combinations: int = 250  # for each path, made of query parameters that were all seen before
