"""Statistics of what rendering has added to each group of a site's pages."""

import re
from dataclasses import astuple, dataclass

import mmh3

from crawler.web.links import ParsedPage

_SAMPLE_EVERY = 20
_TRIES_WHEN_EMPTY = 3  # or with a list, which may be too short to go on
_TRIES_WITH_DATA = 5  # a page that asks for comments may happen to have none
_TRIES_AFTER_GAIN = 10
_NEW_GROUPS_WITHOUT_GAIN = 8  # new groups in a row without gain, after which a path pattern is only sampled
_MOST_GROUPS = 300
_WORD = re.compile(r"\w+")


@dataclass(frozen=True, slots=True)
class PageGroup:
    """Pages that are expected to gain equally from rendering."""

    template: str
    pattern: str
    empty: bool
    has_list: bool = False


@dataclass(slots=True)
class GroupStats:
    tries: int = 1  # renderings in a row without gain, after which the group is only sampled
    misses: int = 0
    skipped: int = 0  # since the last rendering
    addition: int = 0  # a hash of the last one


def addition(original: ParsedPage, rendered: ParsedPage) -> int:
    """A hash of the words and links that only the rendered page has; 0 if there are none."""
    old_words, new_words = _WORD.findall(original.text), _WORD.findall(rendered.text)
    words = set(new_words).difference(old_words)
    links = set(rendered.links).difference(original.links)
    growth = len("".join(new_words)) - len("".join(old_words))
    if not links and growth <= 20 and all(word.isdigit() for word in words):  # a year or a counter
        return 0
    return mmh3.hash(" ".join([str(growth), *sorted(words | links)]).encode(errors="replace")) or 1


class RenderStats:
    """One site's statistics. A group is rendered until it stops gaining, and sampled from then on."""

    def __init__(self, saved: dict[str, list[int]]) -> None:
        self._entries = {key: GroupStats(*values) for key, values in saved.items()}

    def saved(self) -> dict[str, list[int]]:
        return {key: list(astuple(entry)) for key, entry in self._entries.items()}

    def is_gaining(self, group: PageGroup) -> bool:
        entry = self._entries.get(self._key(group))
        return entry is not None and entry.tries == _TRIES_AFTER_GAIN and entry.misses < entry.tries

    def should_render(self, group: PageGroup) -> bool:
        entry = self._entries.get(self._key(group))
        if entry is None and not group.empty and group.template not in self._entries:
            entry = self._entries.get(group.pattern)
        if entry is None:
            return True
        if entry.misses < entry.tries:
            return True
        entry.skipped += 1
        return entry.skipped >= _SAMPLE_EVERY

    def record(self, group: PageGroup, added: int, asked_for_data: bool) -> None:
        if group.template not in self._entries:
            novelty = self._entry(group.pattern)
            novelty.tries, novelty.skipped = _NEW_GROUPS_WITHOUT_GAIN, 0
            novelty.misses = 0 if added and added != novelty.addition else novelty.misses + 1
            novelty.addition = added or novelty.addition
        if added or asked_for_data:
            self._entry(group.template).tries = _TRIES_WITH_DATA
        entry = self._entry(self._key(group))
        entry.skipped = 0
        # A banner or a menu that every page gains is no reason to render every page.
        if added and (added != entry.addition or group.empty):
            entry.tries, entry.misses, entry.addition = _TRIES_AFTER_GAIN, 0, added
        else:
            entry.misses += 1
            is_likely = group.empty or group.has_list
            entry.tries = max(entry.tries, _TRIES_WHEN_EMPTY * is_likely, _TRIES_WITH_DATA * asked_for_data)

    def _key(self, group: PageGroup) -> str:
        """The template, plus the path pattern once the template has gained or loaded data."""
        entry = self._entries.get(group.template)
        is_dynamic = entry is not None and entry.tries >= _TRIES_WITH_DATA
        return f"{group.template} {group.pattern}" if is_dynamic else group.template

    def _entry(self, key: str) -> GroupStats:
        entry = self._entries[key] = self._entries.pop(key, GroupStats())
        if len(self._entries) > _MOST_GROUPS:
            del self._entries[next(iter(self._entries))]
        return entry
