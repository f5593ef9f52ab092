"""Reads seeds from a list, a table, JSON, or URLs on the command line."""

import csv
import gzip
import io
import os
import re
import zlib
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice
from typing import Any, BinaryIO, NamedTuple

from crawler.errors import UsageError
from crawler.web.decoding import charset
from crawler.web.json_seeds import is_json, json_entries
from crawler.web.urls import MAX_URL_LENGTH, canonical, credentials, redact, split

_MAX_LINE = 1_000_000
_SAMPLE_BYTES = 64 * 1024
_SAMPLE_LINES = 50
_NOT_TEXT = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"%PDF-", b"{\\rtf", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd")
_BLANK = " \t\r\n\x00\x0c\x1a\xa0\u2009\u200b\u200e\u200f\u202f\u2060\u3000\ufeff"
_QUOTES = {'"': '"', "'": "'", "`": "`", "<": ">", "“": "”", "‘": "’", "„": "“", "«": "»"}

_EXPLICIT = re.compile(r"https?://", re.IGNORECASE)
_SECOND_SCHEME = re.compile(r"https?://+(?:https?:?/|[^/?#]*(?:https?:/|://))", re.IGNORECASE)
# A host, and a comma or semicolon where a dot may have been meant.
_SPLIT_HOST = re.compile(
    r"\s*(?i:https?://)?(?P<host>[\w.-]++)(?P<mark>[,;])"
    r"(?P<rest>[a-z][a-z0-9.-]*+|(?<=\d[,;])[\d.]++)(?:(?P<path>(?::\d+)?/|:\d+\s*$)|\s*$|[,;])"
)
_COMMON_ENDINGS = ("com", "org", "net", "edu", "gov")
_SITE = re.compile(r"https?://(?:(?:[\w-]++\.?)++|\[[0-9a-f:]+\])(?::\d+)?")
_BARE = re.compile(
    r"(?://)?(?:[^\s/:@]++:[^\s/@]*+@)?"
    r"(?P<host>\[[0-9a-f:.]++\]|\d{1,3}(?:\.\d{1,3}){3}|(?:[\w-]++\.)+[^\W\d_][\w-]++\.?|localhost"
    r"|[^\W\d][\w-]*+(?=:\d))(?P<port>:\d{1,5})?(?:[/?#].*)?",
    re.IGNORECASE,
)
_FILE_NAME = re.compile(
    r".*\.(?:txt|text|[ct]sv|tab|gz|bz2|xz|zst|zip|lst|list|dat|log|urls?|seeds?|jsonl?|ya?ml|xml|html?|php"
    r"|xlsx?|ods|docx?|pdf|png|jpe?g|cfg|conf|ini|bak|tmp)|(?:seeds?|urls)\.(?:md|in)",
    re.IGNORECASE,
)
_HEADING = re.compile(
    r"(?:(?:seed|start|page|site|web|full)[ _-]?)?(?:ur[li]|seed|link|(?:web ?)?site|home ?page|address"
    r"|domain|host(?:name)?|href|loc|网址|链接)(?:e?s)?:?",
    re.IGNORECASE,
)
_NEXT_URL = re.compile(r"[,;](?=[\"']?https?://)", re.IGNORECASE)
_PATH = re.compile(r"[^/:][/?#]")
_COMMENT = re.compile(r"\s#.*")
_BARE_USERINFO = re.compile(r"(?<![^\s,;\"'])[^\s/:@,;]*+:(?!//)\S*@")


class Seed(NamedTuple):
    url: str
    fallback: str | None  # the http:// URL to try when no scheme was given and https:// fails
    credentials: tuple[str, str] | None


class _Table(NamedTuple):
    delimiter: str
    column: int | None  # None: wherever a row has URLs
    header_line: int  # this line and those above it are not data
    width: int = 0  # the header's number of columns


_Line = tuple[int, str]
_Entry = tuple[str, str, list[Seed]]  # its place in the file, its text and its seeds


