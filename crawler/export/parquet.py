"""Parquet, a row group at a time, compressed with zstd. An export without rows has the same schema."""

import io
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from decimal import Decimal
from itertools import islice
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq

from crawler.analysis.page import Product
from crawler.export.rows import EDGE_FIELDS, FIELDS, Row

_TIME = pa.timestamp("ms", "UTC")
# Any other field is a string.
_TYPES = {
    **dict.fromkeys(("doc_id", "length"), pa.int64()),
    **dict.fromkeys(("status", "depth", "visits", "changes", "page", "redirects"), pa.int32()),
    **dict.fromkeys(("importance", "pagerank", "value"), pa.float64()),
    **dict.fromkeys(("first_visit", "last_visit"), _TIME),
    **dict.fromkeys(("noindex", "rendered"), pa.bool_()),
    **dict.fromkeys(("keywords", "heading_path"), pa.list_(pa.string())),
    "headings": pa.list_(pa.struct([("level", pa.int32()), ("text", pa.string()), ("anchor", pa.string())])),
    "images": pa.list_(pa.struct([("url", pa.string()), ("alt", pa.string())])),
    "links": pa.list_(pa.struct([("url", pa.string()), ("anchor", pa.string())])),
    "product": pa.struct(
        [(name, pa.decimal128(21, 6) if name == "price" else pa.string()) for name in Product.__annotations__]
    ),
}
_RECORD_TYPES = {
    "text": pa.string(),
    "integer": pa.int64(),
    "date": pa.date32(),
    "time": pa.timestamp("us", "UTC"),
}
_SHORT_FIELDS = {*FIELDS, *EDGE_FIELDS, "value", "change"}
_GROUP_ROWS = 65_536
_GROUP_BYTES = 32 << 20


class _Buffer(io.BytesIO):
    """A buffer before the file. Arrow writes a footer even after an error, and that one is dropped."""

    def move_to(self, file: BinaryIO) -> None:
        file.write(self.getvalue())
        self.seek(0)
        self.truncate()


def write(
    fields: Sequence[str],
    rows: Iterable[Row],
    file: BinaryIO,
    types: Mapping[str, tuple[str, int]] | None = None,
) -> int:
    """`types` gives the columns of records their types and decimals. Without it, the fields are a page's."""
    known = (
        _TYPES
        if types is None
        else {
            name: _RECORD_TYPES.get(kind) or pa.decimal128(38, decimals)
            for name, (kind, decimals) in types.items()
        }
    )
    if types is None and ("data" in fields or "product" in fields):
        rows = map(_with_nested_values, rows)
    schema = pa.schema([(name, known.get(name, pa.string())) for name in fields])
    buffer, count = _Buffer(), 0
    with pq.ParquetWriter(buffer, schema, compression="zstd") as writer:
        for group in _row_groups(iter(rows), schema):
            writer.write_table(group)
            buffer.move_to(file)
            count += group.num_rows
    buffer.move_to(file)
    return count


def _with_nested_values(row: Row) -> Row:
    product, data = row.get("product"), row.get("data")
    price = product and product["price"] and Decimal(product["price"]).quantize(Decimal("1e-6"))
    return row | {"data": data and json.dumps(data), "product": product and product | {"price": price}}


def _row_groups(rows: Iterator[Row], schema: Any) -> Iterator[Any]:
    step = min(2048 if set(schema.names) <= _SHORT_FIELDS else 32, _GROUP_ROWS)
    batches, count, size = [], 0, 0
    while some := list(islice(rows, step)):
        columns = [_column([row[field.name] for row in some], field.type) for field in schema]
        batches.append(pa.record_batch(columns, schema=schema))
        count, size = count + len(some), size + batches[-1].nbytes
        if count >= _GROUP_ROWS or size >= _GROUP_BYTES:
            yield pa.Table.from_batches(batches)
            batches, count, size = [], 0, 0
    if batches:
        yield pa.Table.from_batches(batches)


def _column(values: list[Any], kind: Any) -> Any:
    if kind == _TIME:
        return pa.array(values, pa.string()).cast(kind)
    try:
        return pa.array(values, kind)
    except UnicodeEncodeError:
        return pa.array(_encodable(values), kind)


def _encodable(value: Any) -> Any:
    """The value with lone surrogates replaced, since UTF-8 cannot hold them."""
    if isinstance(value, list):
        return [_encodable(item) for item in value]
    if isinstance(value, dict):
        return {name: _encodable(item) for name, item in value.items()}
    return value.encode(errors="replace").decode() if isinstance(value, str) else value
