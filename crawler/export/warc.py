"""Stored pages as WARC 1.1: in one file, or in a numbered series of bounded size."""

import gzip
import re
import uuid
from array import array
from base64 import b32encode
from collections.abc import Iterable, Iterator
from hashlib import sha1
from http.client import responses
from io import BytesIO
from pathlib import Path
from typing import Any, BinaryIO

from warcio.statusandheaders import StatusAndHeaders
from warcio.warcwriter import WARCWriter

from crawler import __version__
from crawler.export.destination import destination
from crawler.export.rows import iso_time, url_of
from crawler.store.contents import body_key
from crawler.store.reading import page_at
from crawler.store.records import NO_DIGEST, Page, PageFlag, State
from crawler.store.store import Store
from crawler.store.versions import Copy
from crawler.web.headers import parse_head
from crawler.web.routes import document_of, is_route
from crawler.web.text import printable
from crawler.web.urls import split

_ENDING = re.compile(r"(\.warc)?(\.gz)?\Z", re.IGNORECASE)
_ROUTE = "urn:route:"
_RENAMED = "X-Crawler-"  # as in Common Crawl's files
_CODINGS = {"content-encoding", "transfer-encoding"}
_CHECKSUMS = {"content-md5", "digest", "content-digest", "repr-digest"}
_STATUS_LINE = re.compile(r"HTTP/1\.[01] \d{3}( .*)?")
_BREAKS = re.compile("[\r\n\0]")


class _Head(StatusAndHeaders):  # type: ignore[misc]
    def compute_headers_buffer(self, header_filter: object = None) -> None:
        """Keep the bytes, where warcio would percent-encode any outside ASCII."""
        self.headers_buff = self.to_bytes(encoding="latin-1")


class Records:
    """Builds the records of one export, and remembers which responses a revisit record may refer to."""

    def __init__(self, store: Store, gzipped: bool, versions: bool = False, noindex: bool = False) -> None:
        self._store = store
        self._gzipped = gzipped
        self._versions = versions
        self._noindex = noindex
        self._writer = WARCWriter(None, gzip=False, warc_version="1.1")
        self._agent = printable(str(store.catalog.get("user_agent") or ""))
        self._namespace = uuid.uuid4()
        # By doc id: the date of its response record, if it has one, and the key of its body.
        self._dates = array("I", [0]) * (store.pages.count + 1)
        self._digests = array("I", self._dates)

    def warcinfo(self, file_name: str) -> bytes:
        info = {
            "software": f"opic-crawler/{__version__}",
            "format": "WARC File Format 1.1",
            "conformsTo": "https://iipc.github.io/warc-specifications/specifications/warc-format/warc-1.1/",
            "http-header-user-agent": self._agent,
            "description": "Requests are reconstructed. Payloads have no content or transfer coding.",
        }
        return self._bytes(self._writer.create_warcinfo_record(printable(file_name), info))

    def of(self, pages: Iterable[Page]) -> Iterator[bytes]:
        """Yield each page's records. A duplicate that precedes its original is put off to the end."""
        waiting = array("I")
        for page in pages:
            if page.is_duplicate and not self._date_of(page.points_to):
                waiting.append(page.id)
            else:
                yield from self._exchange(page)
        for doc_id in waiting:
            yield from self._exchange(self._store.pages[doc_id])

    def _exchange(self, page: Page) -> Iterator[bytes]:
        url, records = url_of(self._store, page.id) or "", list[bytes]()
        page, head, body = self._store.read_content(page)
        copies = self._store.read_copies(page)[1] if self._versions else []
        for number, copy in reversed(list(enumerate(copies))):
            # The current copy is written below, as it may be another page's duplicate.
            if copy.ended and (self._noindex or not copy.flags & PageFlag.NOINDEX):
                records += self._copy(url, f"{page.id} {number}", copy)
        # A running crawl may just have lost the body.
        if body is not None or page.state == State.REDIRECTED or (records and page.state == State.GONE):
            copy = Copy(
                head=head,
                body=body or b"",
                digest=page.digest,
                first_seen=0,
                last_seen=page.last_visit,
                status=page.status,
            )
            if copies and copies[0].digest == page.digest:
                copy = copies[0]
            location = url_of(self._store, page.points_to) if page.state == State.REDIRECTED else None
            original = self._written_original(page)
            records += self._copy(url, str(page.id), copy, original, location)
            if not original:
                self._dates[page.id] = _dates(copy)[0]
                self._digests[page.id] = body_key(page)
        if records:
            yield b"".join(records)

    def _copy(
        self, url: str, name: str, copy: Copy, original: Page | None = None, location: str | None = None
    ) -> Iterator[bytes]:
        """A request and a response for each date. A body is written once, and revisits refer to it."""
        digest = "sha1:" + b32encode(sha1(copy.body, usedforsecurity=False).digest()).decode()
        source = original and (
            str(original.id),
            _target(url_of(self._store, original.id) or ""),
            self._dates[original.id],
        )
        url = _target(url)
        for number, date in enumerate(_dates(copy)):
            record_id = self._record_id(name + " again" * number)
            fields, head = {"WARC-Record-ID": record_id, "WARC-Date": iso_time(date)}, _head(copy, location)
            if source:
                fields["WARC-Refers-To"] = self._record_id(source[0])
                response = self._writer.create_revisit_record(
                    url, digest, source[1], iso_time(source[2]), head, fields
                )
            else:
                fields["WARC-Payload-Digest"] = digest
                response = self._writer.create_warc_record(
                    url,
                    "response",
                    BytesIO(copy.body),
                    len(copy.body),
                    warc_headers_dict=fields,
                    http_headers=head,
                )
                source = name, url, date
            yield self._bytes(self._request(url, date, record_id)) + self._bytes(response)

    def _written_original(self, page: Page) -> Page | None:
        if not page.is_duplicate or not self._date_of(page.points_to):
            return None
        return (
            page_at(self._store, page.points_to) if self._digests[page.points_to] == body_key(page) else None
        )

    def _request(self, url: str, date: int, response_id: str) -> Any:
        site, path = split(document_of(url.removeprefix(_ROUTE)))
        headers = [("Host", site.partition("://")[2])]
        if self._agent:
            headers.append(("User-Agent", self._agent.encode().decode("latin-1")))
        head = _Head(f"GET {path} HTTP/1.1", headers, is_http_request=True)
        fields = {"WARC-Date": iso_time(date), "WARC-Concurrent-To": response_id}
        return self._writer.create_warc_record(url, "request", warc_headers_dict=fields, http_headers=head)

    def _date_of(self, doc_id: int) -> int:
        return self._dates[doc_id] if doc_id < len(self._dates) else 0

    def _record_id(self, name: str) -> str:
        return f"<{uuid.uuid5(self._namespace, name).urn}>"

    def _bytes(self, record: Any) -> bytes:
        self._writer.out = buffer = BytesIO()
        self._writer.write_record(record)
        return gzip.compress(buffer.getvalue(), 6, mtime=0) if self._gzipped else buffer.getvalue()


