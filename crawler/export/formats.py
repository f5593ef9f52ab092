"""The export formats, and the choice of one from a file name. Each is a module, imported on use."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from importlib import import_module
from pathlib import PurePath
from typing import BinaryIO

from crawler.errors import UsageError
from crawler.export.compression import compressed
from crawler.export.rows import Row

_TABLES = {"jsonl": "json_lines", "csv": "csv_table", "parquet": "parquet"}
FORMATS = (*_TABLES, "warc", "markdown")
_SUFFIXES = {".ndjson": "jsonl", ".jl": "jsonl", ".pq": "parquet", ".md": "markdown"}
_SUFFIXES |= {f".{name}": name for name in FORMATS}
_COMPRESSIONS = {"jsonl": (".gz", ".zst"), "csv": (".gz", ".zst"), "parquet": (), "warc": (".gz",)}
# Suffixes of formats that we do not write. They are refused, where any other name gets JSON Lines.
_OTHER_SUFFIXES = {".bz2", ".xz", ".zip", ".tar", ".tgz", ".wacz", ".xlsx", ".xls", ".tsv", ".xml"}


@dataclass
class Table:
    """The input of a table format's `write`. `rows` can be read once, and each has exactly `fields`."""

    fields: Sequence[str]
    rows: Iterable[Row]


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


def write(form: Format, table: Table, file: BinaryIO) -> int:
    """Return the number of rows written."""
    with compressed(file, form.compression) as output:
        count: int = import_module(f"crawler.export.{_TABLES[form.name]}").write(table, output)
    return count
