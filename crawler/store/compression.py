"""zstd with dictionaries trained on the crawl's own pages."""

import zlib
from collections import deque
from contextlib import suppress
from functools import lru_cache

import zstandard

from crawler.errors import StoreDamagedError
from crawler.store.catalog import Catalog
from crawler.store.files import checked, checksummed

NO_DICTIONARY = 0
HEADERS = 1
NEIGHBOUR = 0xFFFF  # the dictionary is the body of the page's next copy
_NEIGHBOUR_LEVEL = 12
_HUGE_PAIR = 4_000_000  # bytes of two copies, which at that level would hold up the crawl
_LEVEL = 4
# A small page gains most from a thorough search of the dictionary. This one takes half the time.
_LARGE_BODY = 12_000
_QUICK = zstandard.ZstdCompressionParameters(
    strategy=zstandard.STRATEGY_DFAST, window_log=20, hash_log=16, chain_log=15, min_match=5, write_dict_id=0
)
_DICTIONARY_BYTES = 160_000
_FIRST_TRAINING = 64
_LONGEST_GAP = 500_000
_SAMPLE_BYTES = 24_000
_SAMPLES = 192
_MOST_ADOPTED = 500  # a reader keeps every dictionary that it meets in memory

# Part of the store format: headers are too short to compress without it.
_HEADER_WORDS = (
    b"Strict-Transport-Security: max-age=31536000; includeSubDomains\r\nX-Frame-Options: SAMEORIGIN\r\n"
    b"X-Content-Type-Options: nosniff\r\nContent-Security-Policy: default-src 'self'\r\nSet-Cookie: "
    b"; Path=/; Secure; HttpOnly; SameSite=Lax\r\nExpires: \r\nLocation: https://www.\r\n"
    b"Cache-Control: public, private, no-cache, no-store, must-revalidate, max-age=0\r\nServer: Apache\r\n"
    b"Server: cloudflare\r\nTransfer-Encoding: chunked\r\nVary: Accept-Encoding\r\nContent-Encoding: gzip\r\n"
    b"HTTP/1.1 200 OK\r\nServer: nginx/1.\r\nDate: GMT\r\nContent-Type: text/html; charset=utf-8\r\n"
    b'Content-Length: \r\nLast-Modified: GMT\r\nConnection: keep-alive\r\nETag: "\r\nAccept-Ranges: bytes\r\n'
)


class Compressor:
    """Compresses with one dictionary. It needs no store, so a worker process can have one."""

    def __init__(self, dictionary: int, words: bytes) -> None:
        self.dictionary = dictionary
        prepared, level = _prepared(dictionary, words), 1 if dictionary == HEADERS else _LEVEL
        self._small = zstandard.ZstdCompressor(level=level, dict_data=prepared, write_dict_id=False)
        self._large = zstandard.ZstdCompressor(compression_params=_QUICK, dict_data=prepared)

    def compress(self, data: bytes) -> bytes:
        return (self._small if len(data) < _LARGE_BODY else self._large).compress(data)


@lru_cache(1)  # `adopt` needs it twice
def _blob(words: bytes) -> bytes:
    return checksummed(zlib.compress(words))


def _prepared(dictionary: int, words: bytes) -> zstandard.ZstdCompressionDict | None:
    kind = zstandard.DICT_TYPE_RAWCONTENT if dictionary == HEADERS else zstandard.DICT_TYPE_AUTO
    return zstandard.ZstdCompressionDict(words, dict_type=kind) if words else None


