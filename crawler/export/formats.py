"""The formats by name. Each is a module with a `write` function, imported only when it is used."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from importlib import import_module
from pathlib import PurePath
from typing import BinaryIO

from crawler.errors import UsageError
from crawler.export.rows import Row
from crawler.store.store import Store

FORMATS = {"jsonl": "crawler.export.json_lines", "csv": "crawler.export.csv_table"}
_SUFFIXES = {".jsonl": "jsonl", ".ndjson": "jsonl", ".jl": "jsonl", ".csv": "csv"}
# Names that promise what no format here writes. JSON Lines under one would mislead its next reader.
_OTHER_SUFFIXES = {".parquet", ".warc", ".gz", ".zst", ".bz2", ".xz", ".zip", ".xlsx", ".xls", ".tsv", ".xml"}


@dataclass
class Table:
    """What a format is given. `rows` can be read once."""

    store: Store
    fields: Sequence[str]
    rows: Iterable[Row]


def format_for(file_name: str) -> str:
    suffix = PurePath(file_name).suffix.lower()
    if suffix in _OTHER_SUFFIXES:
        raise UsageError(f"cannot write a {suffix} file; the formats are {', '.join(FORMATS)}")
    return _SUFFIXES.get(suffix, "jsonl")


def write(name: str, table: Table, file: BinaryIO) -> int:
    """Return the number of rows written."""
    count: int = import_module(FORMATS[name]).write(table, file)
    return count
