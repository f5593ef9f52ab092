"""CSV by RFC 4180, in UTF-8, that is safe to open in a spreadsheet."""

import codecs
import csv
import json
import re
from typing import BinaryIO

from crawler.export.formats import Table
from crawler.web.text import printable

# A spreadsheet may skip leading space, and may be set to start a new cell at a semicolon or a tab.
# So set, it misses our quotes and starts one at each line too; only a list item that calls nothing is spared.
_FORMULA = re.compile(
    r"""(?:^|(?<=[;\t]))(?=[\s"\ufeff]{0,64}[=+\-@＝＋－＠]|[\s"\ufeff]{65})"""
    r"""|(?<=\n)(?! *+- [^\n(|!=（]*+(?:\n|\Z))(?=(?:[^\S\n]|["\ufeff])*+[=+\-@＝＋－＠])"""
)
_BETWEEN_BREAKS = re.compile(r"[^\n\t]+")


def write(table: Table, file: BinaryIO) -> int:
    writer, count = csv.writer(codecs.getwriter("utf-8")(file)), 0
    writer.writerow(table.fields)
    for row in table.rows:
        writer.writerow([cell(row[name]) for name in table.fields])
        count += 1
    return count


def cell(value: object) -> object:
    if isinstance(value, str):
        if not value.isprintable():
            value = _BETWEEN_BREAKS.sub(lambda found: printable(found[0]), value.replace("\r\n", "\n"))
        return _FORMULA.sub("'", value)
    if isinstance(value, list):
        # JSON has escapes of its own, so a list stays exact.
        text = json.dumps(value, ensure_ascii=False)
        return (text if printable(text) == text else json.dumps(value)).replace(";", "\\u003b")
    if isinstance(value, bool):
        return "true" if value else "false"
    return value
