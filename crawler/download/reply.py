"""A response as it arrives, held to the limits of its `Fetch`."""

import re
import time
from collections.abc import Callable

from scrapy.http import Headers

from crawler.download.framing import Head
from crawler.run.fetch import Fetch, FetchError
from crawler.run.network import SMALL_BODY
from crawler.web import documents
from crawler.web.links import DOWNLOAD_TYPES, is_vague, media_type
from crawler.web.outcome import Result

_ERROR_BODY = 32 << 10
_SNIFFED_BYTES = 256 << 10  # more than one block of any content coding
_DRIP_SECONDS = 10.0
_DRIP_BYTES_A_SECOND = 500
_DRIP_PIECES = 5
_FILE_TYPE = re.compile(r"application/(?!.*(?:json|xml|script)$)")


class EnoughError(Exception):
    """The rest of the body is not needed."""


class Reply:
    """Its methods raise `FetchError` at a limit, and `EnoughError` to end the download early."""

    def __init__(self, fetch: Fetch) -> None:
        self.fetch = fetch
        self.head: Head | None = None
        self.headers = Headers()
        self.media_type = ""
        self.is_error = False  # its body is read only so that the connection can be used again
        self.on_head: Callable[[Head], None] | None = None
        self.on_piece: Callable[[bytes], None] | None = None
        self._body = bytearray()
        self._pieces = 0
        self._must_be_document = False
        self._asked = self._answered = time.monotonic()

    @property
    def body(self) -> bytes:
        return bytes(self._body)

    @property
    def needs_memory(self) -> bool:
        return len(self._body) > SMALL_BODY and not self.fetch.memory

    def begin(self, head: Head) -> None:
        fetch, self.head, self._answered = self.fetch, head, time.monotonic()
        fetch.status, fetch.head, fetch.latency = head.status, head.text, self._answered - self._asked
        # Filled as the dictionary that it is, since its own methods make three calls for each header.
        for name, value in head.fields():
            dict.setdefault(self.headers, name.title(), []).append(value)
        self.media_type = media_type(str(dict.get(self.headers, b"Content-Type", [b""])[-1], "latin-1"))
        if self.on_head:
            self.on_head(head)
        self.is_error = not (200 <= head.status < 300 or fetch.reads_errors)
        if self.is_error:
            if (head.length or 0) > _ERROR_BODY:
                raise EnoughError
            return
        if fetch.wants_type and not fetch.wants_type(self.media_type):
            self._judge_label(fetch.wants_type)
        if not self._must_be_document:
            self._check_length()

    def add(self, piece: bytes) -> None:
        self._body += piece
        self._pieces += 1
        size = len(self._body)
        if self.on_piece:
            self.on_piece(piece)
        if self.is_error:
            if size > _ERROR_BODY:
                raise EnoughError
            return
        if self._must_be_document and size >= documents.START_BYTES:
            self._check_document()
        if size > self.fetch.max_size:
            raise EnoughError if self.fetch.may_cut else FetchError(Result.FAILED, "too_large")
        if self._pieces >= _DRIP_PIECES:
            elapsed = time.monotonic() - self._answered
            if elapsed > _DRIP_SECONDS and size < elapsed * _DRIP_BYTES_A_SECOND:
                raise FetchError(Result.RETRY, "too_slow")

    def end(self, is_whole: bool) -> None:
        if self._must_be_document:
            self._check_document()
        if self.is_error and not is_whole:
            self._body.clear()
        self.fetch.seconds = time.monotonic() - self._asked

    def _judge_label(self, wants_type: Callable[[str], bool]) -> None:
        """A document may have any label of a file, so then the first bytes decide."""
        named = documents.type_of_name(self.fetch.lease.url)
        if named and is_vague(self.media_type) and wants_type(named):
            return
        is_encoded = b"Content-Encoding" in self.headers  # such a body is judged once it is decoded
        is_file = self.media_type in DOWNLOAD_TYPES or (not is_encoded and _FILE_TYPE.match(self.media_type))
        if is_file and any(map(wants_type, documents.TYPES)):
            self._must_be_document = not is_encoded
        else:
            self._drop_unwanted()

    def _check_document(self) -> None:
        self._must_be_document = False
        if not documents.may_start_document(bytes(self._body[: documents.START_BYTES])):
            self._drop_unwanted()
        self._check_length()

    def _drop_unwanted(self) -> None:
        if not self.fetch.sniffs:
            raise FetchError(Result.UNWANTED, "type")
        self.fetch.max_size, self.fetch.may_cut = _SNIFFED_BYTES, True

    def _check_length(self) -> None:
        assert self.head
        if (self.head.length or 0) > self.fetch.max_size and not self.fetch.may_cut:
            raise FetchError(Result.FAILED, "too_large")
