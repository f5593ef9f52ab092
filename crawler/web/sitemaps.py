"""Sitemaps, sitemap indexes, URL lists and feeds, read as a stream.

This is a tag scanner and not an XML parser. Real sitemaps have bare `&`s and stray bytes at which a
parser must stop, and a scanner has no DTD through which entities could be expanded or fetched.
"""

import codecs
import html
import re
import zlib
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from itertools import chain
from typing import NamedTuple

from crawler.web.decoding import charset
from crawler.web.routes import document_of, page_url

MAX_SITEMAP_BYTES = 50 * 1024 * 1024
SITEMAP_SIZE = "sitemap_size"  # under which a sitemap that was cut short is counted
_MAX_MEMBERS = 50_000  # of a gzip file
_MAX_TOKENS = 4_000_000  # tags or lines
_MAX_FIELD = 16 * 1024
_CHUNK = 64 * 1024
_CUT = b"\0\0"  # ends a stream that was cut short, so that half a line is not taken for a URL

_RECORDS = ("url", "sitemap", "item", "entry")
_DATES = ("lastmod", "updated", "pubdate", "published")
_NAMES = "|".join((*_RECORDS, *_DATES, "loc", "link", "guid"))
_ROOT = re.compile(r"<([\w.-]{1,40}:)?(?:urlset|sitemapindex|feed)[\s>]", re.IGNORECASE)
_DOCUMENT = re.compile(
    r"(?><!--.*?-->\s*+|<(?!!--)[?!][^>]*+>\s*+)*+<(?:[\w.-]{1,40}:)?(?:urlset|sitemapindex|feed|rss|rdf)[\s>]",
    re.IGNORECASE | re.DOTALL,
)
_URL_LINE = re.compile(r"\s*+(?:https?://\S++\s*+)?", re.IGNORECASE)
_ENTITY = re.compile(r"&(?:amp|lt|gt|quot|apos|#[0-9]{1,7}|#x[0-9a-fA-F]{1,6});")
_ATTRIBUTE = re.compile(r"""\s(href|rel)\s*=\s*(?:"([^"]*)"|'([^']*)')""")
_ABSOLUTE = re.compile(r"https?://", re.IGNORECASE)


class SitemapEntry(NamedTuple):
    url: str
    lastmod: float | None
    is_sitemap: bool


class SitemapCutError(Exception):
    """The file goes on beyond a limit."""


def read_sitemap(body: bytes, url: str) -> Iterator[SitemapEntry]:
    """The entries of the sitemap fetched from `url`, as far as it can be read.

    Past a limit, SitemapCutError follows them.
    """
    chunks = _decoded(_inflated(body))
    for first in chunks:
        if first := first.lstrip("\ufeff \t\r\n"):
            # A server's warning may come before the XML.
            is_xml = first.startswith("<") or _ROOT.search(first)
            rest = chain([first], chunks)
            yield from _xml_entries(_tags(rest, _prefix(first)), url) if is_xml else _text_entries(rest)
            return


def is_sitemap(body: bytes) -> bool:
    """Whether a file, of which the start is enough, is a sitemap, an index, a feed or a list of URLs."""
    try:
        start = next(_decoded(_inflated(body)), "").lstrip("\ufeff \t\r\n")
    except SitemapCutError:  # it has nothing at all so far
        return False
    if start.startswith("<"):
        return bool(_DOCUMENT.match(start))
    lines = start.splitlines()[:20]
    return bool(lines) and all(_URL_LINE.fullmatch(line) for line in lines[:-1] or lines)


def _inflated(body: bytes) -> Iterator[bytes]:
    chunks: Iterator[bytes] = (body[start : start + _CHUNK] for start in range(0, len(body), _CHUNK))
    for _ in range(2):  # a .gz file is sometimes compressed again on the way
        first = next(chunks, b"")
        chunks = chain([first], chunks)
        if first.startswith(b"\x1f\x8b"):
            chunks = _gunzip(chunks)
    return _limited(chunks)


def _limited(chunks: Iterable[bytes]) -> Iterator[bytes]:
    room = MAX_SITEMAP_BYTES
    for chunk in chunks:
        yield chunk[:room]
        room -= len(chunk)
        if room < 0:
            raise SitemapCutError


def _gunzip(chunks: Iterable[bytes]) -> Iterator[bytes]:
    inflater = zlib.decompressobj(wbits=31)
    members = 0
    for data in _limited(chunks):
        while True:
            try:
                out = inflater.decompress(data, _CHUNK)
            except zlib.error:
                yield b"" if members else _CUT
                return
            if out:
                yield out
            data = inflater.unconsumed_tail
            if inflater.eof:
                members += 1
                if members > _MAX_MEMBERS:
                    raise SitemapCutError
                data, inflater = inflater.unused_data, zlib.decompressobj(wbits=31)
            if not data and not out:
                break
    if not members:
        yield _CUT


