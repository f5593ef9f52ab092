"""The words and phrases that a query is scored by, with their weights."""

from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

from crawler.analysis.page.words import stopwords
from crawler.analysis.search import terms
from crawler.analysis.search.query import Phrase, Query

# Against 1 for a word. They were tuned with benchmarks/search.py.
NEIGHBOUR_WEIGHT = 0.2  # of two words that stand together as they do in the query
STOPWORD_WEIGHT = 0.25
CHARACTER_WEIGHT = 0.5  # of one character of a script without spaces
PIECE_WEIGHT = 0.1  # of one word of a name
_MAIN_LANGUAGE_SHARE = 0.2  # of the pages in the commonest language


class Clause(NamedTuple):
    phrase: Phrase
    weight: float = 1
    finds: bool = True  # whether a page that has nothing else of the query matches


def clauses_of(query: Query, languages: Mapping[str, int], occurs: Callable[[Phrase], bool]) -> list[Clause]:
    """`languages` counts the pages in each language, and `occurs` says whether any page has a phrase."""
    common = _stopwords_among(query.words, languages)
    clauses = [Clause(phrase) for phrase in (*query.required, *query.names)]
    clauses += [Clause((token,), finds=False) for token in query.identifiers]
    for name in query.names:
        # The words of a name find pages by themselves only if no page has the name.
        clauses += [
            Clause((token,), PIECE_WEIGHT, False) if occurs(name) else Clause((token,)) for token in name
        ]
    clauses += _of_words(query.words, common)
    clauses += [Clause(pair, NEIGHBOUR_WEIGHT, False) for pair in query.neighbours if common.isdisjoint(pair)]
    # Of two clauses for the same words, the stronger counts.
    clauses.sort(key=lambda clause: (clause.finds, clause.weight))
    return list({tuple(map(terms.folded, clause.phrase)): clause for clause in clauses}.values())


def _of_words(words: list[str], common: set[str]) -> Iterator[Clause]:
    for before, word in zip(["", *words], words, strict=False):
        if not terms.RUN.match(word):
            yield Clause((word,), STOPWORD_WEIGHT if word in common else 1)
            continue
        if before[1:] != word:  # not merely the end of a run
            yield Clause((word,))
        yield Clause((word[0],), CHARACTER_WEIGHT, finds=False)


def _stopwords_among(words: list[str], languages: Mapping[str, int]) -> set[str]:
    """The words that are common in a main language of the index. "WHO" and "IT" are taken for names."""
    least = _MAIN_LANGUAGE_SHARE * max(languages.values(), default=0)
    lists = [stopwords(language) for language, pages in languages.items() if pages >= least]
    plain = (word for word in words if len(word) == 1 or not word.isupper())
    return {word for word in plain if any(word.lower() in listed for listed in lists)}
