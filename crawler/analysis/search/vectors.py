"""Keeps a vector for each passage of the search index, and compares a query's vector with them.

The vectors lie in batches of whole pages. A page is embedded with its mark in the index, and each of its
passages with a digest of its text, so that a changed page keeps the vectors of its unchanged passages.
"""

import sqlite3
import time
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator
from math import inf
from pathlib import Path
from typing import Any, NamedTuple

import mmh3
import numpy as np
from numpy.typing import NDArray

from crawler.analysis.search.database import EMBEDDINGS, SEARCH
from crawler.analysis.search.documents import Document
from crawler.analysis.search.model import Model
from crawler.analysis.search.updating import content_stamp
from crawler.analysis.side_database import SideDamageError, transaction
from crawler.store.problems import Progress

_KEY = np.dtype([("doc_id", "<u4"), ("digest", "<i8"), ("scale", "<f4")])
_BATCH_PASSAGES = 128  # an interrupted update keeps its whole batches
_REMOVED_AT_ONCE = 10_000


class Batch(NamedTuple):
    """Passages, page by page and in order. A vector is its row of bytes times its key's scale."""

    keys: NDArray[Any]
    rows: NDArray[np.int8]

    @classmethod
    def of(cls, keys: object, rows: object) -> "Batch":
        if isinstance(keys, bytes) and isinstance(rows, bytes):
            count, rest = divmod(len(keys), _KEY.itemsize)
            if count and not rest and not len(rows) % count:
                return cls(np.frombuffer(keys, _KEY), np.frombuffer(rows, "i1").reshape(count, -1))
        raise SideDamageError(f"{EMBEDDINGS.name} has an unreadable batch")

    @classmethod
    def read(cls, db: sqlite3.Connection, number: int) -> "Batch":
        row = db.execute("SELECT keys, vectors FROM batches WHERE id = ?", (number,)).fetchone()
        return cls.of(*row or (None, None))

    def write(self, db: sqlite3.Connection, number: int | None = None) -> int | None:
        keys, rows = self.keys.tobytes(), self.rows.tobytes()
        values = (number, zlib.crc32(keys + rows), keys, rows)
        return db.execute("REPLACE INTO batches VALUES (?, ?, ?, ?)", values).lastrowid


class Similarities(NamedTuple):
    """The cosine between a query and each embedded passage, page by page."""

    doc_ids: NDArray[Any]
    cosines: NDArray[Any]

    def of_pages(self, doc_ids: NDArray[Any]) -> NDArray[Any]:
        """That of each page's closest passage, or NaN if it has not been embedded."""
        closest = np.full(max(doc_ids.max(initial=0), self.doc_ids.max(initial=0)) + 1, np.nan, "f4")
        if len(self.doc_ids):
            firsts = np.append(True, self.doc_ids[1:] != self.doc_ids[:-1]).nonzero()[0]
            closest[self.doc_ids[firsts]] = np.maximum.reduceat(self.cosines, firsts)
        return closest.take(doc_ids)

    def of_passages(self, doc_id: int) -> NDArray[Any]:
        found: NDArray[Any] = self.cosines[self.doc_ids == doc_id]
        return found


def model_name(directory: Path) -> str | None:
    """The model that the store's passages were last embedded with."""
    with EMBEDDINGS.reader(directory) as db:
        return _settings(db).get("model") if db else None


def similarities(directory: Path, model: Model, text: str) -> Similarities:
    vector, doc_ids, cosines = model.of_query(text), [np.empty(0, "u4")], [np.empty(0, "f4")]
    with EMBEDDINGS.reader(directory) as db:
        if db and _settings(db).get("fingerprint") == model.fingerprint:
            for row in db.execute("SELECT keys, vectors FROM batches"):
                keys, rows = Batch.of(*row)
                if rows.shape[1] != len(vector):
                    raise SideDamageError(f"{EMBEDDINGS.name} has vectors of another length")
                doc_ids.append(keys["doc_id"])
                cosines.append(np.einsum("ij,j->i", rows.astype("f4"), vector) * keys["scale"])
    return Similarities(np.concatenate(doc_ids), np.concatenate(cosines))


