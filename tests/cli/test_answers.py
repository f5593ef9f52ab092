"""What the commands tell a new user: hints, broken links, failed seeds and revisits, and completion."""

import codecs
import csv
import io
import os
import signal
import subprocess

import duckdb
import pytest

from crawler.cli.crawl import _is_spider_file
from crawler.cli.dispatch import COMMANDS
from crawler.config.hints import for_scrapy
from crawler.errors import UsageError
from crawler.export.csv_table import cell
from crawler.service import controls
from crawler.service.backend import Target
from crawler.web.seeds import seeds_from_stream
from tests.frontier.rig import prose
from tests.support.product import SCRIPTS, environment, wait_until
from tests.support.replies import Reply


def links(*paths):
    return "".join(f'<a href="{path}">link</a>' for path in paths)


def moved(path):
    return Reply(status=301, headers={"Location": path})


def test_broken_links_images_and_chains_are_one_export(serve, opic, tmp_path):
    (dead := serve({})).stop()
    site = serve(
        {
            "/": links("/a", "/once", "/twice", "/lost", "/missing", dead.url) + '<img src="/lost.png">',
            "/a": links("/missing")
            + '<img src="/lost.png"><img src="/ok.png"><link rel=stylesheet href=/s.css>',
            "/s.css": Reply("@font-face { src: url(/font.woff2) }", headers={"Content-Type": "text/css"}),
            "/ok.png": Reply(b"\x89PNG\r\n\x1a\n", headers={"Content-Type": "image/png"}),
            "/once": moved("/a"),
            "/twice": moved("/once"),
            "/lost": moved("/nowhere"),
            "/sitemap.xml": lambda _: Reply(
                f"<urlset><url><loc>{site.url}/listed</loc></url></urlset>",
                headers={"Content-Type": "application/xml"},
            ),
        }
    )
    seeds = [site.url, f"{site.url}/seed", f"{dead.url}/other"]
    said = opic.crawl(seeds, {"OPIC_RETRY_DELAY": 0.01}, assets=True).stderr
    assert f"The seed {site.url}/seed failed (http_404)." in said

    done = opic.run("export", "--broken")
    names = "problem", "url", "found_in", "final_url"
    found = {
        (*(row[name].removeprefix(site.url) for name in names), row["redirects"], row["reason"])
        for row in done.json_lines()
    }
    assert found == {
        ("broken_link", "/missing", "/", "/missing", 0, "http_404"),
        ("broken_link", "/missing", "/a", "/missing", 0, "http_404"),
        ("broken_link", "/lost", "/", "/nowhere", 1, "http_404"),
        ("broken_link", f"{dead.url}/", "/", f"{dead.url}/", 0, "connection_failed"),
        ("broken_link", f"{dead.url}/other", "seeds", f"{dead.url}/other", 0, "connection_failed"),
        ("broken_link", "/seed", "seeds", "/seed", 0, "http_404"),
        ("broken_link", "/listed", "sitemap", "/listed", 0, "http_404"),
        ("broken_image", "/lost.png", "/", "/lost.png", 0, "http_404"),
        ("broken_image", "/lost.png", "/a", "/lost.png", 0, "http_404"),
        ("broken_asset", "/font.woff2", "/s.css", "/font.woff2", 0, "http_404"),
        ("redirect_chain", "/twice", "/", "/a", 2, None),
    }
    assert "--assets" not in done.stderr
    opic.run("export", "--broken", "-o", file := tmp_path / "broken.parquet")
    assert duckdb.sql(f"SELECT sum(redirects) FROM '{file}'").fetchall() == [(3,)]
    assert opic.run("export", "--broken", "--text", check=False).status == 2

    assert f"{site.url}/lost.png" in opic.rows("--status", "404")
    assert f"{site.url}/ok.png" not in opic.rows("--status", "200")
    shown = opic.run("links", f"{site.url}/lost.png", "--json").json()
    assert [row["url"] for row in shown["incoming"]] == [f"{site.url}/", f"{site.url}/a"]
    assert "failed (http_404)  " + f"{site.url}/lost.png" in opic.run("links", f"{site.url}/a").stdout


