"""`opic get` and `opic map`."""

import gzip
import signal
import tempfile
from pathlib import Path

import pytest

from tests.support import page
from tests.support.product import wait_until
from tests.support.replies import Reply, redirect

HTML = "<title>Tides</title><h1>Tides</h1><p>High water is at <b>noon</b> today, says the table.</p>"
PLAIN = {"Content-Type": "text/plain"}


@pytest.fixture
def run(opic):
    """Runs a command in an empty folder that also takes the temporary files, and must stay empty."""
    folder = Path(tempfile.mkdtemp())  # a short path, as Chromium puts a socket there

    def run(*words, wait=True, **options):
        process = opic.spawn("opic", *words, cwd=folder, env={"TMPDIR": folder})
        return process.wait(**options) if wait else process

    yield run
    folder.rmdir()


def test_get_prints_a_page_in_each_form(run, serve):
    table = Reply("tide,time\nhigh,noon\n", headers={"Content-Type": "text/csv"})
    site = serve({"/": redirect("/tides"), "/tides": HTML, "/t.csv": table})
    got = run("get", site.url)
    assert (got.stdout, got.stderr) == ("# Tides\n\nHigh water is at **noon** today, says the table.\n", "")
    assert site.paths == ["/", "/tides"]
    assert "at noon today" in run("get", site.url, "--text").stdout
    assert run("get", site.url, "--body").stdout == HTML
    assert run("get", site.url, "--json").json()["url"] == site.url + "/tides"
    assert "| high" in run("get", site.url + "/t.csv").stdout


@pytest.mark.parametrize(
    ("path", "cause"), [("/no", "robots.txt"), ("/gone", "HTTP 404"), ("/png", "no text")]
)
def test_a_failure_is_one_line(run, serve, path, cause):
    site = serve({"/robots.txt": Reply("User-agent: *\nDisallow: /no", headers=PLAIN)})
    site.routes["/png"] = Reply(b"\x89PNG\r\n\x1a\n", headers={"Content-Type": "image/png"})
    failed = run("get", site.url + path, check=False)
    assert (failed.status, failed.stdout, failed.stderr.count("\n")) == (1, "", 1)
    assert cause in failed.stderr
    assert "/no" not in site.paths


def test_get_uses_a_crawl_files_credentials_and_nothing_else_of_its_crawl(run, serve, tmp_path):
    site = serve({"/": lambda request: HTML if request.headers["Authorization"] else Reply(status=401)})
    (file := tmp_path / "crawl.toml").write_text(
        f'seeds = ["{site.url}/seed"]\nstore = "kept"\n[settings]\nLOG_FILE = "log"\n'
        'FEEDS = { "out.jsonl" = { format = "jsonlines" } }\n'
        f'[sites."{site.host}"]\nheaders = {{ Authorization = "Bearer 0123456789abcdef" }}\n'
    )
    assert "High water" in run("get", site.url, "--config", file).stdout
    assert site.paths == ["/"]
    assert {path.name for path in tmp_path.iterdir()} == {"crawl.toml"}


def test_get_renders(run, serve):
    site = serve({"/": "<body><script>document.body.innerHTML = '<p>Made ' + 'by a script.'</script>"})
    assert run("get", site.url, "--render", "always").stdout == "Made by a script.\n"


def test_an_interrupted_get_leaves_no_file(run, serve):
    site = serve({"/": Reply(HTML, delay=60)})
    process = run("get", site.url, wait=False)
    wait_until(lambda: site.paths)
    process.send_signal(signal.SIGTERM)
    assert process.wait(check=False).status != 0


def test_map_lists_sitemaps_and_links_and_says_where_they_came_from(run, serve):
    other = serve()
    site = serve({"/": page("/a", other.url + "/"), "/a": page("/b")})
    listed = f"<urlset><url><loc>{site.url}/listed</loc></url></urlset>"
    site.routes |= {
        "/robots.txt": Reply(f"Sitemap: {site.url}/index.xml", headers=PLAIN),
        "/index.xml": f"<sitemapindex><sitemap><loc>{site.url}/1.xml.gz</loc></sitemap></sitemapindex>",
        "/1.xml.gz": Reply(gzip.compress(listed.encode()), headers={"Content-Type": "application/gzip"}),
    }
    found = run("map", site.url, "--pages", 2, "-s", "DOWNLOAD_DELAY=0")
    assert found.stdout.split() == [site.url + path for path in ("/", "/a", "/listed", "/b")]
    assert found.stderr == "4 URLs: 1 from 1 sitemap, and 3 more from the links of 2 pages\n"
    assert other.log == []
