import base64
import gc
import json
import tarfile

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from crawler.web.robots import MAX_ROBOTS_BYTES, RobotsRules, product_token


def allowed(text, *paths):
    rules = RobotsRules(text.encode(), "opic")
    return [path for path in paths if rules.allows("http://a.test" + path)]


def test_own_groups_are_merged_and_replace_the_general_one():
    text = "User-agent: *\nDisallow: /a\nUser-agent: OPIC/1\nDisallow: /b\nUser-agent: opic\nDisallow: /c"
    assert allowed(text, "/a", "/b", "/c") == ["/a"]
    assert allowed("User-agent: *\nDisallow: /\nUser-agent: opic\nDisallow:", "/a") == ["/a"]


def test_a_name_must_match_whole():
    assert allowed("User-agent: op\nUser-agent: opical\nDisallow: /", "/a") == ["/a"]


def test_the_longest_rule_wins():
    text = "\ufeffUser-agent: *\rDisallow: /a\rAllow: /a/b\rDisallow: /*.pdf$\rDisallow: /é"
    assert allowed(text, "/a", "/a/b", "/x.pdf", "/x.pdf?1", "/%C3%A9") == ["/a/b", "/x.pdf?1"]


@pytest.mark.parametrize(
    ("value", "delay"), [("2.5", 2.5), ("0", 0), ("-1", None), ("inf", None), ("x", None)]
)
def test_crawl_delay(value, delay):
    assert RobotsRules(f"User-agent: *\nCrawl-delay: {value}".encode(), "opic").crawl_delay == delay


@pytest.mark.parametrize("line", ["Crawl-delay: 1", "Request-rate: 1/5"])
def test_a_delay_ends_the_list_of_agents(line):
    rules = RobotsRules(
        f"User-agent: *\n{line}\nUser-agent: x\nDisallow: /\nCrawl-delay: 99".encode(), "opic"
    )
    assert rules.allows("http://a.test/") and rules.crawl_delay != 99


def test_dropped_rules_are_freed_without_the_collector():
    gc.collect()
    gc.disable()
    try:
        assert allowed("User-agent: *\n" + "".join(f"Disallow: /{n}/\n" for n in range(200)), "/7/") == []
        assert gc.collect() < 100
    finally:
        gc.enable()


def test_sitemaps_belong_to_no_group():
    assert RobotsRules(b"Sitemap: /a.xml\nUser-agent: x\nsitemap:/b # c", "opic").sitemaps == ["/a.xml", "/b"]


def test_a_rule_cut_by_the_size_limit_is_dropped():
    start = "User-agent: *\nDisallow: /a\n".ljust(MAX_ROBOTS_BYTES - len("\nDisallow: /"), "#")
    assert allowed(start + "\nDisallow: /private\n", "/a", "/b") == ["/b"]


def test_hostile_files():
    assert allowed("User-agent: *\nDisallow: /" + "*a" * 500 + "b", "/" + "a" * 2000)
    agents = "".join(f"User-agent: a{n}\n" for n in range(12_000))
    rules = "".join(f"Disallow: /{n}$\n" for n in range(12_000))
    assert allowed(agents + "User-agent: *\n" + rules, "/7", "/x") == ["/x"]


@pytest.mark.parametrize(
    ("user_agent", "token"),
    [
        ("opic/0.1 (+https://a.test/bot/)", "opic"),
        ("Mozilla/5.0 (compatible; FooBot/1.0; +https://a.test)", "FooBot"),
        ("Mozilla/5.0 (X11) Safari/537.36 my-crawler/2", "my-crawler"),
        ("", "*"),
    ],
)
def test_product_token(user_agent, token):
    assert product_token(user_agent) == token


@settings(derandomize=True, deadline=None)
@given(
    st.lists(
        st.sampled_from([b"\nUser-agent: *", b"\nDisallow: /", b"\nCrawl-delay:"]) | st.binary(max_size=6)
    )
)
def test_any_file_allows_itself(parts):
    rules = RobotsRules(b"".join(parts), "opic")
    assert rules.allows("http://a.test/robots.txt")
    assert rules.allows("http://a.test/%ff?*") in (True, False)
    assert rules.crawl_delay is None or rules.crawl_delay >= 0


PATHS = st.lists(
    st.sampled_from(["/", "a", "b", "*", "$", "%61", "%2F", "?", ";", ".", "index.html", "é"]), max_size=4
).map(lambda parts: "/" + "".join(parts))


@settings(derandomize=True, deadline=None, max_examples=200)
@given(st.lists(st.tuples(st.sampled_from(["Allow", "Disallow"]), PATHS), max_size=6), st.lists(PATHS))
def test_a_long_file_decides_as_a_short_one(rules, paths):
    text = "User-agent: *\n" + "".join(f"{kind}: {path}\n" for kind, path in rules)
    padding = "".join(f"Disallow: /z{n}\n" for n in range(201))
    assert allowed(text + padding, *paths) == allowed(text, *paths)


def test_specification_cases(test_data):
    cases = [json.loads(line) for line in (test_data / "robots/cases.jsonl").read_text().splitlines()]
    wrong = [
        case
        for case in cases
        if RobotsRules(base64.b64decode(case["robots_b64"]), case["agent"]).allows(case["url"])
        != case["allowed"]
    ]
    assert wrong == []


def test_real_files(test_data):
    with tarfile.open(test_data / "robots/real-sites.tar.xz") as archive:
        bodies = (archive.extractfile(member).read() for member in archive if member.isfile())
        verdicts = [RobotsRules(body, "opic").allows("http://a.test/") for body in bodies]
    assert 0.8 < sum(verdicts) / len(verdicts) < 1
