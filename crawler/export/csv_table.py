"""CSV by RFC 4180, in UTF-8, that is safe to open in a spreadsheet."""

import codecs
import csv
import json
import re
from collections.abc import Iterable, Sequence
from datetime import datetime
from decimal import Decimal
from typing import BinaryIO

from crawler.export.rows import Row
from crawler.web.text import printable

# Where a spreadsheet could read a formula: at =, +, - or @, perhaps after spaces, at the start of a cell.
# One that splits at semicolons or tabs ignores our quotes, so a cell may also start after either, or on any
# line. A line such as "- item" is left alone if it has none of the characters that a call needs.
_FORMULA = re.compile(
    r"""(?:^|(?<=[;\t]))(?=[\s"\ufeff]{0,64}[=+\-@＝＋－＠]|[\s"\ufeff]{65})"""
    r"""|(?<=\n)(?! *+- [^\n(|!=（]*+(?:\n|\Z))(?=(?>[^\S\n]|["\ufeff])*+[=+\-@＝＋－＠])"""
)
_URL = re.compile(r"https?://[!#-~]++")
_IN_URL = re.compile(r"(?<=;)[=+\-@]")
_BETWEEN_BREAKS = re.compile(r"[^\n\t]+")


def write(fields: Sequence[str], rows: Iterable[Row], file: BinaryIO) -> int:
    writer, count = csv.writer(codecs.getwriter("utf-8")(file)), 0
    writer.writerow(map(cell, fields))
    for row in rows:
        writer.writerow([cell(row[name]) for name in fields])
        count += 1
    return count


def cell(value: object) -> object:
    """A value as CSV holds it: control characters escaped, formulas disarmed and lists as JSON."""
    if isinstance(value, str):
        if not value.isprintable():
            value = _BETWEEN_BREAKS.sub(lambda found: printable(found[0]), value.replace("\r\n", "\n"))
        if _URL.fullmatch(value):  # which a quote would break
            return _IN_URL.sub(lambda found: f"%{ord(found[0]):02X}", value)
        return _FORMULA.sub("'", value)
    if isinstance(value, list | dict):
        # JSON has escapes of its own, so a list stays exact.
        text = json.dumps(value, ensure_ascii=False)
        return (text if printable(text) == text else json.dumps(value)).replace(";", "\\u003b")
    if isinstance(value, datetime):
        return value.isoformat().replace("+00:00", "Z")
    if isinstance(value, Decimal):
        return f"{value:f}"
    if isinstance(value, bool):
        return "true" if value else "false"
    return value
