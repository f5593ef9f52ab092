"""The store-wide numbers that every commit saves."""

from dataclasses import dataclass, field

from crawler.store.catalog import Catalog
from crawler.store.files import HEADER_SIZE
from crawler.store.records import STATE_NAMES

_MOST_LABELS = 4000


@dataclass(slots=True)
class Totals:
    pages: int = 0
    sites: int = 0
    content_end: int = HEADER_SIZE
    duplicates: int = 0
    body_bytes: int = 0
    # The invariant of OPIC: minted == virtual + the cash of all pages.
    minted: int = 0
    virtual: int = 0
    dividend: int = 0  # ticks of the virtual page's cash promised to each visited page so far
    importance_scale: float = 1.0
    importance_level: float = 0.0
    counts: dict[str, int] = field(default_factory=dict)  # by "state" or "state:reason"; see `count_name`
    dropped: dict[str, int] = field(default_factory=dict)  # links not even recorded, by limit
    commits: int = 0
    summarised: bool = False  # the summaries of the page records, the passages and the menus can be trusted
    switching: bool = False  # `compact` has committed its new files and is renaming them

    def count(self, state: str) -> int:
        return sum(self.reasons(state).values())

    def assets(self) -> dict[str, int]:
        """How many assets are in each state that has any."""
        return {state: count for state in STATE_NAMES if (count := self.count(f"asset {state}"))}

    def reasons(self, state: str) -> dict[str, int]:
        found = [(key.partition(":"), count) for key, count in self.counts.items() if count]
        ranked = sorted(found, key=lambda pair: -pair[1])
        return {reason: count for (name, _, reason), count in ranked if name == state}


class Labels:
    """Reasons and media types, which records hold by number. Number 0 is the empty text."""

    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._texts: list[str] = catalog.get("labels", [""])
        self._numbers = {text: number for number, text in enumerate(self._texts)}

    def __getitem__(self, number: int) -> str:
        if number >= len(self._texts):  # added by a writer since this reader opened
            self._texts = self._catalog.get("labels", [""])
        return self._texts[number] if number < len(self._texts) else "unknown"

    def __len__(self) -> int:
        return len(self._texts)

    def number(self, text: str) -> int:
        if text not in self._numbers:
            if len(self._texts) >= _MOST_LABELS and "/" in text:  # a server can invent media types for ever
                text = "application/octet-stream"
            if self._numbers.setdefault(text, len(self._texts)) == len(self._texts):
                self._texts.append(text)
                self._catalog.set("labels", self._texts)
        return self._numbers[text]
