"""Trac with a wiki page for each article, in place of its own guide. The crawler was not tuned on it."""

import sqlite3
from contextlib import closing
from urllib.parse import urlsplit

from practice.applications.application import run
from practice.applications.articles import FEATURED, articles, slug, title_of
from practice.applications.python import PythonApplication


class Trac(PythonApplication):
    requirements = ("trac==1.6", "setuptools<80")
    listings = r"/(wiki(/WikiStart)?|timeline.*)?"

    @staticmethod
    def article(url: str) -> str | None:
        parts = urlsplit(url)
        return None if parts.query else title_of(parts.path.removeprefix("/wiki/"))

    def build(self) -> None:
        (texts := self.directory / "texts").mkdir()
        (texts / "WikiStart").write_text(
            "Start here:\n" + _list([one.title for one in articles()[:FEATURED]])
        )
        for article in articles():
            blocks = [f"= {article.title} =", *article.paragraphs, "== See also ==", _list(article.related)]
            (texts / slug(article.title)).write_text("\n\n".join(blocks), encoding="utf-8")
        steps = (
            ["initenv", "Practice", "sqlite:db/trac.db"],
            ["wiki", "remove", "*"],
            ["wiki", "load", str(texts)],
        )
        for words in steps:
            run([self.program("trac-admin"), self.directory / "project", *words], {})
        # A page whose author is "trac", as that of a loaded one is, says noindex and nofollow.
        with closing(sqlite3.connect(self.directory / "project/db/trac.db")) as db, db:
            db.execute("UPDATE wiki SET author = 'admin'")

    def command(self, port: int) -> list[object]:
        address = "--hostname=127.0.0.1", f"--port={port}"
        return [self.program("tracd"), "--single-env", *address, self.directory / "project"]


def _list(titles: list[str]) -> str:
    return "".join(f" * [wiki:{slug(title)} {title}]\n" for title in titles)
