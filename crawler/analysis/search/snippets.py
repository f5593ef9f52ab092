"""Chooses the passage of a page that shows most of a query."""

import re
from itertools import islice

from crawler.analysis.search import terms
from crawler.analysis.search.query import Part, Query

_LENGTH = 200  # characters
_BEFORE = 50
_MOST_PLACES = 50  # for each part of the query


def snippet(text: str, query: Query) -> str:
    """One line of plain text. It is the page's beginning if the words are only in its title or URL."""
    lower = text.replace("İ", "I").lower()  # the one letter whose lower case is longer
    places = sorted((at, number) for number, part in enumerate(query.wanted) for at in _places(lower, part))

    def merit(index: int) -> tuple[int, bool]:
        at = places[index][0]
        shown = {
            number for other, number in places[index : index + _MOST_PLACES] if other < at + _LENGTH - _BEFORE
        }
        return len(shown), text[at - 1 : at] in ("", "\n")  # a definition tends to start a line

    at = places[max(range(len(places)), key=merit)][0] if places else 0
    earliest = max(at - _BEFORE, 0)
    start = text.rfind("\n", earliest, at) + 1 or (
        earliest and (text.find(" ", earliest, at) + 1 or earliest)
    )
    end = start + _LENGTH
    if end < len(text):
        end = max(text.rfind(" ", end - 20, end + 1), 0) or end
    opening = "…" if start and text[start - 1] != "\n" else ""
    return opening + " ".join(text[start:end].split()) + ("…" if end < len(text) else "")


def _places(lower: str, part: Part) -> list[int]:
    """Where the part occurs as typed, or else where a piece of it does, with any ending."""
    typed = part.text.replace("İ", "I").lower().strip()
    stems = [
        piece[: 2 if terms.RUN.match(piece) else max(4, len(piece) - 3)] for piece in Part(typed).pieces()
    ]
    for sought, ending in [(typed, r"(?![a-z])"), (typed, ""), *((stem, "") for stem in stems)]:
        literal = re.escape(sought)
        # Looking behind after the literal, not before it, lets the search skip ahead.
        pattern = literal if terms.RUN.search(sought) else f"{literal}(?<![a-z]{literal}){ending}"
        if found := [match.start() for match in islice(re.finditer(pattern, lower), _MOST_PLACES)]:
            return found
    return []
