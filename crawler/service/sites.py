"""The table of a crawl's sites, from their records alone: it never reads the pages."""

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

from crawler.errors import UsageError
from crawler.export.rows import Row
from crawler.formatting import nearest
from crawler.store.records import SiteFlag

if TYPE_CHECKING:
    from numpy.typing import NDArray

GROUPS = ("scope", "failing", "outside")


class SiteTable:
    """Every site's group and place in the order: by SiteRank, and then by pages requested."""

    def __init__(
        self, blocks: Iterable["NDArray[Any]"], cause: Callable[[int], str], row: Callable[[int], Row]
    ) -> None:
        """`blocks` hold site records. `cause` names a record's `reason`, and `row` describes the nth site."""
        import numpy as np

        self._cause, self._row = cause, row
        columns = [("siterank", "f8"), ("visited", "i8"), ("queued", "i8"), ("reason", "u2"), ("own", "?")]
        parts = [np.zeros(0, columns)]
        for block in blocks:
            parts.append(part := np.zeros(len(block), columns))
            for name in ("siterank", "queued", "reason"):
                part[name] = block[name]
            part["visited"] = sum(block[state] for state in ("fetched", "redirected", "failed", "gone"))
            was_asked = block["flags"] & (SiteFlag.SEED | SiteFlag.ANSWERED) != 0
            part["own"] = was_asked | (part["visited"] + part["queued"] > 0)
        self._sites = sites = np.concatenate(parts)
        failing = sites["own"] & (sites["reason"] != 0)
        self._groups = dict(zip(GROUPS, (sites["own"], failing, ~sites["own"]), strict=True))

    def page(self, group: str, start: int, limit: int) -> Row:
        """The document of `GET /api/sites`."""
        import numpy as np

        if group not in GROUPS:
            raise UsageError(f"there is no group of sites {group[:50]!r}: {nearest(group, GROUPS)}")
        members = self._groups[group].nonzero()[0]
        sites = self._sites[members]
        order = np.lexsort((-sites["queued"], -sites["visited"], -sites["siterank"]))
        return {
            "sites": [self._row(at) for at in members[order[start : start + limit]].tolist()],
            "counts": {name: int(mask.sum()) for name, mask in self._groups.items()},
        }

    def causes(self) -> list[Row]:
        """Why sites are failing, the commonest cause first, each with its sites and their queued pages."""
        import numpy as np

        failing = self._sites[self._groups["failing"]]
        reasons, counts = np.unique(failing["reason"], return_counts=True)
        return [
            {
                "cause": self._cause(reason),
                "sites": count,
                "queued": int(failing["queued"][failing["reason"] == reason].sum()),
            }
            for count, reason in sorted(zip(counts.tolist(), reasons.tolist(), strict=True), reverse=True)
        ]
