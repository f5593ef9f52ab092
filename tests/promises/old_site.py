"""The site that the released stores were crawled from, and how the tests reach those stores."""

import contextlib
import json
import tarfile
from pathlib import Path

import pytest

from practice.loopback import has_many_addresses
from tests.support import Reply, redirect, wait_until
from tests.support.site import Site

RELEASED = Path(__file__).with_name("released")
SHOP_SPIDER = Path(__file__).with_name("shop_spider.py")
# A store holds its URLs, so each is served at an address of its own for ever. Other tests leave
# 127.11.0.0/16 alone, and the port is below those that the system hands out.
ADDRESSES = {
    name: f"127.11.0.{number}"
    for number, name in enumerate(["refreshed", "killed", "unmerged", "addon", "swarm"], 1)
}
PORT = 18080
CHAPTERS = [f"/{number}" for number in range(1, 9)]
ADDON = ("-s", 'ADDONS={"crawler.addon.OpicAddon": 100}', "-s", "OPIC_STORE=store", "-s", "LOG_LEVEL=WARNING")
NO_DELAY = ("-s", "DOWNLOAD_DELAY=0")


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


def routes(pages):
    def conditional(body):
        tag = f'"{body.partition("<title>")[2].partition("<")[0]}"'
        fresh = Reply(body, headers={"ETag": tag, "Set-Cookie": "visitor=known"})
        return lambda request: Reply(status=304) if request.headers["If-None-Match"] == tag else fresh

    robots = Reply("User-agent: *\nDisallow: /private\n", headers={"Content-Type": "text/plain"})
    answers = {path: conditional(body) for path, body in pages.items()}
    return answers | {"/robots.txt": robots, "/moved": redirect("/1", 301)}


def url_of(name):
    return f"http://{ADDRESSES[name]}:{PORT}"


@contextlib.contextmanager
def serving(name, edited=False):
    """Serve a store's site. If another run of the tests holds its address, wait for that to finish."""
    if not has_many_addresses():
        pytest.skip("this system answers on 127.0.0.1 only")
    site = Site(routes(bodies(edited)), address=ADDRESSES[name], port=PORT)

    def started():
        with contextlib.suppress(OSError):
            return site.start()

    wait_until(started, timeout=180, interval=0.2)
    try:
        yield site
    finally:
        site.stop()


def unpack(name, directory):
    """Unpack an archive, and return what the release itself read from its store."""
    with tarfile.open(RELEASED / f"{name}.tar.xz") as archive:
        for member in archive:
            (path := directory / member.name).parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(archive.extractfile(member).read())
    return json.loads((directory / "expected.json").read_text())


def read_store(opic, **options):
    return {
        "rows": opic.run("export", "--all", **options).json_lines(),
        "links": opic.run("export", "--links", **options).json_lines(),
        "changes": opic.run("changes", "--json", "--since", 0, **options).json_lines(),
    }
