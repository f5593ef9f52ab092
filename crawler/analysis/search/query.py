"""Reads what a user types. Any text is a query."""

import re
from collections.abc import Iterable
from itertools import pairwise
from typing import NamedTuple

from crawler.analysis.search import terms

MOST_CHARACTERS = 1000

_PART = re.compile(r'(-(?!-))?(?:"([^"]*)"?|([^\s"]+))')
_QUOTES = str.maketrans(f"“”„{terms.BREAK}", '""" ')
_JOINED = re.compile(r"\w(?:[._/]|::?)_*[^\W_]")

Phrase = tuple[str, ...]  # tokens that must follow one another


class Query(NamedTuple):
    text: str  # without what it excludes
    words: list[str]  # the tokens outside quotes and names
    neighbours: list[Phrase]  # pairs of those words, as they were typed
    names: list[Phrase]  # words joined as in `os.path.join` or `work_mem`
    identifiers: list[str]  # a token for each whole name such as `work_mem` or `C++`
    required: list[Phrase]
    excluded: list[list[Phrase]]  # a page is left out if it has every phrase of one list
    filters: list[list[str]]  # a page needs one token of each list

    @property
    def is_empty(self) -> bool:
        return not (self.words or self.names or self.required)


def parse(text: str, **filters: Iterable[object]) -> Query:
    """A filter without values lets every page pass."""
    choices = ([terms.filter_token(name, value) for value in values] for name, values in filters.items())
    query, wanted = Query("", [], [], [], [], [], [], [choice for choice in choices if choice]), []
    for minus, quoted, word in _PART.findall(terms.normal(text[:MOST_CHARACTERS]).translate(_QUOTES)):
        if not (tokens := terms.tokens(part := quoted or word)):
            continue
        exact = [tuple(tokens), *zip(terms.identifiers(part))]
        if minus:
            query.excluded.append(exact)
            continue
        wanted.append(part)
        if quoted:
            query.required.extend(exact)
        else:
            _add_unquoted(query, word)
    query.neighbours.extend(pair for pair in pairwise(query.words) if not all(map(terms.RUN.match, pair)))
    return query._replace(text=" ".join(wanted))


def _add_unquoted(query: Query, word: str) -> None:
    query.identifiers.extend(terms.identifiers(word))
    # A Chinese sentence has no spaces, even around a name.
    for piece in re.split(f"({terms.RUN.pattern})", word):
        if len(tokens := terms.tokens(piece)) > 1 and _JOINED.search(piece):
            query.names.append(tuple(tokens))
        else:
            query.words.extend(tokens)
