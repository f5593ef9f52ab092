"""A static blog that Pelican has made with its default theme, with tags and categories."""

import random
from datetime import date, timedelta
from urllib.parse import urlsplit

from practice.applications.application import run
from practice.applications.articles import articles, slug, title_of
from practice.applications.python import PythonApplication

_FIRST_POST, _BETWEEN_POSTS = date(2021, 1, 4), timedelta(days=5)
_TAGS = [
    f"{first} {second}"
    for first in ("query", "index", "server", "client")
    for second in ("tips", "notes", "limits")
]
_SETTINGS = """
SITENAME = "Practice Blog"
AUTHOR = "Admin"
TIMEZONE = "UTC"
DEFAULT_PAGINATION = 10
"""


class Pelican(PythonApplication):
    requirements = ("pelican[markdown]==4.12.0",)
    listings = r"/((index\d*|archives|tags|categories|authors|(tag|category|author)/.*)\.html)?"

    @staticmethod
    def article(url: str) -> str | None:
        parts = urlsplit(url)
        return None if parts.query else title_of(parts.path.removeprefix("/").removesuffix(".html"))

    def build(self) -> None:
        chance = random.Random(0)
        (content := self.directory / "content").mkdir()
        for number, article in enumerate(articles()):
            head = {
                "Title": article.title,
                "Slug": slug(article.title),
                "Date": _FIRST_POST + number * _BETWEEN_POSTS,
                "Category": article.chapter,
                "Tags": ", ".join(chance.sample(_TAGS, 2)),
            }
            links = ", ".join(f"[{title}](/{slug(title)}.html)" for title in article.related)
            lines = "\n".join(f"{name}: {value}" for name, value in head.items())
            text = "\n\n".join([lines, *article.paragraphs, f"See also {links}."])
            (content / f"{slug(article.title)}.md").write_text(text, encoding="utf-8")
        (settings := self.directory / "settings.py").write_text(_SETTINGS)
        run([self.program("pelican"), content, "-s", settings, "-o", self.directory / "site"], {})
