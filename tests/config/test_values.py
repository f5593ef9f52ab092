import pytest
from hypothesis import given
from hypothesis import strategies as st

from crawler.config.options import ARGUMENTS, SETTINGS
from crawler.errors import UsageError

PARSERS = [parser for _, parser in SETTINGS.values()]


@given(st.sampled_from(PARSERS), st.text("019²-_.,/*(){}e nfia") | st.text() | st.integers())
def test_a_parser_refuses_a_value_or_gives_one_that_it_accepts(parser, value):
    try:
        parsed = parser(value)
    except (ValueError, UsageError):  # an order that cannot be loaded words its own refusal
        return
    assert parser(parsed) == parsed


@pytest.mark.parametrize(
    ("name", "given_value", "parsed"),
    [
        ("types", "HTML, .pdf image/*", "text/html,application/pdf,image/*"),
        ("deny", ["a", "b|c"], "(?:a)|(?:b|c)"),
        ("max_pages", "10_000", 10_000),
        ("max_site_pages", "none", None),
        ("sitemaps", "No", False),
    ],
)
def test_forms_that_people_type(name, given_value, parsed):
    assert ARGUMENTS[name](given_value) == parsed
