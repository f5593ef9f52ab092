"""How two copies of a page differ."""

from dataclasses import dataclass
from typing import NamedTuple


class Difference(NamedTuple):
    is_real: bool = False  # something other than a token or a time differs
    slots: frozenset[int] = frozenset()  # otherwise: the places of the tokens and times that do

    @property
    def is_none(self) -> bool:
        return not self.is_real and not self.slots


@dataclass
class ChangeRule:
    """The plainest rule: a copy has changed if its bytes have. A crawl's own is `ContentRule`."""

    def compare(self, url: str, old: bytes, old_type: str, new: bytes, new_type: str) -> Difference:
        return Difference(old != new)
