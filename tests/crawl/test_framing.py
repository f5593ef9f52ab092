"""The reader of replies that libcurl refuses."""

import asyncio

from hypothesis import given, settings
from hypothesis import strategies as st

from crawler.download.framing import LenientReader, MalformedError, read_head
from tests.crawl.test_odd_replies import BODY, CHUNKED, CHUNKS, LENGTH, LOADED, OK, REST


def read(raw, step):
    pieces = (raw[at : at + step] for at in range(0, len(raw), step))

    async def receive():
        return next(pieces, b"")

    async def whole():
        reader = LenientReader(receive)
        head = await reader.head()
        return head, b"".join([piece async for piece in reader.body(head)])

    try:
        return asyncio.run(whole())
    except (EOFError, MalformedError) as error:
        return type(error)


def test_a_regular_head_is_untouched():
    for text in (OK + LENGTH, OK + CHUNKED, OK + b"x-odd:  Spacing \r\n", b"HTTP/2 200 \r\netag: a\r\n"):
        assert read_head(text + b"\r\n").text == text


def test_every_odd_reply_gives_its_body():
    for name, raw in LOADED.items():
        head, body = read(raw, 1000)
        assert head.status == 200 and (body == BODY or b"Content-Encoding" in head.text), name


def test_a_reply_that_is_cut_anywhere_is_refused():
    for raw in (OK + LENGTH + REST, OK + CHUNKED + CHUNKS[:-2]):
        assert read(raw, 7)[1] == BODY
        assert {read(raw[:end], 7) for end in range(len(raw))} == {EOFError, MalformedError}


PIECES = [OK, LENGTH, CHUNKED, CHUNKS, BODY, b"\r\n", b"\n", b" ", b"0", b":"]
REPLIES = st.sampled_from([raw for raw in LOADED.values() if len(raw) < 9000]) | st.lists(
    st.sampled_from(PIECES) | st.binary(max_size=3), max_size=9
).map(lambda parts: OK + b"".join(parts))


@settings(derandomize=True, deadline=None, max_examples=300)
@given(REPLIES, st.integers(1, 40))
def test_how_a_reply_is_split_into_packets_changes_nothing(raw, step):
    found = read(raw, step)
    assert found == read(raw, len(raw))
    assert isinstance(found, type) or read_head(found[0].text + b"\r\n") == found[0]
