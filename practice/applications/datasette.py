"""Datasette over one table, which has a page for each row and a few columns that suit facets."""

import random
import re
import sqlite3
from contextlib import closing
from urllib.parse import urlsplit

from practice.applications.articles import entries
from practice.applications.python import PythonApplication

_ROW = re.compile(r"/manual/entries/(\d+)")
_LEVELS = ["basic", "everyday", "advanced", "internal"]
_READERS = ["users", "administrators", "developers"]


class Datasette(PythonApplication):
    requirements = ("datasette==0.65.7",)
    count = 300
    listings = r"/manual/entries(\?.*)?"

    @staticmethod
    def article(url: str) -> str | None:
        parts = urlsplit(url)
        return match[1] if (match := _ROW.fullmatch(parts.path)) and not parts.query else None

    def build(self) -> None:
        chance = random.Random(0)
        rows = [
            (one.title, *map(chance.choice, (_LEVELS, _READERS, range(2015, 2025))), " ".join(one.paragraphs))
            for one in entries(self.count)
        ]
        with closing(sqlite3.connect(self.directory / "manual.db")) as db, db:
            columns = "title TEXT, level TEXT, readers TEXT, year INTEGER, text TEXT"
            db.execute(f"CREATE TABLE entries (id INTEGER PRIMARY KEY, {columns})")
            db.executemany("INSERT INTO entries VALUES (NULL, ?, ?, ?, ?, ?)", rows)

    def command(self, port: int) -> list[object]:
        return [self.program("datasette"), self.directory / "manual.db", "--host=127.0.0.1", f"--port={port}"]
