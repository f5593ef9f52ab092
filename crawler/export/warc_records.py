"""Stored pages as WARC 1.1 records."""

import gzip
import re
import uuid
from array import array
from base64 import b32encode
from collections.abc import Iterable, Iterator
from hashlib import sha1
from http.client import responses
from io import BytesIO
from typing import Any

from warcio.statusandheaders import StatusAndHeaders
from warcio.warcwriter import WARCWriter

from crawler import __version__
from crawler.export.rows import iso_time, page_at, url_of
from crawler.store.records import Page, State
from crawler.store.store import Store
from crawler.web.headers import parse_head
from crawler.web.text import printable
from crawler.web.urls import split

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

    def __init__(self, store: Store, gzipped: bool) -> None:
        self._store = store
        self._gzipped = gzipped
        self._writer = WARCWriter(None, gzip=False, warc_version="1.1")
        self._agent = printable(str(store.catalog.get("user_agent") or ""))
        self._namespace = uuid.uuid4()
        # By doc id: the date of its response record, if it has one.
        self._dates = array("I", [0]) * (store.pages.count + 1)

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
        page, stored_head, body = self._store.read_content(page)
        if body is None and page.state != State.REDIRECTED:  # a running crawl has just lost it
            return
        url, body = url_of(self._store, page.id) or "", body or b""
        head = self._head(page, stored_head, len(body))
        digest = "sha1:" + b32encode(sha1(body, usedforsecurity=False).digest()).decode()
        fields = {"WARC-Record-ID": self._record_id(page.id), "WARC-Date": iso_time(page.last_visit)}
        if original := self._written_original(page):
            fields["WARC-Refers-To"] = self._record_id(original.id)
            refers_to = url_of(self._store, original.id), iso_time(original.last_visit)
            response = self._writer.create_revisit_record(url, digest, *refers_to, head, fields)
        else:
            fields["WARC-Payload-Digest"] = digest
            response = self._writer.create_warc_record(
                url, "response", BytesIO(body), len(body), warc_headers_dict=fields, http_headers=head
            )
            self._dates[page.id] = page.last_visit
        yield self._bytes(self._request(page, url)) + self._bytes(response)

    def _written_original(self, page: Page) -> Page | None:
        if not page.is_duplicate or not (date := self._date_of(page.points_to)):
            return None
        original = page_at(self._store, page.points_to)
        return original if (original.last_visit, original.digest) == (date, page.digest) else None

    def _request(self, page: Page, url: str) -> Any:
        site, path = split(url)
        headers = [("Host", site.partition("://")[2])]
        if self._agent:
            headers.append(("User-Agent", self._agent.encode().decode("latin-1")))
        head = _Head(f"GET {path} HTTP/1.1", headers, is_http_request=True)
        fields = {"WARC-Date": iso_time(page.last_visit), "WARC-Concurrent-To": self._record_id(page.id)}
        return self._writer.create_warc_record(url, "request", warc_headers_dict=fields, http_headers=head)

    def _head(self, page: Page, stored: bytes, length: int) -> _Head:
        """The HTTP head of a response. Headers that do not fit the decoded body get a prefix."""
        status_line, pairs = parse_head(stored)
        if not _STATUS_LINE.fullmatch(status_line):
            status_line = f"HTTP/1.1 {page.status} {responses.get(page.status, '')}"
        names = {name.lower() for name, _ in pairs}
        untrue = _CODINGS | _CHECKSUMS if "content-encoding" in names or not page.body_at else _CODINGS
        headers = []
        for name, value in pairs:
            is_length = name.lower() == "content-length"
            if name.lower() in untrue or (is_length and value != str(length)):
                name = _RENAMED + name
            elif is_length:
                continue
            headers.append((_BREAKS.sub("", name), _BREAKS.sub(" ", value)))
        if page.state == State.REDIRECTED and "location" not in names:
            headers.append(("Location", url_of(self._store, page.points_to) or ""))
        protocol, _, status = _BREAKS.sub(" ", status_line).partition(" ")
        return _Head(status, [*headers, ("Content-Length", str(length))], protocol)

    def _date_of(self, doc_id: int) -> int:
        return self._dates[doc_id] if doc_id < len(self._dates) else 0

    def _record_id(self, doc_id: int) -> str:
        return f"<{uuid.uuid5(self._namespace, str(doc_id)).urn}>"

    def _bytes(self, record: Any) -> bytes:
        self._writer.out = buffer = BytesIO()
        self._writer.write_record(record)
        return gzip.compress(buffer.getvalue(), 6, mtime=0) if self._gzipped else buffer.getvalue()
