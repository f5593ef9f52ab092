"""Chooses the lines of a passage that show most of a query."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

from crawler.analysis.search import terms
from crawler.analysis.search.query import Phrase

_LENGTH = 200  # characters
_BEFORE = 50
_MOST_PLACES = 50  # for each word or phrase


def snippet(text: str, language: str, phrases: Mapping[Phrase, float]) -> str:
    """One line of a normal text, around the weightiest of the phrases. Without any, it is the beginning."""
    places = sorted(_places(text, language, phrases))

    def merit(index: int) -> tuple[float, bool]:
        at = places[index][0]
        near = places[index : index + _MOST_PLACES]
        shown = sorted({phrase for other, phrase in near if other < at + _LENGTH - _BEFORE})
        return sum(map(phrases.__getitem__, shown)), text[at - 1 : at] in ("", "\n")  # as a definition does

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


def _places(text: str, language: str, phrases: Mapping[Phrase, float]) -> Iterator[tuple[int, Phrase]]:
    located = list(terms.located_tokens(text))
    positions: defaultdict[str, set[int]] = defaultdict(set)
    for position, (_, token) in enumerate(located):
        for term in terms.indexed_terms(token, language):
            positions[term].add(position)
    for phrase in phrases:
        starts = (
            {at - offset for term in terms.sought_terms(token, language) for at in positions[term]}
            for offset, token in enumerate(phrase)
        )
        yield from ((located[at][0], phrase) for at in sorted(set.intersection(*starts))[:_MOST_PLACES])
