"""`Buffers`: how much a writer keeps in memory, and in its journal, to save work."""

from typing import NamedTuple


class Buffers(NamedTuple):
    catalog_bytes: int
    page_records: int
    journal_bytes: int  # a reader goes through the whole journal to catch up with a commit


LARGE = Buffers(128 << 20, 40_000, 8 << 20)
SMALL = Buffers(4 << 20, 4000, 128 << 10)  # for few pages a second, each of which is read at once
