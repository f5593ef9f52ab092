import unicodedata

from hypothesis import given
from hypothesis import strategies as st

from crawler.web.text import printable


@given(st.text(st.characters()))
def test_printable_text_is_one_line_without_controls(text):
    shown = printable(text)
    assert len(shown.splitlines()) <= 1
    assert not {unicodedata.category(character) for character in shown} & {"Cc", "Cs"}


def test_printable_escapes_only_what_steers():
    assert printable("é 中\x1b[2J\u202e") == "é 中\\x1b[2J\\u202e"
