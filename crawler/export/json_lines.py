"""One JSON object a line, in ASCII, so that no text from the web can steer a terminal or split a line."""

import json
from typing import BinaryIO

from crawler.export.formats import Table


def write(table: Table, file: BinaryIO) -> int:
    encode, count = json.JSONEncoder(check_circular=False).encode, 0
    for row in table.rows:
        file.write(f"{encode(row)}\n".encode())
        count += 1
    return count
