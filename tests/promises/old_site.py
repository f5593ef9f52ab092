"""The site that the released stores were crawled from, and how the tests reach those stores."""

import contextlib
import json
import tarfile
from pathlib import Path

import pytest
from warcio import ArchiveIterator

from practice.loopback import has_many_addresses
from tests.support import Reply, redirect, wait_until
from tests.support.site import Site

RELEASED = Path(__file__).with_name("released")
RELEASES = ["41269b8", "4fbec1f"]  # oldest first
SHOP_SPIDER = Path(__file__).with_name("shop_spider.py")
# A store holds its URLs, so each is served at an address of its own for ever: 127.11.RELEASE.STORE, by
# the places in these lists. Other tests leave 127.11.0.0/16 alone, and the port is below those that the
# system hands out.
STORES = [
    "refreshed",
    "killed",
    "unmerged",
    "addon",
    "swarm",
    "archived",
    "killed_refresh",
    "killed_swarm",
    "streamed",
]
# The words of the `opic merge` that a store needs before it can be read.
MERGES = {"unmerged": [], "swarm": ["worker"], "killed_swarm": ["first", "second"]}
PORT = 18080
CHAPTERS = [f"/{number}" for number in range(1, 9)]
ADDON = ("-s", 'ADDONS={"crawler.addon.OpicAddon": 100}', "-s", "OPIC_STORE=store", "-s", "LOG_LEVEL=WARNING")
NO_DELAY = ("-s", "DOWNLOAD_DELAY=0")
ASSETS = {
    "/style.css": ("text/css", "h1 { background: url(/wave.svg) }"),
    "/wave.svg": ("image/svg+xml", '<svg xmlns="http://www.w3.org/2000/svg"><path d="M0 0h9"/></svg>'),
}
QUERIES = ["lantern", '"revision explains"', "postscript", "compass"]
# Prints the paths of the pages that a loop is given, and leaves the loop after so many.
LOOP = """
import sys
from crawler.api import crawl

site, wanted = sys.argv[1:]
for count, page in enumerate(crawl([site], store="store", settings={"DOWNLOAD_DELAY": 0}), 1):
    print(page.url.removeprefix(site))
    if count == int(wanted):
        break
"""


def document(title, *links):
    text = " ".join(f"The {title} explains how tide number {n} follows the moon." for n in range(5))
    anchors = "".join(f'<a href="{link}">{link}</a>' for link in links)
    return f'<html lang="en"><title>{title}</title><h1>{title}</h1><p>{text}</p>{anchors}</html>'


def bodies(edited=False):
    names = ["harbour", "anchor", "compass", "lantern", "rudder", "beacon", "estuary", "island"]
    found = {"/": document("contents", *CHAPTERS, "/copy", "/moved", "/missing", "/private")}
    found |= {path: document(name, "/", "/1") for path, name in zip(CHAPTERS, names, strict=True)}
    found["/copy"] = found["/1"]
    if edited:
        found |= {"/2": document("revision", "/", "/new"), "/new": document("appendix", "/")}
        del found["/3"]
    return found


def styled_bodies(edition):
    """Edition 0, 1 or 2 of the site that is archived with its assets. Each changes /2."""
    found = bodies(edited=edition > 0)
    if edition == 2:
        found["/2"] = document("postscript", "/", "/new")
    return {
        path: body.replace("</title>", '</title><link rel="stylesheet" href="/style.css">')
        for path, body in found.items()
    }


def routes(pages):
    def conditional(body):
        tag = f'"{body.partition("<title>")[2].partition("<")[0]}"'
        fresh = Reply(body, headers={"ETag": tag, "Set-Cookie": "visitor=known"})
        return lambda request: Reply(status=304) if request.headers["If-None-Match"] == tag else fresh

    robots = Reply("User-agent: *\nDisallow: /private\n", headers={"Content-Type": "text/plain"})
    answers = {path: conditional(body) for path, body in pages.items()}
    answers |= {path: Reply(body, headers={"Content-Type": media}) for path, (media, body) in ASSETS.items()}
    return answers | {"/robots.txt": robots, "/moved": redirect("/1", 301)}


def releases_with(file):
    return [release for release in RELEASES if (RELEASED / release / file).exists()]


def _address(name, release):
    return f"127.11.{RELEASES.index(release)}.{STORES.index(name) + 1}"


def url_of(name, release=RELEASES[0]):
    return f"http://{_address(name, release)}:{PORT}"


@contextlib.contextmanager
def serving(name, release=RELEASES[0], edited=False):
    """Serve a store's site. If another run of the tests holds its address, wait for that to finish."""
    if not has_many_addresses():
        pytest.skip("this system answers on 127.0.0.1 only")
    site = Site(routes(bodies(edited)), address=_address(name, release), port=PORT)

    def started():
        with contextlib.suppress(OSError):
            return site.start()

    wait_until(started, timeout=180, interval=0.2)
    try:
        yield site
    finally:
        site.stop()


def unpack(name, directory, release=RELEASES[0]):
    """Unpack an archive, and return what the release itself read from its store."""
    with tarfile.open(RELEASED / release / f"{name}.tar.xz") as archive:
        for member in archive:
            (path := directory / member.name).parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(archive.extractfile(member).read())
    return json.loads((directory / "expected.json").read_text())


def merge_workers(opic, name):
    if name in MERGES:
        opic.run("merge", *MERGES[name], cwd=opic.store.parent)


def read_warc(opic, *flags):
    """The responses and revisits of a WARC export."""
    opic.run("export", "-o", path := opic.store.with_name("pages.warc"), *flags)
    with path.open("rb") as file:
        return [
            {
                "type": record.rec_type,
                "url": record.rec_headers["WARC-Target-URI"],
                "date": record.rec_headers["WARC-Date"],
                "status": record.http_headers.get_statuscode(),
                "headers": record.http_headers.to_str(),
                "body": record.content_stream().read().decode(),
            }
            for record in ArchiveIterator(file)
            if record.rec_type in ("response", "revisit")
        ]


def read_store(opic, with_versions=True):
    """What a store holds, as lists of flat rows."""
    rows = opic.run("export", "--all").json_lines()
    found = {
        "rows": rows,
        "links": opic.run("export", "--links").json_lines(),
        "changes": opic.run("changes", "--json", "--since", 0).json_lines(),
    }
    if with_versions:
        changed = [row["url"] for row in rows if row["changes"] or row["state"] == "gone"]
        found["histories"] = [copy for url in changed for copy in opic.run("history", url, "--json").json()]
        found["copies"] = read_warc(opic, "--versions")
    status = opic.run("status", "--json").json()
    counts = ["urls", "sites", "queued", "fetched", "redirected", "failed", "gone", "excluded", "duplicates"]
    return found | {"counts": [{name: status[name] for name in counts}, status.get("assets", {})]}


def search(opic):
    """The URLs that each of the queries finds."""
    return {
        query: sorted(hit["url"] for hit in opic.run("search", query, "--json").json()) for query in QUERIES
    }
