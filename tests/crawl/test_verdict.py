"""Walls never replace a copy, and a run's first word, exit status and status agree on how it went."""

import pytest

from crawler.service.verdict import WALLS as MEANINGS
from tests.support import Reply, page, wait_until
from tests.support.needs import swarm_flags

FORM = '<form method="post"><input name="u"><input type="password" name="p"></form>'
FAST = ["-sDOWNLOAD_DELAY=0", "-sOPIC_RETRY_DELAY=0.05", "-sOPIC_MAX_WAIT=3"]
WALLS = {
    "form": (lambda path: page(text=f"You may not read {path}. {FORM}", title="Denied"), "wall_sign_in"),
    "redirect": (lambda path: Reply(status=302, headers={"Location": f"/login?to={path}"}), "wall_sign_in"),
    "challenge": (lambda _: Reply(status=202, headers={"x-amzn-waf-action": "challenge"}), "wall_challenge"),
    "unnamed": (lambda path: page(text=f"Ei pääsyä: {path}", title="Huolto"), "wall_same_page"),
    "unnamed redirect": (lambda _: Reply(status=302, headers={"Location": "/portti"}), "wall_redirect"),
    "404": (lambda _: None, "wall_gone"),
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
    workers = swarm_flags(workers) if workers else []
    (site, paths), (wall, reason) = site_of(serve), WALLS[kind]
    opic.run("crawl", site.url, *FAST)
    before = {url: row["digest"] for url, row in opic.rows().items()}
    site.routes.update({path: wall(path) for path in paths})
    result = opic.run("crawl", "-amode=refresh", *FAST, *workers, check=False)
    assert {url: row["digest"] for url, row in opic.rows().items()} == before
    assert result.status == 1 and "Failed:" in result.stderr
    assert reason in result.stderr or MEANINGS[reason] in result.stderr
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
    assert (
        "Incomplete:" in result.stderr and "Not refreshed: 1 of 9 pages (wall_maintenance 1)" in result.stderr
    )
    changes = {row["url"]: row["change"] for row in opic.run("changes", "--json").json_lines()}
    assert changes == {site.url + "/p1": "changed", site.url + "/p2": "gone"}
    assert "Finished:" in opic.run("crawl", "-amode=refresh", "-sOPIC_DETECT_WALLS=0", *FAST).stderr
    assert b"Under maintenance" in opic.run("cat", site.url + "/p4").data


def test_a_held_site_takes_its_new_state_once_it_is_accepted(serve, opic):
    site, paths = site_of(serve)
    opic.run("crawl", site.url, *FAST)
    assert "is not held" in opic.run("accept", site.url, check=False).stderr
    assert "not in the store" in opic.run("accept", "127.0.0.1:1", check=False).stderr
    site.routes.update(dict.fromkeys(paths[1:]))
    held = opic.run("crawl", "-amode=refresh", *FAST, "--loglevel=CRITICAL", check=False)
    assert held.status == 3 and f"`opic accept {site.url} --store" in held.stderr and len(opic.rows()) == 9
    assert "says that all its pages are gone" in opic.run("accept", site.host).stdout
    assert not opic.run("crawl", "-amode=refresh", *FAST, "--loglevel=ERROR").stderr
    assert list(opic.rows()) == [site.url + "/"] and len(opic.run("changes", "--json").json_lines()) == 8
    opic.verify()


def test_a_continuous_crawl_names_a_wall_and_takes_up_its_acceptance(serve, opic):
    site, paths = site_of(serve, 3)
    opic.run("crawl", site.url, *FAST)
    site.routes.update(dict.fromkeys(paths))
    crawl = opic.start(None, {"OPIC_SHORTEST_INTERVAL": 1, "OPIC_LONGEST_INTERVAL": 1}, mode="continuous")
    wait_until(lambda: "says that all its pages are gone" in crawl.stderr)
    assert len(opic.rows()) == 4
    wait_until(lambda: not opic.run("accept", site.url, check=False).status)
    wait_until(lambda: not opic.rows())
    crawl.interrupt()
    assert "opic accept" not in crawl.wait().stderr.partition("Stopped")[2]


def test_a_site_that_is_well_again_has_nothing_to_accept(serve, opic):
    site, _ = site_of(serve, 3)
    opic.run("crawl", site.url, *FAST)
    good, site.routes = site.routes, {}
    assert opic.run("crawl", "-amode=refresh", *FAST, check=False).status == 1
    site.routes = good
    opic.run("crawl", "-amode=refresh", *FAST)
    assert "is not held" in opic.run("accept", site.url, check=False).stderr


@pytest.mark.parametrize("flags", [[], ["--workers=2"], ["--max-pages=4"]], ids=["one", "workers", "budget"])
def test_pages_that_are_rewritten_are_requested_once_and_give_their_items(serve, opic, tmp_path, flags):
    site, paths = site_of(serve, 20)
    opic.run("crawl", site.url, *FAST)
    site.routes.update({path: page(*paths * (path == "/")) for path in paths})
    site.log.clear()
    opic.run("crawl", "-amode=refresh", *FAST, *flags, "-o", feed := tmp_path / "items.jsonl")
    count = 4 if "--max-pages=4" in flags else 21
    assert len(opic.run("changes", "--json").json_lines()) == len(feed.read_text().splitlines()) == count
    assert len(site.paths) <= count + 1  # the last one needs a healthy page after it
    opic.verify()


def test_a_refresh_counts_every_page_that_was_due_and_says_so_at_any_log_level(serve, opic):
    site, paths = site_of(serve, 19)
    opic.run("crawl", site.url, *FAST)

    def refresh(*flags):
        result = opic.run("crawl", "-amode=refresh", *FAST, "--nolog", *flags, check=False)
        return result.status, result.stderr

    site.routes["/robots.txt"] = "User-agent: *\nDisallow: /"
    status, said = refresh()
    assert status == 1 and "Not refreshed: 20 of 20 pages (robots 20)" in said
    site.routes["/robots.txt"] = "User-agent: *\nDisallow: /p2"
    status, said = refresh()
    assert status == 0 and "Incomplete: Not refreshed: 1 of 20 pages (robots 1)" in said
    del site.routes["/robots.txt"]
    site.routes["/"] = site.routes["/"].replace(
        "</p>", "</p>" + "".join(f"<a href=/new{n}>x</a>" for n in range(9))
    )
    assert refresh("--deny=/p1") == (0, "")  # neither broken new links nor the crawl's own rules count
    site.routes.update(dict.fromkeys(paths[3:], Reply(status=403)))
    status, said = refresh("--deny=")
    assert status == 3 and "of 20 pages (untried" in said
    assert refresh("-sOPIC_FAIL_ABOVE=100%")[0] == 0


def test_last_moves_past_neither_a_failed_run_nor_one_that_requested_nothing(serve, opic):
    site, paths = site_of(serve)

    def changed():
        return [row["url"].removeprefix(site.url) for row in opic.run("changes", "--json").json_lines()]

    def edit(path):
        site.routes[path] = site.routes[path].replace("</p>", " It is edited.</p>")

    opic.run("crawl", site.url, *FAST)
    edit("/p0")
    opic.run("crawl", "-amode=refresh", *FAST)
    opic.run("crawl", *FAST)
    assert changed() == ["/p0"]
    edit("/p1")
    good, site.routes = site.routes, site.routes | dict.fromkeys(paths[5:], Reply(status=500))
    assert opic.run("crawl", "-amode=refresh", *FAST, check=False).status == 3
    site.routes = good
    edit("/p2")
    opic.run("crawl", "-amode=refresh", *FAST)
    assert changed() == ["/p1", "/p2"]
    opic.run("crawl", "-amode=refresh", *FAST)
    assert changed() == []


def test_the_last_few_pages_that_were_refused_are_tried_by_the_next_run(serve, opic):
    site, paths = site_of(serve)
    good, site.routes = site.routes, site.routes | dict.fromkeys(paths[-4:], Reply(status=403))
    opic.run("crawl", site.url, *FAST)
    site.routes = good
    opic.run("crawl", *FAST)
    assert len(opic.rows()) == 9


def test_requests_that_a_middleware_ignores_are_made_by_the_next_run(serve, opic, tmp_path):
    site, _ = site_of(serve, 20)
    cache = ["-sHTTPCACHE_ENABLED=1", f"-sHTTPCACHE_DIR={tmp_path / 'cache'}", "-sHTTPCACHE_IGNORE_MISSING=1"]
    opic.run("crawl", site.url, *FAST, *cache, check=False)
    assert [row["reason"] for row in opic.rows("--all").values()] == ["ignored"] and not site.paths
    assert "Finished:" in opic.run("crawl", *FAST).stderr and len(opic.rows()) == 21


def test_a_304_that_changes_a_directive_brings_the_page_again(serve, opic):
    robots, body = ["noindex"], page()

    def answer(request):
        status = 304 if request.headers["If-None-Match"] else 200
        return Reply(body, status, {"ETag": '"1"', "X-Robots-Tag": robots[0]})

    site = serve({"/": answer})
    opic.run("crawl", site.url, *FAST)
    for robots[0], requests, exported in (("noindex", 2, 0), ("all", 4, 1), ("all", 5, 1), ("none", 7, 0)):
        opic.run("crawl", "-amode=refresh", *FAST)
        assert (len(site.paths), len(opic.rows())) == (requests, exported)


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
