from hypothesis import given, settings
from hypothesis import strategies as st

from crawler.download.framing import Framing
from tests.crawl.test_odd_replies import BODY, CHUNKED, CHUNKS, LENGTH, LOADED, OK, REST


class Client:
    transport = None
    received = b""

    def data_received(self, data):
        self.received += data

    def set_exception(self, error):
        pass


def passed_on(raw, step):
    framing = Framing(client := Client())
    framing.expect_reply("GET")
    for at in range(0, len(raw), step):
        framing.data_received(raw[at : at + step])
    return client.received, bool(framing.complaint)


def test_a_regular_reply_is_untouched():
    for raw in (OK + LENGTH + REST, OK + CHUNKED + CHUNKS, OK + b"x-odd:  Spacing \r\n" + REST):
        assert passed_on(raw, len(raw)) == (raw, False)


PIECES = [OK, LENGTH, CHUNKED, CHUNKS, BODY, b"\r\n", b"\n", b" ", b"0", b":"]
REPLIES = st.sampled_from([raw for raw in LOADED.values() if len(raw) < 9000]) | st.lists(
    st.sampled_from(PIECES) | st.binary(max_size=3), max_size=9
).map(lambda parts: OK + b"".join(parts))


@settings(derandomize=True, deadline=None, max_examples=300)
@given(REPLIES, st.integers(1, 40))
def test_how_a_reply_is_split_into_packets_changes_nothing(raw, step):
    assert passed_on(raw, step) == passed_on(raw, len(raw))
