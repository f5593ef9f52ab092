"""A page's diff as lines for a terminal or a mail."""

import os
import sys
from collections.abc import Iterator, Sequence

from crawler.analysis.word_diff import Piece
from crawler.cli.terminal import say_escaped
from crawler.export.rows import Row
from crawler.formatting import plural
from crawler.web.text import printable

_MARKS = {"removed": ("[-", "-]"), "added": ("{+", "+}")}
_COLOURS = {"removed": ("\x1b[31m[-", "-]\x1b[0m"), "added": ("\x1b[32m{+", "+}\x1b[0m")}
_CONTEXT = 60  # bytes on each side of a change, so that Chinese gets about as many words as English
# A brief diff keeps a mail short, and its lines within the 998 bytes that mail allows.
_BRIEF_LINES = 20
_BRIEF_PIECE = 300
_LINE_BYTES = 400


def show(diff: Row, *, brief: bool = False) -> None:
    coloured = sys.stdout.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
    marks = _COLOURS if coloured else _MARKS
    lines = [line for passage in diff["passages"] for line in _passage(passage, marks, brief)]
    for kind in ("link", "image"):
        for op, (start, end) in marks.items():
            urls = diff[f"{kind}s"][op]
            lines += [f"{kind} {start}{printable(_cut(url, 800) if brief else url)}{end}" for url in urls]
    if brief and len(lines) > _BRIEF_LINES + 1:
        lines[_BRIEF_LINES:] = [f"({plural(len(lines) - _BRIEF_LINES, 'more line')}; `opic diff` shows all)"]
    if diff["note"]:
        lines.insert(0, f"({diff['note']})")
    say_escaped(f"    {line}" if brief else line for line in lines)


def _passage(pieces: Sequence[Piece], marks: dict[str, tuple[str, str]], brief: bool) -> Iterator[str]:
    line = ""
    for at, piece in enumerate(pieces):
        text, is_last = piece["text"], at == len(pieces) - 1
        if piece["op"] == "same":
            parts = _context(text, follows=at > 0, precedes=not is_last)
        else:
            (start, end), parts = marks[piece["op"]], []
            for part in text.split("\n"):
                words = printable((_cut(part, _BRIEF_PIECE) if brief else part).strip().expandtabs(1))
                if part and not words:  # white space is all that came or went
                    words = part.expandtabs(4)[:_CONTEXT]
                is_replaced = not is_last and pieces[at + 1]["op"] == "added"
                parts.append(words and f"{start}{words}{end}{' ' * (part.endswith(' ') and not is_replaced)}")
        if len(line.encode()) > _LINE_BYTES and piece["op"] != "added":
            parts.insert(0, "")
        line += parts[0]
        for part in parts[1:]:
            yield from filter(None, [line])
            line = part
    yield from filter(None, [line])


def _context(text: str, follows: bool, precedes: bool) -> list[str]:
    """Unchanged text, cut down to what lies near a change. It is two parts if a line should end in it."""
    if len(text.encode()) <= _CONTEXT * (follows + precedes) + 20:
        return [printable(text.expandtabs(1))]
    parts = [_cut(text, _CONTEXT)] * follows + [_cut(text[::-1], _CONTEXT)[::-1]] * precedes
    return [printable(part.expandtabs(1)) for part in parts]


def _cut(text: str, size: int) -> str:
    """The start of a text, up to the end of a word if one is near."""
    start = text.encode()[:size].decode(errors="ignore")
    if start == text:
        return text
    return (start.rpartition(" ")[0] if " " in start[-20:] else start) + "…"
