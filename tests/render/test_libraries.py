import mimetypes
import re

import pytest

from practice import scripted_sites
from tests.support.needs import need_program
from tests.support.replies import Reply

pytestmark = pytest.mark.usefixtures("chromium")


def crawled(serve, opic, build, *arguments, falls_back=False):
    """Crawl the site, and check that each page has been exported with its text."""
    need_program("npm", "npm")
    files, pages = build(*arguments)
    routes = {
        path: Reply(text, headers={"Content-Type": mimetypes.guess_type(path)[0] or "text/html"})
        for path, text in files.items()
    }
    site = serve(
        routes | {"/robots.txt": Reply(status=404)}, **({"default": routes["/"]} if falls_back else {})
    )
    said = opic.crawl(site.url, {"CONCURRENT_REQUESTS_PER_DOMAIN": 4}, render="auto").stderr
    rows = {url.removeprefix(site.url): row for url, row in opic.rows("--text").items()}
    assert [path for path, text in pages.items() if text not in rows.get(path, {}).get("text", "")] == []
    assert "Finished" in said
    opic.verify()
    return rows, pages


@pytest.mark.parametrize("mode", ["hash", "history"])
def test_docsify(serve, opic, mode):
    rows, pages = crawled(serve, opic, scripted_sites.docsify, 2, mode, 0, falls_back=mode == "history")
    assert rows.keys() == pages.keys()  # a link to a heading is no page
    assert mode == "history" or "# [" not in opic.run("export", "--fields", "markdown").stdout


def test_htmx(serve, opic):
    rows, _ = crawled(serve, opic, scripted_sites.htmx, 30)
    assert {path for path, row in rows.items() if row["rendered"]} == {"/pressed", "/scrolled"}
    assert re.findall(r"Entry (\d+)", rows["/pressed"]["text"]) == list(map(str, range(30)))


def test_infinite_scroll(serve, opic):
    rows, pages = crawled(serve, opic, scripted_sites.infinite_scroll, 40)
    assert rows.keys() == pages.keys()


def test_a_virtual_list_is_kept_whole_and_in_order(serve, opic):
    rows, _ = crawled(serve, opic, scripted_sites.clusterize, 1000, 100)
    assert re.findall(r"Row (\d+)", rows["/"]["text"]) == list(map(str, range(1000)))
