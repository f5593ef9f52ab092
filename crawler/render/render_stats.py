"""What rendering has added so far to each kind of page of a site."""

import re
from dataclasses import astuple, dataclass

import mmh3

from crawler.web.links import ParsedPage

_SAMPLE_EVERY = 20
_TRIES_WHEN_EMPTY = 3
_TRIES_WITH_DATA = 5  # a page that asks for comments may happen to have none
_TRIES_AFTER_GAIN = 10
_FRUITLESS_KINDS = 8  # in a row, after which a pattern's pages only seem each to be of a new kind
_MOST_KINDS = 300
_WORD = re.compile(r"\w+")


@dataclass(frozen=True, slots=True)
class Kind:
    """Pages of one kind are expected to gain alike."""

    template: str
    pattern: str
    empty: bool


@dataclass(slots=True)
class Record:
    tries: int = 1  # fruitless renderings in a row that it takes to stop
    misses: int = 0
    skipped: int = 0  # since the last rendering
    addition: int = 0  # a hash of the last one


def addition(plain: ParsedPage, rendered: ParsedPage) -> int:
    """A hash of the words and links that only the rendered page has; 0 if there are none."""
    old_words, new_words = _WORD.findall(plain.text), _WORD.findall(rendered.text)
    words = set(new_words).difference(old_words)
    links = set(rendered.links).difference(plain.links)
    growth = len("".join(new_words)) - len("".join(old_words))
    if not links and growth <= 20 and all(word.isdigit() for word in words):  # a year or a counter
        return 0
    return mmh3.hash(" ".join([str(growth), *sorted(words | links)]).encode(errors="replace")) or 1


class Lessons:
    """One site's records. A kind is rendered until that stops paying, and sampled from then on."""

    def __init__(self, saved: dict[str, list[int]]) -> None:
        self._records = {key: Record(*values) for key, values in saved.items()}

    def saved(self) -> dict[str, list[int]]:
        return {key: list(astuple(record)) for key, record in self._records.items()}

    def pays(self, kind: Kind) -> bool:
        record = self._records.get(self._key(kind))
        return record is not None and record.tries == _TRIES_AFTER_GAIN and record.misses < record.tries

    def wants(self, kind: Kind) -> bool:
        record = self._records.get(self._key(kind))
        if record is None and not kind.empty and kind.template not in self._records:
            record = self._records.get(kind.pattern)
        if record is None:
            return True
        if record.misses < record.tries:
            return True
        record.skipped += 1
        return record.skipped >= _SAMPLE_EVERY

    def learn(self, kind: Kind, added: int, asked_for_data: bool) -> None:
        if kind.template not in self._records:
            novelty = self._record(kind.pattern)
            novelty.tries, novelty.skipped = _FRUITLESS_KINDS, 0
            novelty.misses = 0 if added and added != novelty.addition else novelty.misses + 1
            novelty.addition = added or novelty.addition
        if added or asked_for_data:
            self._record(kind.template).tries = _TRIES_WITH_DATA
        record = self._record(self._key(kind))
        record.skipped = 0
        # A banner or a menu that every page gains is no reason to render every page.
        if added and (added != record.addition or kind.empty):
            record.tries, record.misses, record.addition = _TRIES_AFTER_GAIN, 0, added
        else:
            record.misses += 1
            record.tries = max(
                record.tries, _TRIES_WHEN_EMPTY * kind.empty, _TRIES_WITH_DATA * asked_for_data
            )

    def _key(self, kind: Kind) -> str:
        """Once a template's scripts have been seen at work, each path pattern is judged by itself."""
        record = self._records.get(kind.template)
        at_work = record is not None and record.tries >= _TRIES_WITH_DATA
        return f"{kind.template} {kind.pattern}" if at_work else kind.template

    def _record(self, key: str) -> Record:
        record = self._records[key] = self._records.pop(key, Record())
        if len(self._records) > _MOST_KINDS:
            del self._records[next(iter(self._records))]
        return record