def _target(url: str) -> str:
    """Replay drops a URL's fragment, so under its own URL a route would be shown in place of its document."""
    return _ROUTE + url if is_route(url) else url


def _head(copy: Copy, location: str | None) -> _Head:
    """The HTTP head of a response. Headers that do not fit the decoded body get a prefix."""
    (status_line, pairs), length = parse_head(copy.head), len(copy.body)
    if not _STATUS_LINE.fullmatch(status_line):
        status_line = f"HTTP/1.1 {copy.status} {responses.get(copy.status, '')}"
    names = {name.lower() for name, _ in pairs}
    untrue = _CODINGS | _CHECKSUMS if "content-encoding" in names or copy.digest == NO_DIGEST else _CODINGS
    headers = []
    for name, value in pairs:
        is_length = name.lower() == "content-length"
        if name.lower() in untrue or (is_length and value != str(length)):
            name = _RENAMED + name
        elif is_length:
            continue
        headers.append((_BREAKS.sub("", name), _BREAKS.sub(" ", value)))
    if location and "location" not in names:
        headers.append(("Location", location))
    protocol, _, status = _BREAKS.sub(" ", status_line).partition(" ")
    return _Head(status, [*headers, ("Content-Length", str(length))], protocol)


def _dates(copy: Copy) -> list[int]:
    """When these very bytes were first and last seen, as far as that is known."""
    is_known = copy.flags & PageFlag.AS_FIRST_SEEN and 0 < int(copy.first_seen) < copy.last_seen
    return [int(copy.first_seen), copy.last_seen] if is_known else [copy.last_seen]


def write(records: Records, pages: Iterable[Page], file: BinaryIO, file_name: str) -> int:
    """Return the number of pages written."""
    file.write(records.warcinfo(file_name))
    count = 0
    for exchange in records.of(pages):
        file.write(exchange)
        count += 1
    return count


def write_series(records: Records, pages: Iterable[Page], name: str, max_size: int) -> tuple[int, int]:
    """Return the numbers of pages and files. Only a file with a single page can pass `max_size`."""
    exchanges = records.of(pages)
    exchange, count, files = next(exchanges, None), 0, 0
    while exchange or not files:
        with destination(part := numbered(name, files)) as file:
            size, before = file.write(records.warcinfo(Path(part).name)), count
            while exchange and (count == before or size + len(exchange) <= max_size):
                size += file.write(exchange)
                exchange, count = next(exchanges, None), count + 1
        files += 1
    return count, files


def numbered(name: str, number: int) -> str:
    return _ENDING.sub(rf"-{number:05}\g<0>", name, count=1)
