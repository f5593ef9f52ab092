"""Adds pages to the search index, and removes them."""

import sqlite3
from collections import Counter

import zstandard

from crawler.analysis.search.database import NAME
from crawler.analysis.search.documents import Document, url_key
from crawler.analysis.search.segments import SegmentWriter
from crawler.analysis.side_database import SideDamageError

_MOST_ANCHORS = 100  # different texts for one page
_FULL_WORTH = 0.5


class Editor:
    """Changes the index within one transaction of the caller's. `flush` or `finish` must precede the commit.

    A page's labels hold other pages' anchor texts. It is listed in `relabel` when those change, and its
    labels are written once, by `finish`, at the end of an update.
    """

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db
        self._texts, self._labels = SegmentWriter(db, "texts"), SegmentWriter(db, "labels")
        self._anchors: Counter[tuple[int, str]] = Counter()
        self._compressor = zstandard.ZstdCompressor(write_checksum=True)

    def add(self, doc_id: int, mark: int, url: str, value: float, worth: float, document: Document) -> None:
        execute = self._db.execute
        execute("INSERT INTO pages VALUES (?, ?, ?, ?, ?)", (doc_id, mark, url_key(url), value, worth))
        execute(
            "INSERT INTO documents VALUES (?, ?)", (doc_id, self._compressor.compress(document.to_json()))
        )
        execute("INSERT OR IGNORE INTO relabel VALUES (?)", (url_key(url),))
        self._texts.add(doc_id, ranked_value(value, worth), document.language, document.text_fields())
        self._anchors.update(document.anchors)

    def remove(self, doc_id: int) -> None:
        self._anchors.subtract(Document.read(self._db, doc_id).anchors)
        self._texts.remove(doc_id)
        self._labels.remove(doc_id)
        for table in ("pages", "documents"):
            self._db.execute(f"DELETE FROM {table} WHERE doc_id = ?", (doc_id,))

    def flush(self) -> None:
        self._texts.flush()
        self._labels.flush()
        changed = sorted((*anchor, step) for anchor, step in self._anchors.items() if step)
        self._anchors.clear()
        many = self._db.executemany
        many(
            "INSERT INTO anchors VALUES (?1, ?2, ?3)"
            " ON CONFLICT (url_key, text) DO UPDATE SET count = count + ?3",
            changed,
        )
        fewer = (row[:2] for row in changed if row[2] < 0)
        many("DELETE FROM anchors WHERE url_key = ? AND text = ? AND count <= 0", fewer)
        # Only a count's logarithm matters, so one more link from a menu seldom changes a label.
        many(
            "INSERT OR IGNORE INTO relabel VALUES (?)",
            (
                (key,)
                for key, text, step in changed
                if (count := self._anchor_count(key, text)).bit_length() != (count - step).bit_length()
            ),
        )

    def finish(self, erase: bool = False) -> None:
        """Write the outdated labels, and join small segments. `erase` drops all terms of removed pages."""
        query = "SELECT doc_id FROM relabel JOIN pages USING (url_key) ORDER BY doc_id"
        self._write_labels([doc_id for (doc_id,) in self._db.execute(query)])
        self._db.execute("DELETE FROM relabel")
        self._write_labels(self._labels.pages_to_move(erase))
        for doc_id in self._texts.pages_to_move(erase):
            document = Document.read(self._db, doc_id)
            value = ranked_value(*stored_values(self._db, doc_id))
            self._texts.remove(doc_id)
            self._texts.add(doc_id, value, document.language, document.text_fields())
        self._texts.flush()

    def _write_labels(self, doc_ids: list[int]) -> None:
        query = (
            "SELECT text, count FROM pages JOIN anchors USING (url_key) WHERE doc_id = ?"
            " ORDER BY count DESC LIMIT ?"
        )
        for doc_id in doc_ids:
            document = Document.read(self._db, doc_id)
            # A menu repeats its anchor on every page, so repeats count logarithmically.
            counted = self._db.execute(query, (doc_id, _MOST_ANCHORS))
            anchors = [text for text, count in counted for _ in range(count.bit_length())]
            self._labels.remove(doc_id)
            self._labels.add(doc_id, 0, document.language, document.label_fields(anchors))
        self._labels.flush()

    def _anchor_count(self, key: int, text: str) -> int:
        row = self._db.execute(
            "SELECT count FROM anchors WHERE url_key = ? AND text = ?", (key, text)
        ).fetchone()
        return int(row[0]) if row else 0


def ranked_value(value: float, worth: float) -> float:
    """A page's value as it counts in a search, where a short answer is as good as a long one."""
    return value / max(worth, _FULL_WORTH)


def stored_values(db: sqlite3.Connection, doc_id: int) -> tuple[float, float]:
    """A page's value when it was indexed, and the factor of its value that is not its importance."""
    row = db.execute("SELECT value, worth FROM pages WHERE doc_id = ?", (doc_id,)).fetchone()
    if row is None or not all(isinstance(number, float) for number in row):
        raise SideDamageError(f"{NAME} lacks page {doc_id}")
    return row[0], row[1]