def _decoded(chunks: Iterator[bytes]) -> Iterator[str]:
    first = next(chunks, b"")
    try:
        yield from codecs.iterdecode(chain([first], chunks), charset(first), "replace")
    except UnicodeError:  # the ISO-2022 decoders can give up even when told to replace
        return


def _text_entries(chunks: Iterable[str]) -> Iterator[SitemapEntry]:
    for number, line in enumerate(_lines(chunks)):
        if number == _MAX_TOKENS:
            raise SitemapCutError
        line = line.strip()
        if _ABSOLUTE.match(line) and len(line) < _MAX_FIELD and "\0" not in line and (url := page_url(line)):
            yield SitemapEntry(url, None, False)


def _lines(chunks: Iterable[str]) -> Iterator[str]:
    rest = ""
    for chunk in chunks:
        *lines, rest = (rest[:_MAX_FIELD] + chunk).replace("\r", "\n").split("\n")
        yield from lines
    yield rest


def _prefix(start: str) -> str:
    """The namespace prefix of the sitemap's own tags, which tells its <loc> from an <image:loc>."""
    root = _ROOT.search(start)
    return (root[1] or "") if root else ""


def _tags(chunks: Iterable[str], prefix: str) -> Iterator[tuple[str, str, str]]:
    """For each tag that matters: the text before it, its name (`/name` if it closes) and its attributes."""
    pattern = re.compile(
        rf"<(?=[!/\w])(?:(!--)|(!\[CDATA\[)|(/?)(?:{re.escape(prefix)})?({_NAMES})(?=[\s/>])([^<>]{{0,4096}}+)>)",
        re.IGNORECASE,
    )
    rest = text = until = ""
    tokens = 0
    for chunk in chunks:
        data, at = rest + chunk, 0
        while tokens < _MAX_TOKENS:
            if until:  # inside a comment or a CDATA section
                end = data.find(until, at)
                stop = end if end >= 0 else max(at, len(data) - 2)
                if until == "]]>":
                    text = text[:_MAX_FIELD] + data[at:stop].replace("&", "&amp;").replace("<", "&lt;")
                if end < 0:
                    rest = data[stop:]
                    break
                at, until = end + 3, ""
            tag = pattern.search(data, at)
            if tag is None:
                unfinished = data.rfind("<", max(at, len(data) - 4200))
                stop = unfinished if unfinished >= 0 else len(data)
                text, rest = text[:_MAX_FIELD] + data[at:stop], data[stop:]
                break
            tokens += 1
            text, at = text[:_MAX_FIELD] + data[at : tag.start()], tag.end()
            if tag[4]:
                yield text, tag[3] + tag[4].lower(), tag[5]
                text = ""
            else:
                until = "-->" if tag[1] else "]]>"
        else:
            raise SitemapCutError


def _xml_entries(tags: Iterable[tuple[str, str, str]], base: str) -> Iterator[SitemapEntry]:
    record = ""
    fields: dict[str, str] = {}
    for text, name, attributes in tags:
        if name in _RECORDS:
            if record in ("item", "entry") and name == "url":
                continue  # the address of a feed item's picture
            yield from _entry(record, fields, base)
            record, fields = name, {}
        elif name[1:] == record:
            if record == "sitemap" and _ABSOLUTE.match(text.strip()):
                fields.setdefault("loc", text)  # some indexes leave out <loc>
            yield from _entry(record, fields, base)
            record, fields = "", {}
        elif not record:
            continue
        elif name.startswith("/"):
            if text.strip():
                fields.setdefault(name[1:], text)
        elif name == "link" and attributes:
            values = {key: double or single for key, double, single in _ATTRIBUTE.findall(attributes)}
            if values.get("href") and values.get("rel", "alternate") == "alternate":
                fields.setdefault("link", values["href"])
    yield from _entry(record, fields, base)


def _entry(record: str, fields: dict[str, str], base: str) -> Iterator[SitemapEntry]:
    reference = fields.get("loc" if record in ("url", "sitemap") else "link", "").strip()
    if not reference and _ABSOLUTE.match(guid := fields.get("guid", "").strip()):
        reference = guid
    if not reference or len(reference) >= _MAX_FIELD or "<" in reference:
        return
    # Only XML's own entities: the `&copy=1` of a careless sitemap is a parameter.
    if url := page_url(_ENTITY.sub(lambda entity: html.unescape(entity[0]), reference), base):
        date = next((fields[name] for name in _DATES if name in fields), None)
        url = document_of(url) if record == "sitemap" else url
        yield SitemapEntry(url, _timestamp(date.strip()[:64]) if date else None, record == "sitemap")


def _timestamp(text: str) -> float | None:
    """Seconds since the epoch for a W3C or RFC 822 date, taken as UTC when it names no zone."""
    try:
        try:
            moment = datetime.fromisoformat(text + {4: "-01-01", 7: "-01"}.get(len(text), ""))
        except ValueError:
            from email.utils import parsedate_to_datetime

            moment = parsedate_to_datetime(text)
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    except (ValueError, OverflowError, IndexError):
        return None
