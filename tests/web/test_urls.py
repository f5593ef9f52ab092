import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from crawler.web.urls import canonical, canonical_each, credentials, host_of, redact, split

BASE = "http://example.test/a/b?q"
PIECES = [*"/\\?#&;=@:.% \ta1é中\ud800'", "..", "%2e", "http://", "//", "utm_id=1", ";jsessionid=1", "xn--"]
references = st.lists(st.sampled_from(PIECES), max_size=12).map("".join)


@pytest.mark.parametrize(
    ("reference", "expected"),
    [
        ("HTTP://Example.TEST:80/A/../B#top", "http://example.test/B"),
        ("https://u:p@bücher.test", "https://xn--bcher-kva.test/"),
        ("", BASE),
        ("c?utm_source=x&b=2&a=1&GCLID=3", "http://example.test/a/c?b=2&a=1"),
        ("c;jsessionid=AB.1?PHPSESSID=1", "http://example.test/a/c"),
        ("x/..;jsessionid=1", "http://example.test/a/"),
        ("mailto:a@example.test", None),
        ("file:///etc/hosts", None),
        ("http://[", None),
        ("http://" + "é" * 5000, None),
    ],
)
def test_canonical_form(reference, expected):
    assert canonical(reference, BASE) == expected


@pytest.mark.parametrize(
    "path",
    ["/?", "//a", "/a%2Fb", "/%7e", "/?b&a", "/?sid=1&ref=2", "/?a=utm_id", "/?utm_id=1;page=2", "/a;v=1"],
)
def test_what_a_server_may_tell_apart_is_kept(path):
    assert canonical("http://example.test" + path) == "http://example.test" + path


def test_only_the_query_is_in_the_pages_charset():
    assert canonical("/中?q=中", BASE, "gb18030") == "http://example.test/%E4%B8%AD?q=%D6%D0"
    assert canonical("/?é=中", BASE, "cp1252") == "http://example.test/?%E9=%26%2320013%3B"
    assert canonical("/?é", BASE, "utf-16-le") == "http://example.test/?%C3%A9"


def test_parts():
    assert split("http://[::1]:81/a?b/c") == ("http://[::1]:81", "/a?b/c")
    assert [host_of(site) for site in ("http://[::1]:81", "https://a.test:1", "http://a")] == [
        "::1",
        "a.test",
        "a",
    ]
    assert credentials("http://me:p%40ss@a.test/") == ("me", "p@ss")
    assert credentials("http://a.test/@me") is None


def test_redact():
    assert redact("to redis://:p@w@h:1/0 or http://u:p/w@h/") == "to redis://h:1/0 or http://h/"
    harmless = "http://h:80/@me?to=a@b.test, me@h"
    assert redact(harmless) == harmless


@settings(derandomize=True, deadline=None, max_examples=1000)
@given(references, st.sampled_from(["utf-8", "cp1252", "cp932", "iso2022_jp_ext"]))
def test_canonical_is_idempotent_ascii_and_splits(reference, encoding):
    url = canonical(reference, BASE, encoding)
    assert list(canonical_each([reference], BASE, encoding)) == [url]
    if url is not None:
        site, path = split(url)
        assert canonical(url) == url == site + path
        assert url.isascii() and "#" not in url and "@" not in site and path.startswith("/")


def test_web_platform_cases(test_data):
    cases = json.loads((test_data / "urls/urltestdata.json").read_text())
    wrong = []
    for case in (case for case in cases if isinstance(case, dict)):
        expected = None
        if case.get("protocol") in ("http:", "https:"):
            expected = re.sub("^(https?://)[^/]*@", r"\1", case["href"]).partition("#")[0]
        if canonical(case["input"], case["base"]) != expected:
            wrong.append(case["input"])
    # Ada refuses a host with invalid Punycode, which the standard now lets through.
    assert [reference for reference in wrong if "xn--" not in reference.lower()] == []
    assert len(wrong) <= 7


REFERENCES = st.lists(
    st.sampled_from(["a", "/", "?", "#", "..", "https:", "http://", "b.test", " ", "\\"]), max_size=4
)


@given(st.lists(REFERENCES.map("".join), max_size=4))
def test_remembered_references_do_not_leak_between_pages(references):
    for base in ("https://a.test/x/1", "https://a.test/x/2?q=/y/", "https://a.test/x/", "http://a.test/x/1"):
        assert canonical_each(references, base) == [canonical(one, base) for one in references]
