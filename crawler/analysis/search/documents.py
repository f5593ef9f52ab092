"""A page in the search index: what is kept of it, and adding and removing it."""

import json
import re
import sqlite3
from collections import Counter
from typing import NamedTuple, Self
from urllib.parse import unquote

import mmh3
import zstandard

from crawler.analysis.results import Result
from crawler.analysis.search import terms
from crawler.analysis.search.database import NAME
from crawler.analysis.side_database import SideDamageError
from crawler.web.urls import split

_ANCHOR_CHARACTERS = 100
_MOST_ANCHORS = 100  # different texts for one page
# A line's first few words, if a break follows: a signature, a defined term or the first cell of a row.
_LEAD = re.compile(r"^[^\w\n]*+(\w[^\n(:=,\t|]{0,60}+)(?:[(:=,\t|]|$)", re.MULTILINE)
_EXTENSION = re.compile(r"\.[A-Za-z]{2,5}(?=\?|$)")  # or `html` would match every page
_COLUMNS = "rowid, title, headings, leads, text, extras, filters"


def url_key(url: str) -> int:
    return mmh3.hash64(url.encode(errors="replace"))[0]


class Document(NamedTuple):
    """The parts of an analysis that are searched. They are stored, for snippets and for removing the page."""

    title: str
    path: str
    headings: str
    text: str
    filters: str
    anchors: list[tuple[int, str]]  # the key of each link's target, and its text

    @classmethod
    def of(cls, url: str, site_id: int, result: Result) -> Self:
        values = {"site": site_id, "language": result["language"], "kind": result["kind"]}
        anchors = (
            (link["url"], terms.normal(link["anchor"][:_ANCHOR_CHARACTERS])) for link in result["links"]
        )
        return cls(
            result["title"],
            _EXTENSION.sub("", unquote(split(url)[1])),
            "\n".join(heading["text"] for heading in result["headings"]),
            result["text"],
            " ".join(terms.filter_term(name, value) for name, value in values.items()),
            [(url_key(target), text) for target, text in anchors if text],
        )

    @classmethod
    def read(cls, db: sqlite3.Connection, doc_id: int) -> Self:
        row = db.execute("SELECT data FROM documents WHERE doc_id = ?", (doc_id,)).fetchone()
        if row is None or not isinstance(row[0], bytes):
            raise SideDamageError(f"{NAME} lacks the text of page {doc_id}")
        return cls.from_json(zstandard.decompress(row[0]))

    @classmethod
    def from_json(cls, data: bytes) -> Self:
        title, path, headings, text, filters, anchors = json.loads(data)
        return cls(title, path, headings, text, filters, [(key, anchor) for key, anchor in anchors])

    def columns(self) -> tuple[str, ...]:
        """Its row of `texts`."""
        text = terms.normal(self.text)
        short = (f"{self.title}\n{self.path}", self.headings, "\n".join(_LEAD.findall(text)))
        return *map(_all_terms, short), terms.words(text), terms.extras(text), self.filters


def _all_terms(text: str) -> str:
    text = terms.normal(text)
    return f"{terms.words(text)}\n{terms.extras(text)}"


class Editor:
    """Changes the index within one transaction of the caller's. `flush` must come before the commit.

    A page's row of `labels` holds other pages' anchor texts. It is listed in `relabel` when they change, and
    rewritten once, by `relabel`, at the end of an update.
    """

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db
        self._anchors: Counter[tuple[int, str]] = Counter()
        self._compressor = zstandard.ZstdCompressor(write_checksum=True)

    def add(self, doc_id: int, mark: int, url: str, worth: float, document: Document) -> None:
        execute, data = self._db.execute, json.dumps(document, ensure_ascii=False).encode(errors="replace")
        document = Document.from_json(data)  # exactly as `remove` will read it
        execute("INSERT INTO pages VALUES (?, ?, ?, ?)", (doc_id, mark, url_key(url), worth))
        execute("INSERT INTO documents VALUES (?, ?)", (doc_id, self._compressor.compress(data)))
        execute(f"INSERT INTO texts ({_COLUMNS}) VALUES (?, ?, ?, ?, ?, ?, ?)", (doc_id, *document.columns()))
        execute("INSERT OR IGNORE INTO relabel VALUES (?)", (url_key(url),))
        self._anchors.update(document.anchors)

    def remove(self, doc_id: int) -> None:
        execute, document = self._db.execute, Document.read(self._db, doc_id)
        execute(
            f"INSERT INTO texts (texts, {_COLUMNS}) VALUES ('delete', ?, ?, ?, ?, ?, ?, ?)",
            (doc_id, *document.columns()),
        )
        for table in ("pages", "documents", "labels"):
            execute(f"DELETE FROM {table} WHERE rowid = ?", (doc_id,))
        self._anchors.subtract(document.anchors)

    def flush(self) -> None:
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
        many("INSERT OR IGNORE INTO relabel VALUES (?)", (row[:1] for row in changed))

    def relabel(self) -> None:
        execute = self._db.execute
        query = "SELECT doc_id, url_key FROM relabel JOIN pages USING (url_key) ORDER BY doc_id"
        for doc_id, key in execute(query).fetchall():
            document = Document.read(self._db, doc_id)
            counted = execute(
                "SELECT text, count FROM anchors WHERE url_key = ? ORDER BY count DESC LIMIT ?",
                (key, _MOST_ANCHORS),
            )
            # A menu repeats its anchor on every page, so repeats count logarithmically.
            anchors = "".join(f"{text}\n" * count.bit_length() for text, count in counted)
            execute(
                "REPLACE INTO labels (rowid, title, headings, anchors, filters) VALUES (?, ?, ?, ?, ?)",
                (doc_id, *map(_all_terms, (document.title, document.headings, anchors)), document.filters),
            )
        execute("DELETE FROM relabel")
