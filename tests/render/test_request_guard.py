import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from crawler.render.request_guard import RequestGuard

SITE = "http://a.test"
FIELD = '--b\r\nContent-Disposition: form-data; name="{}"\r\n\r\n%s\r\n'
FORM = FIELD.format("action") + FIELD.format("n") + "--b--"


@pytest.mark.parametrize(
    ("first", "later", "is_sent"),
    [
        ("action=rows&n=1", "action=rows&n=2", True),
        ("action=rows&n=1", "action=tidy&n=1", False),
        ("action=rows&n=1", "id=7", False),
        ("action=rows&n=1", "action=rows&n=1&delete=7", False),
        (FORM % ("rows", 1), FORM % ("rows", 2), True),
        (FORM % ("rows", 1), FORM % ("tidy", 1), False),
        ({"query": "{rows}", "variables": {}}, {"query": "{rows}", "variables": {"at": "YWJj"}}, True),
        ({"query": "{rows}", "variables": {}}, {"query": "{rows}", "variables": {"at": "other"}}, False),
        ({"query": "mutation {seen}"}, {"query": "mutation {seen}"}, False),
    ],
)
def test_a_post_may_differ_from_the_pages_own_only_in_its_position(first, later, is_sent):
    first, later = ((one if isinstance(one, str) else json.dumps(one)).encode() for one in (first, later))
    guard = RequestGuard(f"{SITE}/", is_signed_in=False)
    guard.note_loading("POST", f"{SITE}/api", first)
    guard.note_answer(b'{"end": "YWJj"}')
    assert guard.allows("POST", f"{SITE}/api", later, False) is is_sent
    assert not guard.allows("POST", f"{SITE}/other", later, False)


def test_a_word_in_the_pages_own_address_does_not_hold_back_its_list():
    guard = RequestGuard(f"{SITE}/buy/houses", is_signed_in=False)
    assert guard.allows("GET", f"{SITE}/api/buy?page=2&order=price&orderBy=date", b"", False)
    assert not guard.allows("GET", f"{SITE}/api/buy?do=remove", b"", False)


@settings(derandomize=True, deadline=None)
@given(st.binary() | st.text('[]{}":,a1').map(str.encode), st.sampled_from(["POST", "PUT", "DELETE"]))
def test_signed_in_nothing_but_a_get_is_sent(body, method):
    guard = RequestGuard(f"{SITE}/", is_signed_in=True)
    guard.note_loading(method, f"{SITE}/api", body)
    assert not guard.allows(method, f"{SITE}/api", body, False)
