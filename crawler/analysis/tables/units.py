"""What a worker makes of a page: units, each of which may become a record."""

from enum import IntEnum
from functools import lru_cache
from typing import NamedTuple

PAGE, ENTRY, ROW, OWN = "page", "entry", "row", "own"  # the kinds of units and of tables
IMAGE = "=image"  # the last step of a picture's path
BY_LABEL = "=label"  # the path of a cell that only its label can find


class Label(IntEnum):
    """How surely a text is the label of a cell."""

    NONE = 0
    NEARBY = 1  # it comes first in their element; it counts if other pages have it too
    INLINE = 2  # the cell's own text starts with it and a colon; it counts if other pages have it too
    MARKED = 3  # an element of its own, with a colon or a tag such as <th>


class Cell(NamedTuple):
    """A piece of text, or a picture's address.

    Its path has a step for each element from the unit's root, such as `div.item.sale/span#total@price`, with
    its classes, id and `itemprop`. A path that starts with `=` names a fact about the whole unit instead.
    """

    path: str
    text: str
    link: str = ""
    label: str = ""
    certainty: int = Label.NONE
    is_below_label: bool = False  # and not in its line


class Unit(NamedTuple):
    """A whole page, one of its repeated entries, a row of one of its tables, or a match of own selectors."""

    kind: str
    root: str  # the path of an entry, or the caption of a table
    cells: list[Cell]


@lru_cache(1 << 14)
def tags_of(path: str) -> str:
    """The path without its names."""
    return "/".join(step[0] for step in steps_of(path))


def steps_of(path: str) -> list[list[str]]:
    """Each step as its tag and then its names. An id keeps its `#`, and an `itemprop` its `@`."""
    return [step.replace("#", ".#").replace("@", ".@").split(".") for step in path.split("/")]


@lru_cache(1 << 14)
def are_alike(one: str, other: str) -> bool:
    """Whether two paths with the same tags may differ only in classes that tell a state."""
    pairs = list(zip(steps_of(one), steps_of(other), strict=True))
    return all(
        first == second
        or not {*first[1:]}.isdisjoint(second[1:])
        or (at > 0 and 1 in (len(first), len(second)))
        for at, (first, second) in enumerate(reversed(pairs))
    )
