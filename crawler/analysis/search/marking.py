"""Marks a query's words in a text, in any form in which the search would find them."""

from itertools import pairwise

from stopwordsiso import stopwords

from crawler.analysis.search import terms
from crawler.analysis.search.query import parse

Pieces = list[tuple[str, bool]]  # the parts of a text, and whether each is marked

_LONGEST_FILLER = 4  # letters, of a word such as "how" or "the"


class Marker:
    def __init__(self, question: str, language: str | None) -> None:
        query, self._language = parse(question), terms.stemming_language(language)
        fillers = {word for word in stopwords(self._language) if len(word) <= _LONGEST_FILLER}
        tokens = [token for phrase in (*query.names, *query.required) for token in phrase]
        tokens += [word for word in query.words if word.lower() not in fillers] or query.words
        self._sought = {term for token in tokens for term in terms.sought_terms(token, self._language)}

    def pieces(self, text: str) -> Pieces:
        if not self._sought:
            return [(text, False)]
        text, spans = terms.normal(text), list[list[int]]()
        for at, token in terms.located_tokens(text):
            if not (found := self._sought.intersection(terms.indexed_terms(token, self._language))):
                continue
            end = at + (max(map(len, found)) if terms.RUN.match(token) else len(token))
            if spans and at <= spans[-1][1]:
                spans[-1][1] = end
            else:
                spans.append([at, end])
        edges = [0, *(edge for span in spans for edge in span), len(text)]
        parts = (text[start:end] for start, end in pairwise(edges))
        return [(part, number % 2 == 1) for number, part in enumerate(parts) if part]
