import io
import json

import pytest
from warcio import ArchiveIterator

from tests.support.needs import swarm_flags
from tests.support.replies import Reply, page, redirect

pytestmark = pytest.mark.usefixtures("chromium")

TEXTS = {"": "The home page.", "/a": "All about anchors.", "!b": "All about buoys.", "/ü": "All about Ü."}
LINKS = ["#/a", "#/a#part", "#!b", "#/ü", "#/a?tab=1", "#/missing", "#/", "#top"]


def app(texts):
    """It marks the active link, so that two routes with one text differ in their bytes."""
    code = f"""const texts = {json.dumps(texts)}, at = decodeURI(location.hash.slice(1));
    root.innerHTML = `<main data-at="${{at}}">${{texts[at.split('?')[0]] ?? texts['']}}</main>`"""
    links = "".join(f'<a href="{link}">link</a>' for link in LINKS)
    return f"<!doctype html><meta charset=utf-8><nav>{links}</nav><div id=root></div><script>{code}</script>"


def paths(site, rows):
    return {url.removeprefix(site.url) for url in rows}


def test_routes_are_pages_with_rows_files_and_versions(serve, opic, tmp_path):
    routes = {"/app": redirect("/app/"), "/app/": app(TEXTS), "/other": page()}
    site = serve(routes)
    opic.crawl(site.url + "/app#/a?tab=1", render="auto", scope="prefix")
    rows = opic.rows("--text")
    assert paths(site, rows) == {"/app/", "/app/#/a", "/app/#!b", "/app/#/%C3%BC"}
    assert "buoys" in rows[site.url + "/app/#!b"]["text"]
    every = opic.rows("--all")
    assert every[site.url + "/app/#/a?tab=1"]["duplicate_of"] == site.url + "/app/#/a"
    assert every[site.url + "/app/#/missing"]["duplicate_of"] == site.url + "/app/"
    assert set(site.paths) == {"/app", "/app/"}

    opic.run("export", "--format", "markdown", "-o", tmp_path / "md")
    assert len(list((tmp_path / "md").glob("*/app/*.md"))) == 4
    archive = opic.run("export", "-o", tmp_path / "a.warc") and (tmp_path / "a.warc").read_bytes()
    targets = [one.rec_headers["WARC-Target-URI"] or "" for one in ArchiveIterator(io.BytesIO(archive))]
    assert f"urn:route:{site.url}/app/#/a" in targets
    assert not [target for target in targets if target.startswith("http") and "#" in target]

    routes["/app/"] = app(TEXTS | {"/missing": "Now it has a page.", "!b": "All about boats."})
    opic.crawl(mode="refresh")
    assert site.url + "/app/#/missing" in opic.rows()
    assert "boats" in opic.run("diff", site.url + "/app/#!b").stdout
    opic.verify()


def test_without_a_browser_routes_are_named_and_a_refresh_takes_them_up(serve, opic):
    def answer(request):
        is_same = request.headers["If-None-Match"] == '"1"'
        return Reply(b"" if is_same else app(TEXTS), 304 if is_same else 200, {"ETag": '"1"'})

    site = serve({"/": answer})
    said = opic.crawl(site.url + "/#/a").stderr
    assert "Incomplete" in said
    assert "5 routes" in said
    assert "-a render=auto" in said
    assert paths(site, opic.rows()) == {"/"}
    assert "--render auto" in opic.run("explain", site.url + "/#/a").stdout
    opic.verify()

    assert "Finished" in opic.crawl(mode="refresh", render="auto").stderr
    rows = opic.rows("--text")
    assert paths(site, rows) == {"/", "/#/a", "/#!b", "/#/%C3%BC"}
    assert "home page" in rows[site.url + "/"]["text"]

    opic.crawl(mode="refresh", render="never")
    assert "anchors" in opic.run("cat", site.url + "/#/a").stdout.partition("<script>")[0]
    opic.verify()


def test_routes_and_their_duplicates_outlast_a_merge(serve, opic, tmp_path):
    site = serve({"/": app(TEXTS)})
    opic.run("crawl", site.url, "--render", "auto", "-s", "DOWNLOAD_DELAY=0", *swarm_flags())
    opic.run("merge", opic.store, store=tmp_path / "merged")
    assert paths(site, opic.rows(store=tmp_path / "merged")) == {"/", "/#/a", "/#!b", "/#/%C3%BC"}