class Compression:
    """A dictionary never changes once written. A new one is trained each time the crawl has quadrupled."""

    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self.newest: int = catalog.value("SELECT max(id) FROM dictionaries") or NO_DICTIONARY
        self._compressors: dict[int, Compressor] = {}
        self._decompressors: dict[int, zstandard.ZstdDecompressor] = {}
        self._samples: deque[bytes] = deque(maxlen=_SAMPLES)
        self._since_training = 0

    def compressor(self, dictionary: int) -> Compressor:
        if dictionary not in self._compressors:
            self._compressors[dictionary] = Compressor(dictionary, self.words(dictionary))
        return self._compressors[dictionary]

    def decompress(self, data: bytes, dictionary: int, neighbour: bytes = b"") -> bytes:
        if dictionary == NEIGHBOUR:
            self._decompressors[NEIGHBOUR] = zstandard.ZstdDecompressor(
                dict_data=_with_header_words(neighbour)
            )
        elif dictionary not in self._decompressors:
            words = _prepared(dictionary, self.words(dictionary))
            self._decompressors[dictionary] = zstandard.ZstdDecompressor(dict_data=words)
        try:
            return self._decompressors[dictionary].decompress(data)
        except zstandard.ZstdError as error:
            raise StoreDamagedError(f"compression dictionary {dictionary} does not fit its pages") from error

    def count_body(self) -> bool:
        """Note that a body is written. Return whether the next training is near enough to want a sample."""
        self._since_training += 1
        return abs(self._since_training - self._training_gap) <= _SAMPLES

    def sample(self, body: bytes) -> None:
        if len(body) > _SAMPLE_BYTES:
            # A site's template lies at both ends of its pages.
            body = body[: _SAMPLE_BYTES // 2] + body[-_SAMPLE_BYTES // 2 :]
        self._samples.append(body)

    @property
    def training_due(self) -> bool:
        return self._since_training >= self._training_gap

    @property
    def _training_gap(self) -> int:
        trained = max(0, self.newest - HEADERS)
        return min(_FIRST_TRAINING << 2 * min(trained, 10), _LONGEST_GAP)

    def train(self) -> None:
        """Add a dictionary to the open transaction, so that it commits before anything can use it."""
        samples: list[bytes | bytearray | memoryview] = list(self._samples)
        self._since_training = 0
        size = min(_DICTIONARY_BYTES, sum(map(len, samples)) // 8)
        with suppress(zstandard.ZstdError):  # too little to learn from
            trained = zstandard.train_dictionary(
                size, samples, k=400, d=8, f=18, accel=8, split_point=1.0, level=_LEVEL
            )
            self._compressors.clear()
            self._add(trained.as_bytes())

    def adopt(self, other: "Compression", dictionary: int) -> int | None:
        """The id here of another store's dictionary, which is copied if need be. None if the ids run out."""
        if dictionary <= HEADERS:
            return dictionary
        words = other.words(dictionary)
        found: int | None = self._catalog.value("SELECT id FROM dictionaries WHERE data = ?", (_blob(words),))
        return found or (self._add(words) if self.newest < _MOST_ADOPTED else None)

    def _add(self, words: bytes) -> int:
        self.newest = max(self.newest, HEADERS) + 1
        self._catalog.execute("INSERT INTO dictionaries VALUES (?, ?)", (self.newest, _blob(words)))
        return self.newest

    def words(self, dictionary: int) -> bytes:
        """The dictionary's content."""
        if dictionary == NO_DICTIONARY:
            return b""
        if dictionary == HEADERS:
            return _HEADER_WORDS
        blob = self._catalog.value("SELECT data FROM dictionaries WHERE id = ?", (dictionary,))
        if blob is None:
            raise StoreDamagedError(f"compression dictionary {dictionary} is missing")
        return zlib.decompress(checked(blob, f"compression dictionary {dictionary}"))


def compress_against(neighbour: bytes, data: bytes) -> bytes:
    """The window and the table are wide enough to reach all of the neighbour, which a level's own are not."""
    bits = min(max((len(neighbour) + len(data) + len(_HEADER_WORDS)).bit_length(), 12), 27)
    parameters = zstandard.ZstdCompressionParameters.from_level(
        _NEIGHBOUR_LEVEL if len(neighbour) + len(data) < _HUGE_PAIR else 1,
        source_size=len(data),
        dict_size=len(neighbour),
        window_log=bits,
        hash_log=min(bits, 24),
    )
    words = _with_header_words(neighbour)
    return zstandard.ZstdCompressor(dict_data=words, compression_params=parameters).compress(data)


def _with_header_words(body: bytes) -> zstandard.ZstdCompressionDict:
    return zstandard.ZstdCompressionDict(_HEADER_WORDS + body, dict_type=zstandard.DICT_TYPE_RAWCONTENT)
