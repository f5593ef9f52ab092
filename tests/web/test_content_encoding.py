import gzip
import zlib

import brotli
import pytest
import zstandard
from hypothesis import given, settings
from hypothesis import strategies as st

from crawler.web.content_encoding import BadCodingError, TooLargeError, decode_content

CODINGS = [
    ("gzip", gzip.compress),
    ("deflate", zlib.compress),
    ("deflate", lambda data: zlib.compress(data, wbits=-15)),
    ("br", lambda data: brotli.compress(data, quality=1)),
    ("zstd", zstandard.compress),
    ("GZIP, zstd", lambda data: zstandard.compress(gzip.compress(data))),
]
each_coding = pytest.mark.parametrize(("name", "encode"), CODINGS, ids=[name for name, _ in CODINGS])


@each_coding
@settings(max_examples=30)
@given(body=st.binary(min_size=1), cut=st.integers(0, 999))
def test_a_whole_body_is_decoded_and_a_cut_one_refused(name, encode, body, cut):
    data = encode(body)
    assert decode_content(data, name, 10_000) == body
    trailer = 8 if encode is gzip.compress else 4 if encode is zlib.compress else 0
    with pytest.raises(BadCodingError):
        decode_content(data[: 1 + cut % (len(data) - trailer - 1)], name, 10_000)
    for missing in range(1, trailer + 1):
        assert decode_content(data[:-missing], name, 10_000) == body


def test_a_wrong_checksum_is_refused_even_in_part():
    for data in (gzip.compress(b"abc")[:-8] + b"xx", gzip.compress(b"abc")[:-8] + bytes(8)):
        with pytest.raises(BadCodingError):
            decode_content(data, "gzip", 9)


@each_coding
def test_the_limit_is_exact(name, encode):
    data = encode(bytes(1_000_000))
    assert decode_content(data, name, 1_000_000) == bytes(1_000_000)
    with pytest.raises(TooLargeError) as caught:
        decode_content(data, name, 999_999)
    assert caught.value.start == bytes(999_999)


@given(st.binary(max_size=200), st.sampled_from([name for name, _ in CODINGS]))
def test_any_bytes_are_refused_or_decoded_within_the_limit(data, name):
    try:
        assert len(decode_content(data, name, 50)) <= 50
    except (BadCodingError, TooLargeError):
        return


def test_members_are_joined_and_a_meaningless_name_is_ignored():
    assert decode_content(gzip.compress(b"a") + gzip.compress(b"b"), "gzip", 9) == b"ab"
    assert decode_content(zstandard.compress(b"a") + zstandard.compress(b"b"), "zstd", 9) == b"ab"
    assert decode_content(b"ab", "utf-8", 9) == b"ab"


@pytest.mark.parametrize("stray", [b"\n", b"\0", b"<!-- served in 3 ms -->" * 20])
def test_bytes_after_the_stream_are_dropped(stray):
    body = b"".join(b"%d " % (n * n) for n in range(50_000))
    for name, encode in (("gzip", gzip.compress), ("br", brotli.compress), ("zstd", zstandard.compress)):
        assert decode_content(encode(body) + stray, name, len(body)) == body
