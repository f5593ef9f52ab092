"""Opens a source of seeds, tells which form it has, and reports the lines that cannot be used."""

import gzip
import io
import os
import zlib
from collections.abc import Callable, Iterator
from itertools import chain, islice
from typing import Any, BinaryIO

from crawler.errors import UsageError
from crawler.web.decoding import charset
from crawler.web.seeds.json_entries import is_json, json_entries
from crawler.web.seeds.lines import (
    BLANK,
    Seed,
    complaint,
    is_heading,
    line_seeds,
    read_seed,
    shown,
    split_words,
    typo_in,
    unquote,
)
from crawler.web.seeds.tables import SAMPLE_LINES, find_table, row_seeds, whole_rows

_MAX_LINE = 1_000_000
_SAMPLE_BYTES = 64 * 1024
_NOT_TEXT = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"%PDF-", b"{\\rtf", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd")

_Line = tuple[int, str]
_Entry = tuple[str, str, list[Seed]]  # its place in the file, its text and its seeds


def read_seeds(spec: str, on_bad_line: Callable[[str], None]) -> Iterator[Seed]:
    """The seeds in the file that `spec` names, or in `spec` itself.

    A missing file raises UsageError at once. So does a file without a usable line, once it has been read.
    """
    path = os.path.expanduser(spec if os.path.exists(spec) else unquote(spec))
    if os.path.isdir(path):
        raise UsageError(f"the seeds file {shown(os.path.abspath(path), 4096)} is a directory")
    if os.path.exists(path):
        return _from_file(path, on_bad_line)
    if is_json(spec):
        return seeds_from_stream(io.BytesIO(spec.encode(errors="replace")), "the seeds", on_bad_line)
    words = [(word, read_seed(word)) for word in split_words(spec)]
    seeds = [seed for _, seed in words if seed]
    if not seeds and spec.strip() and "://" not in spec and "@" not in spec:
        raise UsageError(f"no seeds file at {shown(os.path.abspath(path), 4096)}")
    if not seeds:
        why = typo_in(spec.strip()) or "give a file or http(s) URLs"
        raise UsageError(f"no usable seed in '{shown(spec)}': {why}")
    for number, (word, seed) in enumerate(words, 1):
        if seed is None:
            on_bad_line(f"seed {number}: {complaint(word)}")
    return iter(seeds)


def seeds_from_stream(stream: BinaryIO, name: str, on_bad_line: Callable[[str], None]) -> Iterator[Seed]:
    """The seeds in an open file, which messages call `name`. This closes the stream."""
    name = shown(name, 4096)
    lines = (
        (number, line)
        for number, line in enumerate(_read_lines(stream, name), 1)
        if line.strip(BLANK + ',;"') and not _is_comment(line)
    )
    sample = list(islice(lines, SAMPLE_LINES))
    entries = _json_seeds if sample and is_json(sample[0][1]) else _text_seeds
    usable = False
    for place, text, seeds in entries(sample, lines, name):
        if seeds:
            usable = True
            yield from seeds
        elif not is_heading(text):
            on_bad_line(f"{name}, {place}: {complaint(text)}")
    if not usable:
        raise UsageError(
            f"no usable seed in {name}: write one http(s) URL or host name on each line, in UTF-8"
        )


def _json_seeds(sample: list[_Line], rest: Iterator[_Line], name: str) -> Iterator[_Entry]:
    for place, text in json_entries(chain(sample, rest), name, is_heading):
        seed = None if " " in text.strip() else read_seed(text)
        yield place, text, [seed] if seed else []


def _text_seeds(sample: list[_Line], rest: Iterator[_Line], name: str) -> Iterator[_Entry]:
    table = find_table(sample)
    for number, line in whole_rows(chain(sample, rest), table):
        if len(line) >= _MAX_LINE or is_json(line):
            yield f"line {number}", line, []
        elif not table:
            yield f"line {number}", line, line_seeds(line)
        elif number > table.header_line:
            yield f"line {number}", line, row_seeds(line, table)


def _from_file(path: str, on_bad_line: Callable[[str], None]) -> Iterator[Seed]:
    try:
        stream = open(path, "rb")  # noqa: SIM115
    except OSError as error:
        raise UsageError(f"cannot read {shown(os.path.abspath(path), 4096)}: {error.strerror}") from None
    with stream:
        yield from seeds_from_stream(stream, path, on_bad_line)


def _read_lines(stream: Any, name: str) -> Iterator[str]:
    """The lines of a text file, gzipped or not. An overlong line is cut to _MAX_LINE characters."""
    try:
        source = io.BufferedReader(stream, _SAMPLE_BYTES)
        if source.peek().startswith(b"\x1f\x8b"):
            source = io.BufferedReader(gzip.GzipFile(fileobj=source), _SAMPLE_BYTES)
        if source.peek().startswith(_NOT_TEXT):
            raise UsageError(f"{name} is a workbook, document or archive; save it as CSV or plain text")
        with io.TextIOWrapper(source, charset(source.peek()), "replace") as text:
            while line := text.readline(_MAX_LINE):
                yield line.rstrip("\n").lstrip("\ufeff")
                while len(line) == _MAX_LINE and not line.endswith("\n"):
                    line = text.readline(_MAX_LINE)
    except (OSError, EOFError, UnicodeError, zlib.error) as error:
        raise UsageError(f"cannot read {name}: {error}") from None


def _is_comment(line: str) -> bool:
    line = line.lstrip(BLANK + '"')
    # `#,URL` is a header whose first column counts the rows.
    return line.startswith("#") and not line.startswith(("#,", "#;", '#",', '#";'))