def read_seeds(spec: str, on_bad_line: Callable[[str], None]) -> Iterator[Seed]:
    """The seeds in the file that `spec` names, or in `spec` itself.

    A missing file raises UsageError at once. So does a file without a usable line, once it has been read.
    """
    path = os.path.expanduser(spec if os.path.exists(spec) else _unquote(spec))
    if os.path.isdir(path):
        raise UsageError(f"the seeds file {_shown(os.path.abspath(path), 4096)} is a directory")
    if os.path.exists(path):
        return _from_file(path, on_bad_line)
    if is_json(spec):
        return seeds_from_stream(io.BytesIO(spec.encode(errors="replace")), "the seeds", on_bad_line)
    words = [(word, _seed(word)) for word in _words(spec)]
    seeds = [seed for _, seed in words if seed]
    if not seeds and spec.strip() and "://" not in spec and "@" not in spec:
        raise UsageError(f"no seeds file at {_shown(os.path.abspath(path), 4096)}")
    if not seeds:
        why = _typo(spec.strip()) or "give a file or http(s) URLs"
        raise UsageError(f"no usable seed in '{_shown(spec)}': {why}")
    for number, (word, seed) in enumerate(words, 1):
        if seed is None:
            on_bad_line(f"seed {number}: {_complaint(word)}")
    return iter(seeds)


def has_urls(spec: str) -> bool:
    """Whether the text holds a seed, unlike the name of a file."""
    return any(map(_seed, _words(spec)))


def seeds_from_stream(stream: BinaryIO, name: str, on_bad_line: Callable[[str], None]) -> Iterator[Seed]:
    """The seeds in an open file, which messages call `name`. This closes the stream."""
    name = _shown(name, 4096)
    lines = (
        (number, line)
        for number, line in enumerate(_read_lines(stream, name), 1)
        if line.strip(_BLANK + ',;"') and not _is_comment(line)
    )
    sample = list(islice(lines, _SAMPLE_LINES))
    entries = _json_seeds if sample and is_json(sample[0][1]) else _text_seeds
    usable = False
    for place, text, seeds in entries(sample, lines, name):
        if seeds:
            usable = True
            yield from seeds
        elif not _HEADING.fullmatch(_unquote(text)):
            on_bad_line(f"{name}, {place}: {_complaint(text)}")
    if not usable:
        raise UsageError(
            f"no usable seed in {name}: write one http(s) URL or host name on each line, in UTF-8"
        )


def _json_seeds(sample: list[_Line], rest: Iterator[_Line], name: str) -> Iterator[_Entry]:
    for place, text in json_entries(chain(sample, rest), name, _is_heading):
        seed = None if " " in text.strip() else _seed(text)
        yield place, text, [seed] if seed else []


def _text_seeds(sample: list[_Line], rest: Iterator[_Line], name: str) -> Iterator[_Entry]:
    table = _find_table(sample)
    for number, line in _whole_rows(chain(sample, rest), table):
        if len(line) >= _MAX_LINE or is_json(line):
            yield f"line {number}", line, []
        elif not table:
            yield f"line {number}", line, _line_seeds(line)
        elif number > table.header_line:
            yield f"line {number}", line, _row_seeds(line, table)


def _from_file(path: str, on_bad_line: Callable[[str], None]) -> Iterator[Seed]:
    try:
        stream = open(path, "rb")  # noqa: SIM115
    except OSError as error:
        raise UsageError(f"cannot read {_shown(os.path.abspath(path), 4096)}: {error.strerror}") from None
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
    line = line.lstrip(_BLANK + '"')
    # `#,URL` is a header whose first column counts the rows.
    return line.startswith("#") and not line.startswith(("#,", "#;", '#",', '#";'))


def _unquote(text: str) -> str:
    text = text.strip(_BLANK)
    if text.startswith('="'):  # how a spreadsheet is told to keep a cell as text
        text = text[1:]
    for _ in range(3):
        if text[:1] not in _QUOTES:
            break
        text = text[1:].removesuffix(_QUOTES[text[0]]).strip(_BLANK)
    return text.rstrip('"”')


