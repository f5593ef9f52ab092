import pytest
from hypothesis import given
from hypothesis import strategies as st

from crawler.web.headers import LONGEST_PAUSE, parse_head, retry_after

NOW = 1_800_000_000  # Fri, 15 Jan 2027 08:00:00 GMT


def test_headers_keep_their_order_and_bytes():
    head = b"HTTP/1.1 200 OK\r\nA: 1:2 \r\nA:\xe9\r\n\r\n"
    assert parse_head(head) == ("HTTP/1.1 200 OK", [("A", "1:2"), ("A", "\xe9")])


@pytest.mark.parametrize(
    ("value", "seconds"),
    [
        ("120", 120),
        ("1.5", 1.5),
        ("9" * 400, LONGEST_PAUSE),
        ("Fri, 15 Jan 2027 08:01:00 GMT", 60),
        ("Fri, 15 Jan 2027 07:00:00 GMT", 0),
        ("Mon, 01 Jan 2001 00:00:30 GMT\r\nDate: Mon, 01 Jan 2001 00:00:00 GMT", 30),
        ("-5", None),
        ("soon", None),
        ("\xb2", None),
    ],
)
def test_retry_after(value, seconds):
    assert retry_after(f"HTTP/1.1 429 \r\nRETRY-after: {value}\r\n".encode("latin-1"), NOW) == seconds


@given(st.binary() | st.from_regex(rb"\d{1,3} Jan \d{1,12} \d{1,3}:\d\d [+-]\d{1,12}", fullmatch=True))
def test_any_retry_after_is_bounded(value):
    assert 0 <= (retry_after(b"HTTP/1.1 503 \r\nRetry-After: " + value, NOW) or 0) <= LONGEST_PAUSE
