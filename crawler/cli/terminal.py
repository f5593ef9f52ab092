"""Output helpers for commands. Every line passes through `printable`, as any may hold text from the web."""

import json
import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager

from crawler.errors import OpicError
from crawler.formatting import plural
from crawler.web.text import printable
from crawler.web.urls import redact


def say(lines: Iterable[str]) -> None:
    say_escaped(map(printable, lines))


def say_escaped(lines: Iterable[str]) -> None:
    """For lines with colours, whose text has been through `printable` already."""
    _write("".join(f"{line.rstrip()}\n" for line in lines))


def say_json(document: object) -> None:
    _write(json.dumps(document, indent=2) + "\n")


def write_body(body: bytes, content_type: str) -> None:
    """Byte for byte, except to a terminal, which would obey any escape codes in it."""
    from crawler.export.destination import destination
    from crawler.web.decoding import decode

    if sys.stdout.isatty():
        say(re.split(r"\r?\n", decode(body, content_type).expandtabs().removesuffix("\n")))
        return
    with destination("-") as file:
        file.write(body)


def note(line: str) -> None:
    print(printable(redact(line)), file=sys.stderr)


def note_failed_analyses(causes: Mapping[str, int]) -> None:
    if causes:
        counts = ", ".join(f"{cause} {number:,}" for cause, number in sorted(causes.items()))
        note(
            f"The analysis of {plural(sum(causes.values()), 'page')} failed ({counts});"
            " `opic export --fields url,analysis_error` shows which"
        )


def _write(text: str) -> None:
    try:
        print(text, end="", flush=True)
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes again at exit
        # After `| head` the command goes on, so that its exit status stays true.
        if not isinstance(error, BrokenPipeError):
            raise OpicError(f"cannot write to standard output: {error.strerror}") from error


def table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> list[str]:
    """Rows in aligned columns. A heading that starts with `>` makes its column right-aligned."""
    lines = [[heading.lstrip(">") for heading in headings], *rows]
    # One long URL must not push the next column off the screen for every row.
    widths = [min(max(map(len, column)), 60) for column in zip(*lines, strict=True)]
    return [
        "  ".join(
            cell.rjust(width) if heading.startswith(">") else cell.ljust(width)
            for cell, width, heading in zip(line, widths, headings, strict=True)
        )
        for line in lines
    ]


def labelled(pairs: Sequence[tuple[str, str]]) -> list[str]:
    width = max(len(label) for label, _ in pairs)
    return [f"{label:<{width}}  {text}" for label, text in pairs]


@contextmanager
def progress_bar(wanted: bool = True) -> Iterator[Callable[[str, int, int], None]]:
    """Yield a function of (step, done, total) that draws on standard error, if that is a terminal."""
    if not (wanted and sys.stderr.isatty()):
        yield lambda step, done, total: None
        return
    from rich.console import Console
    from rich.progress import Progress, TaskID

    tasks: dict[str, TaskID] = {}
    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:

        def report(step: str, done: int, total: int) -> None:
            if step not in tasks:
                tasks[step] = bar.add_task(step)
            bar.update(tasks[step], completed=done, total=total or None)

        yield report
