"""The frontier's configuration."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any, Self

from crawler.frontier.politeness import Politeness
from crawler.store import migrations
from crawler.store.catalog import Catalog
from crawler.web.scope import Rules

_DAY = 24 * 3600.0
_RENDER_CHANGED = "render_changed"


@dataclass(frozen=True)
class Intervals:
    """No page is revisited sooner than `shortest`, or later than `longest`, in seconds."""

    shortest: float = 3600.0
    longest: float = 30 * 86400.0

    def clamp(self, seconds: float) -> float:
        return min(max(seconds, self.shortest), self.longest)


@dataclass
class FrontierConfig:
    rules: Rules = field(default_factory=Rules)
    politeness: Politeness = field(default_factory=Politeness)
    damping: float = 0.85
    allow_networks: tuple[str, ...] = ()
    # Barren pages in a row before a family is set aside: one with dates, with three parameters, any other.
    max_calendar_pages: int = 100
    max_combinations: int = 25
    max_barren_pages: int = 25
    suffix_weights: dict[str, float] = field(default_factory=lambda: {"edu": 2.0, "gov": 2.0, "org": 1.5})
    directory_weight: float = 0.5  # with `suffix_weights`, for order=location
    own_requests: bool = False  # a stock spider makes the requests
    mode: str = "discover"
    intervals: Intervals = field(default_factory=Intervals)
    revisit_share: float = 0.5  # of the requests, while there are both revisits and new pages to fetch
    revisit_budget: int | None = None  # how many pages a refresh chooses

    @property
    def undamped(self) -> bool:
        """Whether this is the published OPIC rule: equal starting cash, and cash moves only at a fetch."""
        return self.damping == 1

    @property
    def admission(self) -> str:
        """A signature that is equal for two runs that admit the same URLs."""
        politeness = self.politeness
        limits = [self.allow_networks, politeness.obey_robots, politeness.agent, politeness.max_redirects]
        left_out = ["versions", "changes", *["assets"] * (not self.rules.assets)]
        return repr(
            [
                {name: value for name, value in asdict(self.rules).items() if name not in left_out},
                limits,
                self.max_calendar_pages,
                self.max_combinations,
                self.max_barren_pages,
            ]
        )

    @property
    def sitemap_seconds(self) -> float:
        """The time between two readings of a sitemap, in a continuous crawl."""
        return self.intervals.clamp(_DAY)

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> Self:
        """Undo `asdict`, also after a trip through JSON."""
        parts: dict[str, Any] = {
            "rules": Rules(**values["rules"]),
            "politeness": Politeness(**values["politeness"]),
            "intervals": Intervals(**values["intervals"]),
            "allow_networks": tuple(values["allow_networks"]),
        }
        if "max_barren_pages" not in values:  # stored before families were judged by their yield
            parts["rules"] = migrations.without_former_depth(parts["rules"])
            parts["max_combinations"] = cls.max_combinations
        return cls(**{**values, **parts})


def stored_rules(catalog: Catalog) -> Rules:
    return migrations.current_rules(catalog, Rules(**catalog.get("rules", {})))


def note_change_of_render(catalog: Catalog, rules: Rules, now: float) -> None:
    """Call before the rules are saved."""
    if catalog.get("rules") and stored_rules(catalog).render != rules.render:
        catalog.set(_RENDER_CHANGED, now)


def render_changed_at(catalog: Catalog) -> float:
    return float(catalog.get(_RENDER_CHANGED, 0))


def save_rules(catalog: Catalog, rules: Rules) -> None:
    catalog.set("rules", asdict(rules))
    migrations.mark_rules_current(catalog)
