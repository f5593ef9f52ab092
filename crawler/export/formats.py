"""The export formats: the choice of one from a file name, and the writing and compressing of a table."""

import json
import zlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import PurePath
from typing import BinaryIO, cast

import zstandard

from crawler.errors import UsageError
from crawler.export import csv_table
from crawler.export.rows import Row

FORMATS = ("jsonl", "csv", "parquet", "warc", "markdown")
_SUFFIXES = {".ndjson": "jsonl", ".jl": "jsonl", ".pq": "parquet", ".md": "markdown"}
_SUFFIXES |= {f".{name}": name for name in FORMATS}
_COMPRESSIONS = {"jsonl": (".gz", ".zst"), "csv": (".gz", ".zst"), "parquet": (), "warc": (".gz",)}
# Suffixes of formats that we do not write. They are refused, where any other name gets JSON Lines.
_OTHER_SUFFIXES = {".bz2", ".xz", ".zip", ".tar", ".tgz", ".wacz", ".xlsx", ".xls", ".tsv", ".xml"}
_ENCODE = json.JSONEncoder(check_circular=False).encode


@dataclass(frozen=True)
class Format:
    name: str
    compression: str  # ".gz", ".zst" or ""

    @property
    def is_binary(self) -> bool:
        return bool(self.compression) or self.name in ("parquet", "warc")


def format_for(file_name: str, asked: str | None = None) -> Format:
    path = PurePath(file_name.lower())
    compression = path.suffix if path.suffix in (".gz", ".zst") else ""
    suffix = PurePath(path.stem).suffix if compression else path.suffix
    if not asked and suffix in _OTHER_SUFFIXES:
        raise UsageError(f"cannot write a {suffix} file; the formats are {', '.join(FORMATS)}")
    name = asked or _SUFFIXES.get(suffix, "jsonl")
    if name == "markdown":
        if not asked:
            raise UsageError("Markdown is written as a file for each page: use --format markdown -o DIR")
        return Format(name, "")
    if compression and compression not in _COMPRESSIONS[name]:
        remedy = "use .warc.gz" if name == "warc" else "it is compressed already"
        raise UsageError(f"cannot write {name} as a {compression} file; {remedy}")
    return Format(name, compression)


def write(
    form: Format,
    fields: Sequence[str],
    rows: Iterable[Row],
    file: BinaryIO,
    *,
    types: Mapping[str, tuple[str, int]] | None = None,
    encode: Callable[[Row], str] = _ENCODE,
) -> int:
    """Write a table whose rows each have exactly `fields`. Return the number of rows.

    `types` gives the columns of records their types and decimals, and `encode` makes a row's JSON.
    """
    if form.name == "parquet":
        from crawler.export import parquet  # pyarrow is slow to import

        return parquet.write(fields, rows, file, types)
    compressing = _Compressing(file, form.compression) if form.compression else None
    output = cast(BinaryIO, compressing or file)
    count = (
        csv_table.write(fields, rows, output)
        if form.name == "csv"
        else _write_json_lines(rows, output, encode)
    )
    if compressing:  # after an error no trailer is written, so a reader sees that the file is incomplete
        compressing.finish()
    return count


def _write_json_lines(rows: Iterable[Row], file: BinaryIO, encode: Callable[[Row], str]) -> int:
    """In ASCII, so that no text from the web can steer a terminal or split a line."""
    count = 0
    for row in rows:
        file.write(f"{encode(row)}\n".encode())
        count += 1
    return count


class _Compressing:
    def __init__(self, file: BinaryIO, suffix: str) -> None:
        self._file = file
        self._compressor = (
            zlib.compressobj(wbits=zlib.MAX_WBITS + 16)
            if suffix == ".gz"
            else zstandard.ZstdCompressor(write_checksum=True).compressobj()
        )

    def write(self, data: bytes) -> int:
        self._file.write(self._compressor.compress(data))
        return len(data)

    def finish(self) -> None:
        self._file.write(self._compressor.flush())
