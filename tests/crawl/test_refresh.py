"""Keeping a crawl fresh, as a user does."""

import os
import shutil
import time
from collections import Counter
from itertools import pairwise
from pathlib import Path

from practice.log import UNASKED
from practice.manuals import POSTGRESQL
from practice.nginx import nginx
from tests.support import Reply, page, wait_until
from tests.support.needs import need_manual, need_program
from tests.support.server import fresh_address


def changes(opic, *flags):
    return {row["url"]: row["change"] for row in opic.run("changes", "--json", *flags).json_lines()}


def test_a_refresh_of_an_edited_manual(opic, tmp_path):
    need_program("nginx", "nginx-light")
    root = shutil.copytree(need_manual(POSTGRESQL), tmp_path / "manual")

    def edit(name, addition):
        (root / name).write_text((root / name).read_text().replace("</body>", addition + "</body>"))

    with nginx({fresh_address(): root}) as server:
        site = server.seeds[0]
        opic.crawl(site)
        stored = {hit.path for hit in server.log if hit.status == 200}
        between = time.time()
        edit("sql-select.html", "<p>New words.</p>")
        edit("sql-insert.html", "<p>Other words.</p>")
        edit("sql-update.html", '<p>See <a href="added.html">this</a>.</p>')
        edit("sql-delete.html", "<!-- built today -->")
        edit("sql-copy.html", "<!-- built today -->")
        (root / "sql-do.html").unlink()
        (root / "added.html").write_text(page())
        server.clear_log()
        result = opic.crawl(mode="refresh")
        log = [hit for hit in server.log if hit.path not in UNASKED]

    expected = {site + f"sql-{name}.html": "changed" for name in ("select", "insert", "update")}
    expected |= {site + "sql-do.html": "gone", site + "added.html": "new"}
    assert changes(opic) == changes(opic, "--since", between) == expected
    assert "1 new, 3 changed, 1 gone" in result.stderr
    assert Counter(hit.path for hit in log) == Counter([*stored, "/added.html", "/sql-do.html"])
    assert Counter(hit.status for hit in log) == {304: len(stored) - 6, 200: 6, 404: 2}
    increment = opic.rows("--since", "last")
    other_bytes = {site + f"sql-{name}.html": "changed" for name in ("delete", "copy")}
    assert {url: row["change"] for url, row in increment.items()} == expected | other_bytes
    assert increment[site + "sql-do.html"]["state"] == "gone"
    assert opic.run("cat", site + "sql-copy.html").data == (root / "sql-copy.html").read_bytes()
    assert Counter(changes(opic, "--since", "1d").values()) == {"new": len(stored), "gone": 1}
    assert 0.9 < opic.run("status", "--json").json()["freshness"] <= 1
    assert opic.run("changes", "--since", "soon", check=False).status == 2
    opic.verify()


def test_an_increment_keeps_an_index_equal_to_the_export(serve, opic):
    same, hide = page(text="same"), '<meta name="robots" content="noindex">'
    paths = ["/original", "/copy", "/merges", "/hides", "/shows", "/deleted", "/private", "/down"]
    site = serve({"/": page(*paths), **{path: page() for path in paths}, "/original": same, "/copy": same})
    site.routes["/shows"] = page(text="shy", head=hide)
    opic.crawl(site.url)
    index = {url: row["digest"] for url, row in opic.rows().items()}
    site.routes |= {
        "/original": page(),
        "/merges": site.routes["/private"],
        "/hides": page(head=hide),
        "/shows": page(text="shy"),
        "/down": Reply(status=503),
        "/robots.txt": "User-agent: *\nDisallow: /private",
    }
    assert opic.crawl(mode="refresh", settings={"OPIC_RETRY_DELAY": 0.1}, check=False).status == 3
    opic.run("delete", site.url + "/deleted")
    for url, row in opic.rows("--since", "last").items():
        if row["change"] == "gone":
            del index[url]
        else:
            index[url] = row["digest"]
    assert index == {url: row["digest"] for url, row in opic.rows().items()}
    assert set(index) == {
        site.url + path for path in ("/", "/original", "/copy", "/shows", "/private", "/down")
    }
    assert site.paths.count("/private") == 1
    site.stop()
    assert opic.crawl(mode="refresh", settings={"OPIC_RETRY_DELAY": 0.1}, check=False).status == 1
    assert set(opic.rows()) == set(index)
    opic.verify()


def test_a_killed_refresh_resumes_and_a_budget_is_exact(serve, opic):
    paths = [f"/{n}" for n in range(40)]
    site = serve({"/": page(*paths), **{path: page() for path in paths}})
    opic.crawl(site.url)
    site.routes |= {path: site.routes[path].replace("</p>", " It is edited.</p>") for path in paths}
    site.log.clear()
    crawl = opic.start(settings={"DOWNLOAD_DELAY": 0.1}, mode="refresh")
    wait_until(lambda: len(site.paths) >= 25)
    crawl.kill()
    opic.crawl(mode="refresh")
    assert set(site.paths) == {"/", *paths} and len(site.paths) <= 41 + 12
    assert changes(opic) == {site.url + path: "changed" for path in paths}
    site.log.clear()
    opic.crawl(mode="refresh", max_pages=5)
    assert len(site.paths) == 5
    opic.verify()


def cpu_seconds(pid):
    fields = Path(f"/proc/{pid}/stat").read_text().split()
    return (int(fields[13]) + int(fields[14])) / os.sysconf("SC_CLK_TCK")


def test_a_continuous_crawl_notices_changes_and_idles(serve, opic):
    site = serve({"/": page(text="one")})
    crawl = opic.start(
        site.url, {"OPIC_SHORTEST_INTERVAL": 3, "OPIC_LONGEST_INTERVAL": "6s"}, mode="continuous"
    )
    wait_until(lambda: site.pages and site.pages[0].end)
    before = cpu_seconds(crawl.pid)
    site.routes |= {"/": page("/new", text="two"), "/new": page()}
    wait_until(lambda: site.paths.count("/") == 3)
    assert cpu_seconds(crawl.pid) - before < 1.5  # of at least six seconds: it slept
    crawl.interrupt()
    crawl.wait(20)
    assert all(b - a >= 3 for a, b in pairwise(hit.start for hit in site.log if hit.path == "/"))
    assert opic.rows()[site.url + "/"]["changes"] == 1 and "/new" in site.paths
    opic.verify()
