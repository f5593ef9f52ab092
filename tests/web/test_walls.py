import pytest
from hypothesis import given
from hypothesis import strategies as st

from crawler.web import walls

HTML = "text/html; charset=utf-8"
ARTICLE = (
    "<p>The ferry leaves the harbour at dawn and reaches the island long before the market opens.</p>" * 12
)
FORM = '<form method="post"><input name="u"><input type="password" name="p"></form>'


def html(title, body=""):
    return f"<html><head><title>{title}</title></head><body>{body}</body></html>".encode()


@pytest.mark.parametrize(
    ("page", "first_visit", "revisit"),
    [
        (html("Just a moment..."), "wall_challenge", "wall_challenge"),
        (html("Shop", "<h1>Making sure you&#39;re not a bot!</h1>"), "wall_challenge", "wall_challenge"),
        (html("We’ll be back soon! | Shop"), "wall_maintenance", "wall_maintenance"),
        (html("Site is down for scheduled maintenance"), "wall_maintenance", "wall_maintenance"),
        (html("系统维护中"), "wall_maintenance", "wall_maintenance"),
        (html("Maintenance"), None, "wall_maintenance"),
        (html("Routine Database Maintenance Tasks"), None, None),
        (html("Are you a robot?", ARTICLE), None, None),
    ],
)
def test_notices(page, first_visit, revisit):
    assert [walls.notice_in(page, HTML, copy) for copy in (False, True)] == [first_visit, revisit]


def test_a_sign_in_page_is_told_from_a_page_with_a_sign_in_box():
    pages = [
        html("Private", FORM),
        html("Log in", ARTICLE + FORM),
        html("Ferries", FORM + ARTICLE),
        html("Log in"),
    ]
    assert [walls.is_sign_in_page(page, HTML) for page in pages] == [True, True, False, False]


def test_sign_in_urls():
    yes = [
        "/login",
        "/users/sign_in",
        "/wp-login.php",
        "/w?title=Special:UserLogin",
        "/gate?next=%2Fa",
        "/?do=login",
    ]
    no = ["/blog/how-to-login-safely", "/authors/", "/list?next=2"]
    assert [path for path in yes + no if walls.is_sign_in_url(f"http://a.test{path}")] == yes


PARTS = [b"<title>", b"<h1>", b"<b>", b"<", b"maintenance", b"\xff", b'<input type="password">', b"&#"]


@given(st.lists(st.sampled_from(PARTS) | st.binary(max_size=8)).map(b"".join))
def test_any_body_is_judged(body):
    assert walls.notice_in(body, HTML, True) in (None, "wall_maintenance", "wall_challenge")
    assert not walls.is_sign_in_page(body, HTML) or b"password" in body.lower()
