"""A page in the search index: what is kept of it, and the fields in which its words are found."""

import json
import re
import sqlite3
from collections.abc import Iterable, Iterator
from typing import NamedTuple, Self
from urllib.parse import unquote

import mmh3
import zstandard

from crawler.analysis import chunking
from crawler.analysis.chunking import Passage
from crawler.analysis.results import Result
from crawler.analysis.search import terms
from crawler.analysis.search.database import NAME
from crawler.analysis.search.segments import Field
from crawler.analysis.side_database import SideDamageError
from crawler.web.urls import split

# Against 1 for a word of the text. They were tuned with benchmarks/search.py.
TITLE_WEIGHT = 3
LEAD_WEIGHT = 3  # also of a heading
TITLE_LABEL_WEIGHT = 3  # against 1 for a heading or an anchor

_ANCHOR_CHARACTERS = 100
_LONGEST_CAPTION = 600  # characters of Markdown, with any addresses
# A line's first few words, if a break follows: a heading, a signature, a defined term or a row's first cell.
_LEAD = re.compile(r"^[^\w\n]*+(\w[^\n(:=,\t|]{0,60}+)(?:[(:=,\t|]|$)", re.MULTILINE)
_EXTENSION = re.compile(r"\.[A-Za-z]{2,5}(?=\?|$)")  # or `html` would match every page


def url_key(url: str) -> int:
    return mmh3.hash64(url.encode(errors="replace"))[0]


class Document(NamedTuple):
    """The parts of an analysis that are searched. They are stored, for hits and for indexing them again."""

    title: str
    path: str
    language: str  # that of its stemmer
    is_markdown: bool
    passages: list[Passage]
    filters: list[str]
    anchors: list[tuple[int, str]]  # the key of each link's target, and its text

    @classmethod
    def of(cls, url: str, site_id: int, media_type: str, result: Result) -> Self:
        values = {"site": site_id, "language": result["language"], "kind": result["kind"]}
        return cls(
            result["title"],
            _EXTENSION.sub("", unquote(split(url)[1])),
            terms.stemming_language(result["language"]),
            chunking.is_markdown(media_type),
            chunking.of_analysis(media_type, result),
            [terms.filter_token(name, value) for name, value in values.items()],
            [
                (url_key(link["url"]), anchor)
                for link in result["links"]
                if (anchor := terms.normal(link["anchor"][:_ANCHOR_CHARACTERS]))
            ],
        )

    @classmethod
    def read(cls, db: sqlite3.Connection, doc_id: int) -> Self:
        row = db.execute("SELECT data FROM documents WHERE doc_id = ?", (doc_id,)).fetchone()
        if row is None or not isinstance(row[0], bytes):
            raise SideDamageError(f"{NAME} lacks the text of page {doc_id}")
        found = cls(*json.loads(zstandard.decompress(row[0])))
        return found._replace(
            passages=[
                Passage(text, tuple(path), anchor, page) for text, path, anchor, page in found.passages
            ],
            anchors=[(key, text) for key, text in found.anchors],
        )

    def to_json(self) -> bytes:
        return json.dumps(self, ensure_ascii=False).encode(errors="replace")

    def plain(self, passage: Passage) -> str:
        """A passage as the normal text that is searched."""
        return terms.normal(chunking.plain_text(passage.text) if self.is_markdown else passage.text)

    def repeats_title(self, passage: Passage) -> bool:
        """Whether much of a short passage is the page's title, as a caption or a bare heading is."""
        first = self.title.partition(" ")[0]
        if len(passage.text) > _LONGEST_CAPTION or not first or first not in passage.text:
            return False
        words, known = terms.tokens(self.plain(passage)), set(terms.tokens(terms.normal(self.title)))
        return 3 * sum(word in known for word in words) > len(words)

    def text_fields(self) -> Iterator[Field]:
        texts = list(map(self.plain, self.passages))
        for number, text in enumerate(texts):
            yield Field(terms.tokens(text), 1, number)
        for number, text in enumerate(texts):
            yield Field([terms.BREAK, *terms.identifiers(text)], 1, number)
            yield Field(_tokens(_LEAD.findall(text)), LEAD_WEIGHT, number)
        yield Field(_tokens(self._headings()), LEAD_WEIGHT)
        yield Field(_tokens([self.title, self.path]), TITLE_WEIGHT)
        yield Field(self.filters, 1)

    def label_fields(self, anchors: Iterable[str]) -> Iterator[Field]:
        """What names the page, with the texts of the links to it."""
        yield Field(_tokens([self.title]), TITLE_LABEL_WEIGHT)
        yield Field(_tokens([*self._headings(), *anchors]), 1)

    def embedded_texts(self) -> list[str]:
        """Each passage with the title and the headings above it. A page without text has its title."""
        texts = [
            "\n".join(
                dict.fromkeys([self.title, *passage.headings, *filter(None, self.plain(passage).split("\n"))])
            )
            for passage in self.passages
        ]
        return texts or [self.title] * bool(self.title)

    def _headings(self) -> list[str]:
        paths = (
            passage.headings[: depth + 1]
            for passage in self.passages
            for depth in range(len(passage.headings))
        )
        return [path[-1] for path in dict.fromkeys(paths)]


def _tokens(lines: Iterable[str]) -> list[str]:
    """The tokens and whole names of lines that no phrase may join."""
    text = terms.normal("".join(terms.BREAK + line for line in lines))
    return terms.tokens(text) + terms.identifiers(text)
