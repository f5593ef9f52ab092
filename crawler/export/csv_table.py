"""CSV by RFC 4180, in UTF-8, that is safe to open in a spreadsheet."""

import codecs
import csv
import re
from typing import BinaryIO

from crawler.export.formats import Table
from crawler.web.text import printable

# A spreadsheet may skip leading space, and in many locales it starts a new cell at a semicolon.
_FORMULA = re.compile(r"""(?:^|(?<=;))(?=[\s"\ufeff]{0,64}[=+\-@＝＋－＠]|[\s"\ufeff]{65})""")


def write(table: Table, file: BinaryIO) -> int:
    writer, count = csv.writer(codecs.getwriter("utf-8")(file)), 0
    writer.writerow(table.fields)
    for row in table.rows:
        writer.writerow([cell(row[name]) for name in table.fields])
        count += 1
    return count


def cell(value: object) -> object:
    if isinstance(value, str):
        return _FORMULA.sub("'", printable(value))
    if isinstance(value, bool):
        return "true" if value else "false"
    return value
