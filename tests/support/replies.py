"""What a test site is asked, and what it answers."""

import html
import itertools
import random
from collections.abc import Iterable
from dataclasses import dataclass, field
from email.message import Message

from practice import words

_page_numbers = itertools.count()


@dataclass
class Request:
    """A line of a site's log, written on arrival. Times are those of `time.time()`."""

    start: float
    end: float | None  # None until answered
    method: str
    path: str  # as sent, with its query
    headers: Message  # names match in any case
    body: bytes
    status: int | None = None
    sent: int = 0  # bytes of the reply's body handed to the socket


@dataclass
class Reply:
    """An answer. The type is HTML unless `headers` says otherwise; a header set to None is left out.

    A `body` that is an iterator is streamed in chunks. `raw` is sent as it is, in place of the whole
    response, and then the connection is closed.
    """

    body: str | bytes | Iterable[str | bytes] = b""
    status: int = 200
    headers: dict[str, str | list[str] | None] = field(default_factory=dict)
    delay: float = 0
    raw: bytes | Iterable[bytes] | None = None


def redirect(location, status=302, headers=None):
    return Reply(status=status, headers={"Location": location, **(headers or {})})


def page(*links, text=None, title=None, head=""):
    """HTML with these links, each a URL or (URL, anchor text). `text` and `head` may hold markup.

    Without `text`, every call gives different words, so that no page is a duplicate by accident.
    With it, the same arguments give the same bytes.
    """
    rng = random.Random(next(_page_numbers) if text is None else text)
    if text is None:
        text = " ".join(words.sentence(rng) for _ in range(5))
    if title is None:
        title = words.title(rng)
    pairs = [(link, "link") if isinstance(link, str) else link for link in links]
    anchors = "".join(f'<a href="{html.escape(url)}">{label}</a>\n' for url, label in pairs)
    return (
        f"<!doctype html>\n<html><head><title>{title}</title>{head}</head>\n"
        f"<body><p>{text}</p>\n{anchors}</body></html>\n"
    )
