"""The walls that each site has shown, and those that `opic accept` has taken for real."""

from dataclasses import asdict, dataclass, field, replace
from typing import TYPE_CHECKING

from crawler.frontier.site_health import WITHHELD
from crawler.frontier.walls.samples import Sample, save_sample, stored_sample
from crawler.store import changes
from crawler.store.catalog import Catalog
from crawler.store.records import Page
from crawler.store.store import Store

if TYPE_CHECKING:  # commands that only read the list start quicker without numpy
    from crawler.web.shingles import Shingles

_PREFIX = "walls "
_MOST_WALLS = 12
_MOST_MARKS = 200


@dataclass
class Wall:
    reason: str
    run: float = 0.0  # the start of the last run that met it
    marks: list[int] = field(default_factory=list)  # some shingles that it had and the site's pages had not
    size: int = 0  # how many shingles it had in all
    accepted_at: float = 0.0

    def is_shown_by(self, reply: "Shingles") -> bool:
        """A page that has the wall's text beside its own, as a banner, is no wall."""
        if not self.marks or len(reply) > 1.25 * self.size + 10:
            return False
        return len({*self.marks}.intersection(reply.tolist())) >= 0.8 * len(self.marks)


def _walls_of(catalog: Catalog, site_id: int) -> list[Wall]:
    return [Wall(**values) for values in catalog.get(f"{_PREFIX}{site_id}", [])]


def _unaccepted(walls: list[Wall]) -> list[Wall]:
    """Those that the last run to meet any wall met, unless they are accepted."""
    last = max((wall.run for wall in walls), default=0.0)
    return [wall for wall in walls if wall.run == last and not wall.accepted_at]


def copy_walls(source: Catalog, source_site: int, catalog: Catalog, site_id: int) -> None:
    if walls := source.get(f"{_PREFIX}{source_site}"):
        catalog.set(f"{_PREFIX}{site_id}", walls)
    if sample := stored_sample(source, source_site):
        save_sample(catalog, site_id, sample)


def held_walls(store: Store, site_id: int) -> list[Wall]:
    """The walls that `opic accept` would take for real. There are none once the site's pages are back."""
    walls = _unaccepted(_walls_of(store.catalog, site_id))
    doc_ids = [at for at in store.index.doc_ids_of(site_id) if at <= store.pages.count] if walls else []
    return walls if doc_ids and (store.pages.gather(doc_ids)["attempts"] == WITHHELD).any() else []


class KnownWalls:
    def __init__(self, catalog: Catalog, started: float) -> None:
        self.met: dict[int, str] = {}  # in this run: each site's first reason
        self._catalog = catalog
        self._started = started
        self._sites = set(map(int, catalog.keys_after(_PREFIX)))

    def of(self, site_id: int) -> list[Wall]:
        return _walls_of(self._catalog, site_id) if site_id in self._sites else []

    def note(self, site_id: int, reason: str, marks: "Shingles | None", size: int, sample: Sample) -> None:
        """Remember that the site has shown a wall in this run. With marks, it is known again at once."""
        wall = Wall(reason, 0.0, [] if marks is None else marks[:_MOST_MARKS].tolist(), size)
        self.note_again(site_id, wall, sample)

    def note_again(self, site_id: int, wall: Wall, sample: Sample) -> None:
        if site_id not in self.met:
            self.met[site_id] = wall.reason
            save_sample(self._catalog, site_id, sample)
        wall, walls = replace(wall, run=self._started), self.of(site_id)
        if wall not in walls:
            same = wall.reason, wall.marks
            self._save(
                site_id, [*(one for one in walls if one.accepted_at or (one.reason, one.marks) != same), wall]
            )

    def accept(self, site_id: int, at: float) -> bool:
        """Accept the walls that were known at that time. Return whether there were any."""
        walls = self.of(site_id)
        held = [wall for wall in _unaccepted(walls) if wall.run <= at]
        if not held or any(wall.accepted_at >= at for wall in walls):
            return False
        for wall in held:
            wall.accepted_at = at
        self._save(site_id, walls)
        self.met.pop(site_id, None)
        return True

    def accepts(self, page: Page, reason: str) -> bool:
        """Each copy from before an acceptance may give way once, so a later wall is held again."""
        at = max((wall.accepted_at for wall in self.of(page.site_id) if wall.reason == reason), default=0.0)
        return at > 0 and page.last_visit <= at and changes.changed_at(self._catalog, page) < at

    def _save(self, site_id: int, walls: list[Wall]) -> None:
        self._sites.add(site_id)
        self._catalog.set(f"{_PREFIX}{site_id}", list(map(asdict, walls[-_MOST_WALLS:])))
