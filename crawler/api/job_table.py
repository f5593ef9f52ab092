"""`JobTable`: the clients' crawl jobs and the URLs of each, in SQLite. The pages are in the store."""

import json
import sqlite3
import time
import uuid
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from crawler.errors import StoreError, StoreLockedError

KEPT_SECONDS = 24 * 3600  # after a job's end
_VERSION = 1
_SCHEMA = f"""
BEGIN;
CREATE TABLE jobs (
    number INTEGER PRIMARY KEY, id TEXT UNIQUE, plan TEXT, status TEXT, warning TEXT, ended REAL,
    is_seeded INTEGER DEFAULT 0, known INTEGER DEFAULT 0, done INTEGER DEFAULT 0, failed INTEGER DEFAULT 0
);
CREATE TABLE urls (
    job INTEGER REFERENCES jobs ON DELETE CASCADE, url TEXT, cash REAL, depth INTEGER,
    state TEXT DEFAULT 'queued', place INTEGER, at REAL, reason TEXT, message TEXT, UNIQUE (job, url)
);
CREATE INDEX by_state ON urls (job, state, place, cash DESC);
PRAGMA user_version = {_VERSION};
COMMIT;
"""


@dataclass
class Job:
    number: int
    id: str
    plan: dict[str, Any]
    status: str  # scraping, completed, failed or cancelled
    warning: str | None
    ended: float | None
    is_seeded: bool  # its first page and its sitemaps have been read
    known: int  # URLs, without those that only redirect
    done: int
    failed: int


class Queued(NamedTuple):
    url: str
    cash: float
    depth: int


class JobTable:
    """One process at a time can have the file. Without a path the jobs are kept in memory."""

    def __init__(self, path: Path | None) -> None:
        self._db = sqlite3.connect(path or ":memory:", timeout=0)
        try:
            self._db.execute("PRAGMA locking_mode = EXCLUSIVE")
            if (version := self._db.execute("PRAGMA user_version").fetchone()[0]) > _VERSION:
                raise StoreError(f"{path} was written by a newer release; upgrade opic-crawler")
            self._db.executescript("PRAGMA journal_mode = WAL; PRAGMA foreign_keys = ON")
            self._db.executescript("BEGIN EXCLUSIVE; COMMIT" if version else _SCHEMA)
        except sqlite3.DatabaseError as error:
            if error.sqlite_errorname == "SQLITE_BUSY":
                raise StoreLockedError(f"another `opic serve` is using {path}") from None
            raise StoreError(
                f"cannot use {path} ({error}); without that file only the jobs are lost"
            ) from None
        self.close = self._db.close

    def create(self, plan: dict[str, Any]) -> Job:
        """Forgets the jobs that have expired."""
        name = str(uuid.uuid4())
        self._db.execute("PRAGMA synchronous = FULL")  # a job is promised; its progress can be made again
        with self._db:
            self._db.execute("DELETE FROM jobs WHERE ended < ?", [time.time() - KEPT_SECONDS])
            self._db.execute(
                "INSERT INTO jobs (id, plan, status) VALUES (?, ?, 'scraping')", [name, json.dumps(plan)]
            )
        self._db.execute("PRAGMA synchronous = NORMAL")
        return self[name]

    def __getitem__(self, name: str) -> Job:
        if not (row := self._db.execute("SELECT * FROM jobs WHERE id = ?", [name]).fetchone()):
            raise KeyError(name)
        return Job(row[0], row[1], json.loads(row[2]), *row[3:])

    def unfinished(self) -> list[Job]:
        return [self[name] for (name,) in self._db.execute("SELECT id FROM jobs WHERE ended IS NULL")]

    def best(self, job: Job) -> Queued | None:
        row = self._db.execute(
            "SELECT url, cash, depth FROM urls WHERE job = ? AND state = 'queued' AND place IS NULL"
            " ORDER BY cash DESC LIMIT 1",
            [job.number],
        ).fetchone()
        return Queued(*row) if row else None

    def offer(self, job: Job, urls: Iterable[Queued]) -> None:
        """Queue URLs, or add to their cash. This and the next two count from the next `save`."""
        for url, cash, depth in urls:
            if not self._db.execute(
                "UPDATE urls SET cash = cash + ?, depth = min(depth, ?) WHERE job = ? AND url = ?",
                [cash, depth, job.number, url],
            ).rowcount:
                self._db.execute(
                    "INSERT INTO urls (job, url, cash, depth) VALUES (?, ?, ?, ?)",
                    [job.number, url, cash, depth],
                )
                job.known += 1

    def succeed(self, job: Job, asked: str, url: str | None) -> None:
        """`url` is where any redirects ended, or None if that page is not one of the job's."""
        if url != asked:
            job.known -= self._end(job, asked, "passed")
        if url:
            self.offer(job, [Queued(url, 0, 1 << 30)])
            job.done += self._end(job, url, "done", job.done)

    def fail(self, job: Job, url: str, reason: str, message: str) -> None:
        job.failed += self._end(job, url, "failed", job.failed, reason, message)

    def save(self, job: Job) -> None:
        with self._db:
            self._db.execute(
                "UPDATE jobs SET (status, warning, ended, is_seeded, known, done, failed)"
                " = (?, ?, ?, ?, ?, ?, ?) WHERE number = ?",
                [
                    job.status,
                    job.warning,
                    job.ended,
                    job.is_seeded,
                    job.known,
                    job.done,
                    job.failed,
                    job.number,
                ],
            )
            if job.ended:
                self._db.execute("DELETE FROM urls WHERE job = ? AND state = 'queued'", [job.number])

    def pages(self, job: Job, skip: int, most: int) -> list[str]:
        rows = self._db.execute(
            "SELECT url FROM urls WHERE job = ? AND state = 'done' AND place >= ? ORDER BY place LIMIT ?",
            [job.number, skip, most],
        )
        return [url for (url,) in rows]

    def failures(self, job: Job) -> list[tuple[str, float, str, str]]:
        """The URL, time, reason and message of each."""
        return self._db.execute(
            "SELECT url, at, reason, message FROM urls WHERE job = ? AND state = 'failed' ORDER BY place",
            [job.number],
        ).fetchall()

    def _end(
        self, job: Job, url: str, state: str, place: int = 0, reason: str = "", message: str = ""
    ) -> int:
        return self._db.execute(
            "UPDATE urls SET (state, place, at, reason, message) = (?, ?, ?, ?, ?)"
            " WHERE job = ? AND url = ? AND state = 'queued'",
            [state, place, time.time(), reason, message, job.number, url],
        ).rowcount