def _seed(text: str) -> Seed | None:
    text = _unquote(text)
    if "\ufffd" in text or "\0" in text or len(text) > 4 * MAX_URL_LENGTH or _SECOND_SCHEME.match(text):
        return None
    fallback = None
    if not _EXPLICIT.match(text):
        bare = _BARE.fullmatch(text)
        if bare is None or (not bare["port"] and _FILE_NAME.fullmatch(bare["host"])):
            return None
        text = text.removeprefix("//")
        fallback, text = canonical(f"http://{text}"), f"https://{text}"
    url = canonical(text)
    # The URL standard lets a host have commas and quotes, but in a seed they are a typo.
    if url is None or len(url) > MAX_URL_LENGTH or not _SITE.fullmatch(split(url)[0]):
        return None
    return Seed(url, fallback, credentials(text))


def _words(text: str) -> Iterator[str]:
    """Split at spaces, and at the commas and semicolons that are not part of a URL."""
    for word in text.split():
        word = word.strip(",;")
        if "," not in word and ";" not in word:
            yield from [word] if word else []
            continue
        for part in _NEXT_URL.split(word):
            start = 0
            for comma in re.finditer("[,;]", part):
                piece = part[start : comma.start()]
                ends = _ends_url if _PATH.search(piece) else _ends_host
                if not ends(piece, part[comma.end() : comma.end() + 300]):
                    break
                yield from [piece] if piece else []
                start = comma.end()
            yield part[start:]


def _ends_url(url: str, after: str) -> bool:
    """Whether a comma that follows a path ends the URL: only when a host name plainly comes next."""
    following = re.split("[,;]", after)[0]
    plainly = url.endswith(("/", '"', "'")) or following.startswith("www.") or re.search(r":\d", following)
    return bool(plainly) and "?" not in url and _seed(following) is not None


def _ends_host(host: str, after: str) -> bool:
    """Whether a comma that follows a host ends the URL, and cannot be a mistyped dot."""
    following = re.split("[,;]", after)[0]
    if not host or not following or re.search(r"(?::\d+|[\"'])$", host):
        return True
    if not (_seed(host) and _seed(following)):
        return False
    # `https://www,example.com` would be two seeds.
    is_whole = not _EXPLICIT.match(host) or (
        "." in host and host.rpartition(".")[2].lower() in _COMMON_ENDINGS
    )
    return is_whole or re.match(r"www\.|\d+\.\d+\.\d+\.\d", following) is not None


def _splits_host(line: str, alone: bool) -> bool:
    """Whether a row's first delimiter may be a mistyped dot. A row `alone` has no others to show a table."""
    found = _SPLIT_HOST.match(line)
    if not found or _line_seeds(line):
        return False
    host, rest = found["host"], found["rest"]
    if rest[0].isdigit():
        return re.fullmatch(r"\d+(?:\.\d+){3}", f"{host}.{rest}") is not None
    if "." not in host and host != "www" and not _EXPLICIT.match(line.lstrip()):
        return False  # a name or a number in the first column
    unfinished = rest in _COMMON_ENDINGS and not host.endswith(_COMMON_ENDINGS)
    return alone or unfinished or bool(found["path"]) or "." not in host


def _line_seeds(line: str) -> list[Seed]:
    """The seeds on a line of a list; none if anything else is there, since `/my page` could be one URL."""
    line = _COMMENT.sub("", line).strip(_BLANK).removeprefix("- ").removeprefix("* ")
    for text in (line, _unquote(line)):
        seeds = [_seed(word) for word in _words(text)]
        if all(seeds):
            return [seed for seed in seeds if seed]
    return []


def _cells(line: str, delimiter: str) -> list[str]:
    try:
        return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
    except csv.Error:
        return []


def _row_seeds(line: str, table: _Table) -> list[Seed]:
    cells = _cells(line, table.delimiter)
    if len(cells) == 1:
        return _line_seeds(line)
    if len(cells) != table.width and _splits_host(line, alone=False):
        return []
    if table.column is not None:
        cells = cells[table.column : table.column + 1]
    seeds = [seed for cell in cells if (seed := _seed(cell))]
    # Beside a full URL, `Node.js` is a name and not a host.
    return [seed for seed in seeds if seed.fallback is None] or seeds


