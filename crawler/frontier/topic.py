"""How well a page's links match the words of a topic."""

import re
import unicodedata
from urllib.parse import unquote

from crawler.web.links import ParsedPage
from crawler.web.urls import split

# Chinese, Japanese, Korean and Thai do not set their words apart, or glue endings to them.
_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\U00020000-\U000323af"
_WORDS = re.compile(rf"([{_UNSPACED}]+)|((?:[^\W_{_UNSPACED}]|[\u0900-\u0963\u0966-\u0dff])+)")
_ENDING = re.compile(r"(?<=[a-z]{4})(?:ions?|ing|ies|es|ed|e|y|(?<!s)s)$")
_STOP_WORDS = frozenset({"a", "an", "and", "for", "in", "of", "on", "or", "the", "to", "with"})
_MOST_TEXT = 100_000
_CHARACTERS_PER_MENTION = 500  # text that names a term this often is wholly about it

_FLOOR = 0.005  # so that links that match nothing still come in order of importance
_PAGE_PART = 0.3


class Topic:
    def __init__(self, words: str) -> None:
        self._terms = [re.compile(term) for term in _terms(words)]
        if not self._terms:
            raise ValueError("expected at least one word")

    def weights(self, page: ParsedPage) -> list[float]:
        """For each link, from just above 0 to 1. The page must be outlined with its anchors."""
        context = self._relevance(page)
        weights = []
        for link in page.links:
            match = self._match(f"{page.anchors.get(link, '')} {unquote(split(link)[1])}")
            weights.append(min(_FLOOR + (1 - _PAGE_PART) * match + _PAGE_PART * context, 1.0))
        return weights

    def _match(self, text: str) -> float:
        folded = _fold(text)
        return sum(term.search(folded) is not None for term in self._terms) / len(self._terms)

    def _relevance(self, page: ParsedPage) -> float:
        text = _fold(page.text[:_MOST_TEXT])
        enough = max(len(text) / _CHARACTERS_PER_MENTION, 2)
        density = sum(min(len(term.findall(text)) / enough, 1) for term in self._terms) / len(self._terms)
        return (self._match(page.title) + density) / 2


def _terms(words: str) -> list[str]:
    """Patterns: pairs of characters in unspaced scripts; else a word's stem, or all of a short word."""
    found = _WORDS.findall(_fold(words))
    terms = []
    for run, word in [pair for pair in found if pair[1] not in _STOP_WORDS] or found:
        if run:
            terms += [run[at : at + 2] for at in range(max(len(run) - 1, 1))]
        else:
            stem = _ENDING.sub("", word)
            # Looking behind only after the stem lets the search skip ahead to it.
            terms.append(f"{stem}(?<![a-z]{stem})" + ("s?(?![a-z])" if len(stem) < 4 else ""))
    return list(dict.fromkeys(terms))


def _fold(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold()
