import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from crawler.web.text import printable, template_hash


@given(st.text(st.characters()))
def test_printable_text_is_one_line_without_controls(text):
    shown = printable(text)
    assert len(shown.splitlines()) <= 1
    assert not {unicodedata.category(character) for character in shown} & {"Cc", "Cs"}


def test_printable_escapes_only_what_steers():
    assert printable("é 中\x1b[2J\u202e") == "é 中\\x1b[2J\\u202e"


@pytest.mark.parametrize("dated", [False, True])
def test_a_skeleton_ignores_numbers_and_dates_but_not_words(dated):
    texts = ["Friday 1 May 2026: none", "Wed 30 September 1999: none", "Friday 1 May 2026: a concert"]
    first, second, third = (template_hash(text, dated) for text in texts)
    assert first == second != third


def test_a_dated_page_may_write_its_dates_in_any_case():
    assert template_hash("3 MARCH", dated=True) == template_hash("14 april", dated=True)