def _whole_rows(lines: Iterable[tuple[int, str]], table: _Table | None) -> Iterator[tuple[int, str]]:
    """Join the lines of a row whose quoted cell has line breaks. A quote that never closes joins nothing."""
    if table is None:
        yield from lines
        return
    opens = re.compile(rf'(?:^|{re.escape(table.delimiter)})"(?:[^"]++|"")*+$')
    held: list[tuple[int, str]] = []
    for number, line in lines:
        if held:
            held.append((number, line))
            if re.match(rf'(?:[^"]++|"")*+"(?:{re.escape(table.delimiter)}|\s*$)', line):
                yield held[0][0], " ".join(text for _, text in held)
            elif '"' in line.replace('""', "") or len(held) > _SAMPLE_LINES:
                yield from held
            else:
                continue
            held = []
        elif line.count('"') % 2 and opens.search(line):
            held = [(number, line)]
        else:
            yield number, line
    yield from held


def _find_table(sample: list[tuple[int, str]]) -> _Table | None:
    """How the file is laid out, if its first lines show it to be a table and not a list."""
    best, best_score = None, 0
    for delimiter in "\t;,|":
        joined = _whole_rows(sample, _Table(delimiter, None, 0))
        rows = [(number, line, _cells(line, delimiter)) for number, line in joined if len(line) < 20_000]
        data = [row for row in rows if len(row[2]) > 1 and any(map(_seed, row[2]))]
        if not data:
            continue
        first = next(number for number, _, cells in rows if any(map(_seed, cells)))
        widths = {len(cells) for _, _, cells in data}
        headers = [
            (number, cells)
            for number, _, cells in rows
            if number < first and len(cells) > 1 and (len(cells) in widths or any(map(_is_heading, cells)))
        ]
        # A comma in a URL's path or query is no sign of a table.
        alone = sum(not _line_seeds(line) for _, line, _ in data) == 1
        evidence = sum(
            (not _line_seeds(line) or f"/{delimiter}" in line) and not _splits_host(line, alone)
            for _, line, _ in data
        )
        if not headers and not (evidence and 2 * len(data) > sum(number >= first for number, _, _ in rows)):
            continue
        score = len(data) + evidence + (_SAMPLE_LINES if headers else 0)
        if score > best_score:
            best, best_score = _Table(delimiter, None, 0), score
            if headers:
                number, names = max(reversed(headers), key=lambda row: any(map(_is_heading, row[1])))
                best = _Table(
                    delimiter, _url_column(names, [cells for _, _, cells in data]), number, len(names)
                )
    return best


def _is_heading(cell: str) -> bool:
    return _HEADING.fullmatch(_unquote(cell)) is not None


def _url_column(names: list[str], rows: list[list[str]]) -> int:
    """The column of seeds: by its heading, then by holding full URLs, then the fullest, then the first."""

    def suitability(column: int) -> tuple[bool, bool, bool, int]:
        seeds = [seed for row in rows if column < len(row) and (seed := _seed(row[column]))]
        named = column < len(names) and _is_heading(names[column])
        return bool(seeds), named, any(seed.fallback is None for seed in seeds), 0 if named else len(seeds)

    return max(range(min(100, max(map(len, rows)))), key=suitability)


def _complaint(text: str) -> str:
    text = text.strip(_BLANK)
    if "\ufffd" in text or "\0" in text:
        why = "not valid text; save the file as UTF-8"
    elif is_json(text):
        why = "JSON is read only when the whole file is JSON, and its entries are URLs"
    elif typo := _typo(text):
        why = typo
    elif not _EXPLICIT.match(text):
        why = "not an http(s) URL or a host name"
    elif len(text) > MAX_URL_LENGTH:
        why = f"longer than {MAX_URL_LENGTH} characters"
    elif " " in text:
        why = "a URL cannot have spaces; write %20, or put # before a remark"
    else:
        why = "not a valid URL"
    return f"skipped '{_shown(text)}': {why}"


def _typo(text: str) -> str:
    if _SECOND_SCHEME.match(text):
        return "it has a second scheme where its host should be"
    if _SPLIT_HOST.match(text):
        return "a host has no comma or semicolon; write a dot, or put a space between two seeds"
    return ""


def _shown(text: str, limit: int = 100) -> str:
    """The text made safe for a terminal and a log."""
    text = _BARE_USERINFO.sub("", redact(text[:10_000]))
    shown = "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text[:limit])
    return shown + "..." if len(text) > limit else shown
