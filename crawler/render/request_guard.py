"""Which of the requests that a scroll or a press causes may be sent: only those that read."""

import json
import re
from collections.abc import Iterator
from urllib.parse import parse_qsl

from crawler.web.acting import acting_words
from crawler.web.routes import without_query
from crawler.web.traps import shape

_PAGING = re.compile(
    r"pag(?:e|in)|offset|cursor|more|next|(?<![a-z])(?:p|skip|start|after|before|from|since|limit)=",
    re.IGNORECASE,
)
_MUTATION = re.compile(r"\bmutation\b[\s\w]*+[({]")
_FIELD = re.compile(r'name="([^"]*+)"\r\n\r\n([^\r]*+)')
_POSITION = re.compile(r"[\d.:+TZ -]*+")
_REMEMBERED_BYTES = 2 << 20

Fields = dict[str, str]


class RequestGuard:
    """It learns from what a page asks for as it loads, which is what the page does for every visitor."""

    def __init__(self, url: str, is_signed_in: bool) -> None:
        self._is_signed_in = is_signed_in
        self._paths = {_path_shape(url)}
        self._words = acting_words(_target(url))
        self._posts: dict[str, list[Fields]] = {}
        self._answers = b""

    def note_loading(self, method: str, url: str, body: bytes) -> None:
        self._paths.add(_path_shape(url))
        self._words |= acting_words(_target(url))
        if method == "POST":
            self._posts.setdefault(url.partition("?")[0], []).append(_fields(url, body))

    def note_answer(self, body: bytes) -> None:
        self._answers = (self._answers + body)[-_REMEMBERED_BYTES:]

    def acts(self, url: str, body: bytes) -> bool:
        """Whether the request says of itself that it changes something."""
        is_mutation = _MUTATION.search(" ".join(_fields(url, body).values()))
        return bool(is_mutation or acting_words(_target(url)) - self._words)

    def allows(self, method: str, url: str, body: bytes, is_doubtful: bool) -> bool:
        """A `doubtful` request comes from a control whose list has no links, and so may be no list."""
        if self.acts(url, body):
            return False
        if method == "GET":
            is_next_part = _path_shape(url) in self._paths or is_paging(url, b"")
            return is_next_part or not (is_doubtful or self._is_signed_in)
        fields, earlier = _fields(url, body), self._posts.get(url.partition("?")[0], ())
        return not self._is_signed_in and any(self._continues(fields, one) for one in earlier)

    def _continues(self, fields: Fields, earlier: Fields) -> bool:
        """One address often serves every action, so only a position or a cursor may differ."""
        changed = {name: value for name, value in fields.items() if value != earlier.get(name)}
        return earlier.keys() <= fields.keys() and all(
            not acting_words(name)
            and (_POSITION.fullmatch(value) or _PAGING.search(f"{name}=") or self._was_given(value))
            for name, value in changed.items()
        )

    def _was_given(self, value: str) -> bool:
        return not acting_words(value) and json.dumps(value).encode() in self._answers


def is_paging(url: str, body: bytes) -> bool:
    """Whether the request seems to ask for a part of a list."""
    return bool(_PAGING.search(" ".join([_target(url), *(f"{name}=" for name in _fields(url, body))])))


def _target(url: str) -> str:
    return url.partition("://")[2].partition("/")[2]


def _path_shape(url: str) -> str:
    return shape(without_query(url))


def _fields(url: str, body: bytes) -> Fields:
    """The values in the query and in a body of any of the usual kinds, by name."""
    text = body.decode(errors="replace")
    try:
        found = dict(_leaves("", json.loads(text)))
    except (ValueError, RecursionError):
        found = dict(_FIELD.findall(text) or parse_qsl(text, keep_blank_values=True))
    return found | dict(parse_qsl(url.partition("?")[2], keep_blank_values=True))


def _leaves(name: str, value: object) -> Iterator[tuple[str, str]]:
    if isinstance(value, dict | list):
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _leaves(f"{name}.{key}", inner)
    else:
        yield name, "" if value is None else str(value)