def test_a_failed_revisit_is_explained_and_copies_are_read_as_markdown(serve, opic):
    def page(word):
        return f"<h1>Birds</h1><p>The <b>{word}</b> stands by the water. {prose('a')}</p>"

    others = {f"/{n}": prose(n) for n in range(8)}
    site = serve({"/": links("/a", *others), "/a": page("heron"), **others})
    url = f"{site.url}/a"
    opic.crawl(site.url)
    site.routes["/a"] = Reply(status=500)
    opic.crawl(settings={"RETRY_TIMES": 0}, mode="refresh")
    found = opic.run("explain", url, "--json").json()
    assert found["failed_revisit"]["reason"] == "http_500"
    assert f"Its revisit at {found['failed_revisit']['time']} failed (http_500)" in found["verdict"]

    site.routes["/a"] = page("egret")
    opic.crawl(mode="refresh")
    assert "failed" not in opic.run("explain", url).stdout
    assert opic.run("cat", url, "--markdown").stdout.startswith("# Birds\n\nThe **egret** stands")
    assert opic.run("cat", url, "--markdown", "--at", "last").stdout.startswith("# Birds\n\nThe **heron**")

    site.stop()
    opic.crawl(settings={"OPIC_RETRY_DELAY": 0.01, "OPIC_MAX_WAIT": 0}, mode="refresh", check=False)
    assert "failed (connection_failed), so that copy is kept" in opic.run("explain", url).stdout


def test_an_added_seed_is_tried_again_or_taken_back(serve, opic):
    site = serve({"/": links("/a"), "/a": moved("/b")})
    opic.crawl(site.url)
    site.routes["/b"] = "<p>Here now.</p>"
    assert "(fetched already" in opic.run("add", f"{site.url}/a", f"{site.url}/mistake", site.url).stdout
    assert "Removed 1 seed" in opic.run("add", "--remove", f"{site.url}/mistake").stdout
    assert opic.run("add", "--remove", f"{site.url}/mistake", check=False).status == 1
    before = len(site.paths)
    opic.crawl()
    assert site.paths[before:] == ["/b"] and f"{site.url}/b" in opic.rows()


MISTYPED = [
    "http://localhost;8320/docs/",
    "127.0.0.1,8320/docs",
    "http://exa mple.test/",
    "https://www.exa mple.test",
]


@pytest.mark.parametrize("text", [*MISTYPED, "http://docs.exa mple.test/a", "https://a.test/my page"])
def test_a_mistyped_url_is_not_added(text, tmp_path):
    with pytest.raises(UsageError, match="nothing was added"):
        controls.add(Target(tmp_path), [text])


@pytest.mark.parametrize("text", MISTYPED)
@pytest.mark.parametrize("others", ["", "https://b.test/\n"])
def test_nor_is_it_read_from_a_file(text, others):
    complaints = []
    stream = io.BytesIO(f"{text}\nhttps://a.test/ c.test\n{others}".encode())
    seeds = [seed.url for seed in seeds_from_stream(stream, "seeds", complaints.append)]
    assert seeds == ["https://a.test/", "https://c.test/", *others.split()]
    assert len(complaints) == 1 and ("no space" in complaints[0] or "follows a colon" in complaints[0])


def test_hints_name_the_flags_of_the_command_that_was_run(serve, opic):
    site = serve({"/": "<p>Home</p>"})
    by_opic = opic.run("crawl", f"{site.url}/#/route", "--delay", "0").stderr
    assert "1 page requested" in by_opic and "again with --render auto to" in by_opic
    assert "again with -a render=auto to" in opic.crawl(site.url).stderr
    assert "with a wider --scope\n" in opic.run("explain", "http://127.8.0.1/").stdout
    assert "one page a second" in " ".join(opic.run("crawl", "--help").stdout.split())
    assert for_scrapy(
        "use --assets, a larger --max-depth or `opic retry --store a`\n  opic top --store a"
    ) == ("use -a assets=true, a larger -a max_depth= or `opic retry --store a`\n  opic top --store a")
    for words, hint in (["-o", "pages.md"], "--markdown DIR"), (["--delay", "soon"], "--delay takes seconds"):
        refused = opic.run("crawl", site.url, *words, check=False)
        assert refused.status == 2 and hint in refused.stderr


