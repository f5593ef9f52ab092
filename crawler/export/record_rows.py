"""Writes records: in JSON Lines each has a map of `fields`, and in CSV and Parquet those are the columns."""

import json
from collections.abc import Iterable, Iterator, Sequence
from datetime import date, datetime
from decimal import Decimal
from itertools import chain, islice
from typing import BinaryIO

from crawler.analysis.tables.naming import unused
from crawler.analysis.tables.scan import FoundRecord, FoundTable
from crawler.export import formats
from crawler.export.records import Records, columns_of
from crawler.export.rows import Row


def write(
    form: formats.Format,
    found: Records,
    tables: Sequence[FoundTable],
    asked: Sequence[str],
    top: int | None,
    file: BinaryIO,
) -> int:
    """Only JSON Lines can hold several tables."""
    is_increment = found.query.since is not None
    if form.name == "jsonl":
        rows = (_nested(one, found.of(one, columns_of(one, asked)), is_increment) for one in tables)
        return formats.write(form, (), islice(chain.from_iterable(rows), top), file, encode=to_json)
    [table] = tables
    names = columns_of(table, asked)
    former = {unused(f"former_{name}", names): name for name in names if is_increment}
    fields = ["url", *names, *["change"] * is_increment, *former]
    types = {
        field: table.columns[name].type for field, name in (*zip(names, names, strict=True), *former.items())
    }
    flat = (
        {"url": one.url, **one.fields, "change": one.change}
        | {field: (one.former or {}).get(name) for field, name in former.items()}
        for one in found.of(table, names)
    )
    return formats.write(
        form,
        fields,
        islice(flat, top),
        file,
        types={name: (one.name, one.decimals) for name, one in types.items()},
    )


def to_json(value: object) -> str:
    """As `json.dumps`, but a decimal keeps its digits, and a date is in ISO 8601."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{json.dumps(name)}: {to_json(item)}" for name, item in value.items()) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(to_json, value))}]"
    if isinstance(value, Decimal):
        return f"{value:f}"
    if isinstance(value, datetime):
        return json.dumps(value.isoformat().replace("+00:00", "Z"))
    return json.dumps(value.isoformat() if isinstance(value, date) else value)


def _nested(table: FoundTable, records: Iterable[FoundRecord], is_increment: bool) -> Iterator[Row]:
    for url, fields, change, former in records:
        row: Row = {"url": url, "table": table.name, "fields": fields}
        yield row | {"change": change, "former": former} if is_increment else row
