import pytest
from hypothesis import given
from hypothesis import strategies as st

from crawler.web.times import moment_of, seconds_in

NOON = 1769860800  # 2026-01-31


@pytest.mark.parametrize(
    ("text", "moment"),
    [
        ("2026-01-31T12:00:00Z", NOON),
        ("2026-01-31 14:00+02:00", NOON),
        ("2026-01-31", NOON - 43200),
        ("20260131", NOON - 43200),
        (f"{NOON}.5", NOON + 0.5),
        ("1.5h", NOON - 5400),
        ("7", None),
        ("yesterday", None),
    ],
)
def test_moments(text, moment):
    assert moment_of(text, NOON) == moment


@given(st.text("0129-:.TZ+ hde") | st.text())
def test_no_text_raises(text):
    assert (seconds_in(text) or 0) >= 0
    assert isinstance(moment_of(text, NOON), float | None)