def test_crawl_runs_a_spider_file_at_a_delay_and_status_shows_its_workers(serve, opic, tmp_path):
    site = serve({"/": links(*(f"/{n}" for n in range(400)))}, default=lambda request: prose(request.path))
    (tmp_path / "json.py").write_text(
        "from crawler.spiders import OpicSpider\n\n"
        "class Shop(OpicSpider):\n    name = 'shop'\n\n"
        "    def extract(self, response):\n        yield {'seen': response.url}\n"
    )
    words = [tmp_path / "json.py", site.url, "--delay", "0.2", "--workers", 2, "-o", tmp_path / "out.jsonl"]
    crawl = opic.spawn("opic", "crawl", *words, "--store", opic.store)

    def workers():
        return opic.run("status", "--json").json()["run"]["workers"]

    wait_until(lambda: len(site.paths) > 2)
    os.kill(victim := workers()[0]["pid"], signal.SIGKILL)
    wait_until(lambda: [row["state"] for row in workers()] == ["running", "running", "died"])
    assert f"pid {victim} died (signal 9)" in " ".join(opic.run("status").stdout.split())
    opic.run("stop")
    crawl.wait()
    assert sorted(row["state"] for row in workers()) == ["died", "ended", "ended"]
    assert f'{{"seen": "{site.url}/"}}' in (tmp_path / "out.jsonl").read_text()
    assert opic.run("sites", "--json").json()[0]["delay"] == 0.2


@pytest.mark.parametrize(
    ("word", "is_spider"),
    [("shop.py", True), ("../spiders/shop.py", True), ("a.test.py", False), ("a.test/run.py", False)],
)
def test_a_seed_that_ends_in_py_is_no_spider(word, is_spider):
    assert _is_spider_file(word) is is_spider


def test_a_csv_file_of_text_opens_in_excel(serve, opic, tmp_path):
    site = serve({"/a;-b;=c": "<title>Größe</title><p>Text</p>"})
    opic.crawl(f"{site.url}/a;-b;=c")
    opic.run("export", "--text", "-o", text := tmp_path / "text.csv")
    opic.run("export", "-o", plain := tmp_path / "plain.csv")
    assert text.read_bytes().startswith(codecs.BOM_UTF8) and plain.read_bytes().startswith(b"url,")
    assert opic.run("export", "--text", "--format", "csv").data.startswith(b"url,")
    [row] = csv.DictReader(io.StringIO(text.read_text("utf-8-sig")))
    assert (row["title"], row["url"]) == ("Größe", f"{site.url}/a;%2Db;%3Dc")
    assert cell("http://a.test/; =1") == "http://a.test/;' =1"


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("opic ex", ["export", "explain"]),
        ("opic crawl --max-p", ["--max-pages"]),
        ("opic export --by v", ["value"]),
    ],
)
def test_bash_completes_commands_flags_and_values(line, expected):
    script = f"""
        eval "$(opic completion bash)"
        COMP_LINE='{line}' COMP_POINT={len(line)} COMP_TYPE=9
        $(complete -p opic | sed -E 's/.*-F ([^ ]+).*/\\1/') opic
        echo "${{COMPREPLY[@]}}"
    """
    env = environment({"PATH": f"{SCRIPTS}{os.pathsep}{os.environ['PATH']}"})
    assert (
        subprocess.run(["bash", "-c", script], env=env, capture_output=True).stdout.decode().split()
        == expected
    )


def test_the_help_groups_every_command_by_task(opic):
    lines = opic.run("--help", store=None).stdout.splitlines()
    assert lines[lines.index("Fetch:") + 1].split()[0] == "crawl"
    assert {line.split()[0] for line in lines if line.startswith("  ")} >= {*COMMANDS}
