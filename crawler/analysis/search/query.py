"""Reads what a user types into FTS5 expressions. Any text is a query: none of it reaches FTS5 unquoted."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from crawler.analysis.search import terms

MOST_CHARACTERS = 1000
MOST_PARTS = 32

_PART = re.compile(r'(-(?!-))?(?:"([^"]*)"?|([^\s"]+))')
_QUOTES = str.maketrans("“”„", '"""')
_WORD = re.compile(r"[^\W_]")
_PIECE = re.compile(rf"{terms.RUN.pattern}|(?:(?!{terms.RUN.pattern})[^.:/,])+")


class Part(NamedTuple):
    """A word as spaces delimit it, such as `os.path.join`, or a phrase in quotes."""

    text: str
    quoted: bool = False
    excluded: bool = False

    def expression(self) -> str:
        phrase, names = _phrase(self.text), terms.identifiers(self.text)
        if not names:
            return phrase
        whole = _all(map(_quoted, names))
        # The whole name adds to the score, and `work_mem` still finds "work mem".
        return _all([phrase, whole]) if self.quoted or self.excluded else _any([phrase, whole])

    def loose_expression(self) -> str:
        """Matches the pieces of a dotted name, or the words of a Chinese sentence, wherever they stand."""
        if self.quoted:
            return self.expression()
        return _all(
            _covered(piece) if terms.RUN.fullmatch(piece) else Part(piece).expression()
            for piece in self.pieces()
        )

    def pieces(self) -> list[str]:
        return [piece for piece in _PIECE.findall(self.text) if _WORD.search(piece)] or [self.text]


class Query(NamedTuple):
    wanted: list[Part]
    excluded: list[Part]
    filters: list[list[str]]  # a page needs one term of each list

    def every_part(self, loose: bool) -> str:
        """The pages that answer the query."""
        found = self._filtered(_all(self._expressions(loose)))
        return f"{found} NOT {_any(part.expression() for part in self.excluded)}" if self.excluded else found

    def any_part(self, loose: bool) -> str:
        return self._filtered(_any(self._expressions(loose)))

    def _expressions(self, loose: bool) -> list[str]:
        return [part.loose_expression() if loose else part.expression() for part in self.wanted]

    def _filtered(self, expression: str) -> str:
        return _all([expression, *(_any(map(_quoted, choices)) for choices in self.filters)])


def parse(text: str, **filters: Iterable[object]) -> Query:
    """A filter without values lets every page pass."""
    found = _PART.findall(terms.normal(text[:MOST_CHARACTERS]).translate(_QUOTES))
    parts = dict.fromkeys(Part(phrase or word, bool(phrase), bool(minus)) for minus, phrase, word in found)
    kept = [part for part in parts if _WORD.search(part.text)][:MOST_PARTS]
    choices = ([terms.filter_term(name, value) for value in values] for name, values in filters.items())
    return Query(
        [part for part in kept if not part.excluded],
        [part for part in kept if part.excluded],
        [choice for choice in choices if choice],
    )


def _phrase(text: str) -> str:
    """In a page, a run of Chinese may go on where the query ends, so its last character is no term there."""
    runs = list(terms.RUN.finditer(text))
    if not runs or _WORD.search(text, runs[-1].end()):
        return _quoted(terms.words(text))
    before, last = terms.words(text[: runs[-1].start()]), runs[-1][0]
    if len(last) > 1:
        return _quoted(" ".join([before, *terms.pairs(last)[:-1]]))
    return _quoted(f"{before} {last}") + "*" if _WORD.search(before) else _quoted(last)


def _covered(run: str) -> str:
    """Each character must occur together with one of its neighbours."""
    pairs = [_quoted(pair) for pair in terms.pairs(run)[:-1]] or [_quoted(run)]
    return _all(_any(pairs[max(at - 1, 0) : at + 1]) for at in range(len(run)))


def _quoted(text: str) -> str:
    return f'"{text}"'  # a part never holds a quote


def _all(expressions: Iterable[str]) -> str:
    return _joined(" AND ", expressions)


def _any(expressions: Iterable[str]) -> str:
    return _joined(" OR ", expressions)


def _joined(operator: str, expressions: Iterable[str]) -> str:
    distinct = list(dict.fromkeys(expressions))
    return distinct[0] if len(distinct) == 1 else f"({operator.join(distinct)})"
