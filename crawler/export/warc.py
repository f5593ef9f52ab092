"""WARC files: one, or a numbered series of bounded size."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import BinaryIO

from crawler.export.destination import destination
from crawler.export.warc_records import Records
from crawler.store.records import Page

_ENDING = re.compile(r"(\.warc)?(\.gz)?\Z", re.IGNORECASE)


def write(records: Records, pages: Iterable[Page], file: BinaryIO, file_name: str) -> int:
    """Return the number of pages written."""
    file.write(records.warcinfo(file_name))
    count = 0
    for exchange in records.of(pages):
        file.write(exchange)
        count += 1
    return count


def write_series(records: Records, pages: Iterable[Page], name: str, max_size: int) -> tuple[int, int]:
    """Return the numbers of pages and files. Only a file with a single page can pass `max_size`."""
    exchanges = records.of(pages)
    exchange, count, files = next(exchanges, None), 0, 0
    while exchange or not files:
        with destination(part := numbered(name, files)) as file:
            size, before = file.write(records.warcinfo(Path(part).name)), count
            while exchange and (count == before or size + len(exchange) <= max_size):
                size += file.write(exchange)
                exchange, count = next(exchanges, None), count + 1
        files += 1
    return count, files


def numbered(name: str, number: int) -> str:
    return _ENDING.sub(rf"-{number:05}\g<0>", name, count=1)