def update(directory: Path, model: Model, progress: Progress, seconds: float = inf) -> int:
    """Embed the index's new and changed pages, the most valuable first. Return how many are left.

    The locks are given up after each batch, so other searches go on meanwhile.
    """
    deadline = time.monotonic() + seconds
    with EMBEDDINGS.reader(directory) as db:
        found = _settings(db) if db else {}
    with SEARCH.reader(directory) as index:
        stamp = content_stamp(index) if index else ""
        wanted = {"model": model.name, "fingerprint": model.fingerprint, "index": stamp}
        if not index or (stamp and found == wanted):
            return 0
        marks = dict(index.execute("SELECT doc_id, mark FROM pages ORDER BY value DESC, doc_id"))
    with EMBEDDINGS.writer(directory) as db:
        with transaction(db):
            if _settings(db).get("fingerprint") != model.fingerprint:
                db.execute("DELETE FROM batches")
                db.execute("DELETE FROM pages")
            _save(db, wanted | {"index": ""})
        embedded = dict(db.execute("SELECT doc_id, mark FROM pages"))
        remove(db, [doc_id for doc_id in embedded if doc_id not in marks])
    missing = [doc_id for doc_id, mark in marks.items() if embedded.get(doc_id) != mark]
    done = 0
    while done < len(missing) and time.monotonic() < deadline:
        progress("Embedding", done, len(missing))
        with EMBEDDINGS.writer(directory) as db:
            if _settings(db).get("fingerprint") != model.fingerprint:  # another search has changed the model
                break
            done += _embed(db, model, list(_next_pages(directory, missing[done : done + _BATCH_PASSAGES])))
    if done == len(missing):
        with EMBEDDINGS.writer(directory) as db:
            if _settings(db).get("fingerprint") == model.fingerprint:
                _save(db, wanted)
    return len(missing) - done


def remove(db: sqlite3.Connection, doc_ids: list[int]) -> None:
    for start in range(0, len(doc_ids), _REMOVED_AT_ONCE):
        with transaction(db):
            _remove(db, doc_ids[start : start + _REMOVED_AT_ONCE])


def check(db: sqlite3.Connection) -> None:
    for number, checksum, *row in db.execute("SELECT id, checksum, keys, vectors FROM batches"):
        keys, rows = Batch.of(*row)
        if checksum != zlib.crc32(keys.tobytes() + rows.tobytes()):
            raise SideDamageError(f"batch {number} of {EMBEDDINGS.name} does not match its checksum")


class _Page(NamedTuple):
    doc_id: int
    mark: int | None  # None if it has left the index
    texts: list[str]


def _next_pages(directory: Path, doc_ids: list[int]) -> Iterator[_Page]:
    """The first of these pages, until they fill a batch."""
    room = _BATCH_PASSAGES
    with SEARCH.reader(directory) as index:
        for doc_id in doc_ids:
            row = index and index.execute("SELECT mark FROM pages WHERE doc_id = ?", (doc_id,)).fetchone()
            texts = Document.read(index, doc_id).embedded_texts() if index and row else []
            yield _Page(doc_id, row[0] if row else None, texts)
            if (room := room - len(texts)) <= 0:
                return


def _embed(db: sqlite3.Connection, model: Model, pages: list[_Page]) -> int:
    """Write the pages as one batch, and return their number."""
    doc_ids, keys, rows = [page.doc_id for page in pages], [], []
    known = {
        digest: (scale, row)
        for batch in (Batch.read(db, number) for number in _batches_of(db, doc_ids))
        for (_, digest, scale), row in zip(batch.keys.tolist(), batch.rows, strict=True)
    }
    for page in pages:
        for text in page.texts:
            if (digest := mmh3.hash64(text.encode())[0]) not in known:
                vector = model.of_passage(text)
                scale = float(np.abs(vector).max()) / 127 or 1
                known[digest] = scale, np.rint(vector / scale).astype("i1")
            keys.append((page.doc_id, digest, known[digest][0]))
            rows.append(known[digest][1])
    with transaction(db):
        _remove(db, doc_ids)
        number = Batch(np.array(keys, _KEY), np.array(rows)).write(db) if keys else None
        kept = ((page.doc_id, page.mark, number if page.texts else None) for page in pages if page.mark)
        db.executemany("INSERT INTO pages VALUES (?, ?, ?)", kept)
    return len(pages)


def _remove(db: sqlite3.Connection, doc_ids: list[int]) -> None:
    for number, leaving in _batches_of(db, doc_ids).items():
        keys, rows = Batch.read(db, number)
        if (kept := ~np.isin(keys["doc_id"], leaving)).any():
            Batch(keys[kept], rows[kept]).write(db, number)
        else:
            db.execute("DELETE FROM batches WHERE id = ?", (number,))
    db.executemany("DELETE FROM pages WHERE doc_id = ?", zip(doc_ids))


def _batches_of(db: sqlite3.Connection, doc_ids: Iterable[int]) -> dict[int, list[int]]:
    found = defaultdict(list)
    for doc_id in doc_ids:
        for (number,) in db.execute("SELECT batch FROM pages WHERE doc_id = ? AND batch", (doc_id,)):
            found[number].append(doc_id)
    return found


def _settings(db: sqlite3.Connection) -> dict[str, str]:
    return dict(db.execute("SELECT name, value FROM settings"))


def _save(db: sqlite3.Connection, settings: dict[str, str]) -> None:
    db.executemany("REPLACE INTO settings VALUES (?, ?)", settings.items())
