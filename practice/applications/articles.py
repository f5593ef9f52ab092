"""The articles that every application is filled with: sections of the PostgreSQL manual."""

import functools
import random
import re
from typing import NamedTuple

from parsel import Selector

from practice.manuals import POSTGRESQL

COUNT = 150
FEATURED = 10  # how many articles a wiki's home page links to

_MIN_WORDS, _MAX_WORDS = 250, 900
# Paragraphs with other characters are left out, as one application or another reads those as markup.
_PROSE = re.compile(r"(?!.*(''|--|//|www\.))[A-Z][A-Za-z0-9 ,.;:()'’“”/?!-]{80,}")


class Article(NamedTuple):
    title: str
    chapter: str
    paragraphs: list[str]
    related: list[str]  # the titles of the articles that it links to


def entries(count: int) -> list[Article]:
    """Short articles, as a table's rows or a shop's products are: each has two paragraphs of its own."""
    found = [
        Article(f"{one.title} {part + 1}", one.chapter, one.paragraphs[2 * part : 2 * part + 2], [])
        for part in range(3)
        for one in articles()
    ]
    return [entry for entry in found if entry.paragraphs][:count]


def slug(title: str) -> str:
    return title.lower().replace(" ", "-")


def title_of(name: str) -> str | None:
    """The title of the article with this slug, if there is one."""
    return next((article.title for article in articles() if slug(article.title) == name), None)


@functools.cache
def articles() -> list[Article]:
    """Each links to the next and to two others at random, so that any one leads to all."""
    sections = _sections()
    if len(sections) < COUNT:
        raise FileNotFoundError(f"the PostgreSQL manual is missing: apt-get install {POSTGRESQL.package}")
    chance = random.Random(0)
    chosen = chance.sample(sections, COUNT)
    for number, article in enumerate(chosen):
        following, *others = chosen[number + 1 :] + chosen[:number]
        article.related.extend(other.title for other in (following, *chance.sample(others, 2)))
    return chosen


def _sections() -> list[Article]:
    sections: dict[str, Article] = {}
    seen: set[str] = set()
    for file in sorted(POSTGRESQL.directory.glob("*.html")):
        # Reference pages and release notes repeat one another.
        if file.name.startswith(("sql-", "app-", "release-")):
            continue
        page = Selector(file.read_text(encoding="utf-8"), type="html")
        title = _name(page.xpath("string(//title)").get(""))
        chapter = _name(page.xpath("string(//a[@accesskey='u']/@title)").get(""))
        paragraphs, words = [], 0
        for text in page.xpath("//p").xpath("normalize-space()").getall():
            if words < _MAX_WORDS and text not in seen and _PROSE.fullmatch(text):
                seen.add(text)
                paragraphs.append(text)
                words += len(text.split())
        if words >= _MIN_WORDS and title and chapter:
            sections.setdefault(slug(title), Article(title, chapter, paragraphs, []))
    return list(sections.values())


def _name(heading: str) -> str:
    """A heading without its number and its punctuation."""
    name = " ".join(re.findall("[A-Za-z0-9]+", heading.rpartition(".\xa0")[2]))
    return name[:1].upper() + name[1:]
