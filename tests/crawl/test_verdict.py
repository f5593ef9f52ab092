"""Walls never replace a copy, and a run's first word, exit status and status agree on how it went."""

import pytest

from tests.support import Reply, page
from tests.support.needs import swarm_workers

FORM = '<form method="post"><input name="u"><input type="password" name="p"></form>'
FAST = ["-sDOWNLOAD_DELAY=0", "-sOPIC_RETRY_DELAY=0.05", "-sOPIC_MAX_WAIT=3"]
WALLS = {
    "form": (lambda path: page(text=f"You may not read {path}. {FORM}", title="Denied"), "wall_sign_in"),
    "redirect": (lambda path: Reply(status=302, headers={"Location": f"/login?to={path}"}), "wall_sign_in"),
    "challenge": (lambda _: Reply(status=202, headers={"x-amzn-waf-action": "challenge"}), "wall_challenge"),
    "unnamed": (lambda path: page(text=f"Ei pääsyä: {path}", title="Huolto"), "wall_same_page"),
    "unnamed redirect": (lambda _: Reply(status=302, headers={"Location": "/portti"}), "wall_same_page"),
    "401": (lambda _: Reply(status=401), "http_401"),
}


def site_of(serve, size=8):
    paths = [f"/p{n}" for n in range(size)]
    return serve({"/": page(*paths), **{path: page() for path in paths}}), ["/", *paths]


def verdict(opic):
    return opic.run("status", "--json").json()["verdict"]


@pytest.mark.parametrize(
    ("kind", "workers"),
    [*((kind, 0) for kind in WALLS), ("form", 2), ("unnamed", 1)],
)
def test_a_wall_replaces_no_copy_and_fails_the_refresh(serve, opic, kind, workers):
    workers = swarm_workers(workers) if workers else []
    (site, paths), (wall, reason) = site_of(serve), WALLS[kind]
    opic.run("crawl", site.url, *FAST)
    before = {url: row["digest"] for url, row in opic.rows().items()}
    site.routes.update({path: wall(path) for path in paths})
    result = opic.run("crawl", "-amode=refresh", *FAST, *workers, check=False)
    assert {url: row["digest"] for url, row in opic.rows().items()} == before
    assert result.status == 1 and "Failed:" in result.stderr and reason in result.stderr
    status = opic.run("status", "--json").json()
    assert (status["verdict"]["word"], status["verdict"]["exit_status"]) == ("Failed", 1)
    assert status["freshness"] < 0.9


def test_one_page_that_shrinks_or_moves_is_a_change_and_walls_can_be_let_in(serve, opic):
    site, _ = site_of(serve)
    opic.run("crawl", site.url, *FAST)
    site.routes["/p1"] = page(text="Sold out", title="Shop")
    site.routes["/p2"] = Reply(status=301, headers={"Location": "/p3"})
    site.routes["/p4"] = page(text="", title="Under maintenance")
    result = opic.run("crawl", "-amode=refresh", *FAST)
    assert "Incomplete:" in result.stderr and "1 revisit failed" in result.stderr
    changes = {row["url"]: row["change"] for row in opic.run("changes", "--json").json_lines()}
    assert changes == {site.url + "/p1": "changed", site.url + "/p2": "gone"}
    assert "Finished:" in opic.run("crawl", "-amode=refresh", "-sOPIC_DETECT_WALLS=0", *FAST).stderr
    assert b"Under maintenance" in opic.run("cat", site.url + "/p4").data


def test_copies_of_a_sign_in_form_are_not_content(serve, opic):
    site, _ = site_of(serve)
    site.routes.update({f"/p{n}": WALLS["form"][0](f"/p{n}") for n in (2, 3, 4)})
    opic.run("crawl", site.url, *FAST)
    assert [row["reason"] for row in opic.rows("--status", "failed").values()] == ["sign_in"] * 2


def test_a_share_of_failures_beyond_the_limit_exits_3(serve, opic):
    site = serve({"/": page("/a", "/b", "/missing"), "/a": page(), "/b": page()})
    result = opic.run("crawl", site.url, *FAST, "-sOPIC_FAIL_ABOVE=20%", check=False)
    assert result.status == 3 and "25.0% of the pages failed (http_404 1)" in result.stderr
    assert verdict(opic)["exit_status"] == 3 and verdict(opic)["failed_share"] == 0.25
    assert "Finished:" in opic.run("crawl", *FAST, "-sOPIC_FAIL_ABOVE=0").stderr and verdict(opic)["complete"]


def test_a_crawl_whose_every_seed_fails_exits_1(serve, opic):
    result = opic.run("crawl", serve({}).url, *FAST, check=False)
    assert result.status == 1 and "Every seed failed (http_404 1)" in result.stderr


def test_a_run_that_leaves_work_says_what_and_why(serve, opic):
    site = serve({"/": page("/a", "/b"), "/a": Reply(status=429, headers={"Retry-After": "3000"})})
    result = opic.run("crawl", site.url, *FAST)
    assert result.stderr.startswith("Incomplete:") and "2 pages still queued" in result.stderr
    assert f"{site.url} is left alone for now (http_429)" in result.stderr and "same command" in result.stderr
    assert not verdict(opic)["complete"] and "Incomplete" in opic.run("status").stdout
