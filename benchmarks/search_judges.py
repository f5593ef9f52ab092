"""Queries with their right pages, read from the back-of-book indexes that the manuals' authors made."""

import re
from collections import defaultdict
from collections.abc import Iterator
from zlib import crc32

from lxml import html

from practice.manuals import POSTGRESQL, PYTHON

Judged = dict[str, set[str]]  # a query, and the paths of its pages


def python_queries() -> tuple[Judged, Judged]:
    """The half to tune on and the half to report on. A query's hash decides its half."""
    judged = _merged(_python_entries())
    halves: tuple[Judged, Judged] = ({}, {})
    for query, paths in judged.items():
        halves[crc32(query.encode()) % 2][query] = paths
    return halves


def postgresql_queries() -> Judged:
    return _merged(_postgresql_entries())


def _python_entries() -> Iterator[tuple[str, list[str]]]:
    def label(item: html.HtmlElement) -> str:
        text = (item.text or "").strip() or item.find("a").text_content()
        return re.sub(r"(^|\s)\(.*", "", text.strip())  # such as "(in module os)"

    root = html.parse(PYTHON.directory / "genindex-all.html").getroot()
    for item in root.xpath("//table[contains(@class, 'genindextable')]//li"):
        yield " ".join(map(label, [*item.iterancestors("li"), item])), item.xpath("a/@href")


def _postgresql_entries() -> Iterator[tuple[str, list[str]]]:
    root = html.parse(POSTGRESQL.directory / "bookindex.html").getroot()
    for item in root.xpath("//div[@class='indexdiv']//dt"):
        levels = [*item.xpath("ancestor::dd/preceding-sibling::dt[1]"), item]
        yield " ".join(level.text or "" for level in levels), item.xpath("a[@class='indexterm']/@href")


def _merged(entries: Iterator[tuple[str, list[str]]]) -> Judged:
    """Entries with the same words are one query. Quotes and leading dashes would be read as operators."""
    judged: Judged = defaultdict(set)
    for label, links in entries:
        words = (word.lstrip("-").removesuffix("()") for word in re.sub('[",]', " ", label.lower()).split())
        if links and re.search(r"[^\W_]", query := " ".join(filter(None, words))):
            judged[query] |= {"/" + link.partition("#")[0] for link in links}
    return dict(judged)
