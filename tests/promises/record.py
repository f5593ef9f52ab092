"""Writes `released/`: the stores and the interface of release 41269b8. They are never edited by hand.

Run it from this checkout with the Python of an environment in which that release is installed:

    RELEASE/.venv/bin/python -m tests.promises.record
"""

import contextlib
import io
import json
import shutil
import signal
import tarfile
import tempfile
import time
from pathlib import Path

from practice import redis_server
from tests.promises import interface
from tests.promises.old_site import (
    ADDON,
    NO_DELAY,
    RELEASED,
    SHOP_SPIDER,
    bodies,
    read_store,
    routes,
    serving,
)
from tests.support import Reply, wait_until
from tests.support.product import Opic

# Dies after the commit point, before the record files are brought up to date. The names are the release's.
DIE_MID_COMMIT = """
import os, sys
from crawler.cli import main
from crawler.store.store import Store
finish = Store.finish
Store.finish = lambda store: os.kill(os.getpid(), 9) if store.totals.count("fetched") > 3 else finish(store)
main(sys.argv[1:])
"""


def run(opic, *words, store="store"):
    """Paths are relative, so that the stores hold none of this machine's."""
    return opic.run(*words, store=store, cwd=opic.store.parent)


def refreshed(opic, site):
    run(opic, "crawl", site.url, *NO_DELAY, "-a", "deny=/8$")
    time.sleep(2)  # visits are recorded to the second
    site.routes = routes(bodies(edited=True))
    run(opic, "crawl", *NO_DELAY, "-a", "mode=refresh")
    run(opic, "rank")
    run(opic, "analyse")
    run(opic, "set", "rate=500")


def killed(opic, site):
    words = ["crawl", site.url, "-s", "DOWNLOAD_DELAY=0.3", "--store", "store"]
    crawl = opic.spawn("python", "-c", DIE_MID_COMMIT, *words, cwd=opic.store.parent)
    assert crawl.wait(check=False).status == -signal.SIGKILL


def unmerged(opic, site):
    site.routes["/6"] = Reply(delay=100)
    words = ["crawl", site.url, "-s", "DOWNLOAD_DELAY=0.5", "--workers", 2, "-a", "worker=w"]
    crawl = opic.spawn("opic", *words, "--store", "store", cwd=opic.store.parent)
    wait_until(lambda: "/6" in site.paths, timeout=90)
    time.sleep(2)  # for the workers to commit
    crawl.send_signal(signal.SIGKILL)
    time.sleep(8)  # for them to end


def addon(opic, site):
    words = [SHOP_SPIDER, *ADDON, *NO_DELAY, "-s", "OPIC_MAX_PAGES=4", "-a", f"site={site.url}"]
    opic.spawn("scrapy", "runspider", *words, cwd=opic.store.parent).wait()


def swarm(opic, site):
    with redis_server.Server() as server:
        joining = ("--swarm", f"{server.url}?partitions=2")
        run(opic, "crawl", site.url, *NO_DELAY, *joining, "-aworker=old", "-amax_pages=5", store="worker")
        run(opic, "swarm", "checkpoint", "checkpoint", *joining, store=None)


@contextlib.contextmanager
def product():
    with tempfile.TemporaryDirectory() as directory, contextlib.closing(Opic(Path(directory))) as opic:
        yield opic


def record_store(make):
    with product() as opic, product() as reader, serving(make.__name__) as site:
        make(opic, site)
        home, copy = opic.store.parent, reader.store.parent
        files = {
            str(path.relative_to(home)): path.read_bytes()
            for path in sorted(home.rglob("*"))
            if path.is_file() and path.parent != home / "output"
        }
        # Reading may recover a store, so the release reads a copy.
        shutil.copytree(home, copy, dirs_exist_ok=True, ignore=shutil.ignore_patterns("output"))
        if make in (unmerged, swarm):
            run(reader, "merge", *["worker"] * (make is swarm))
        files["expected.json"] = json.dumps(read_store(reader)).encode()
    with tarfile.open(RELEASED / f"{make.__name__}.tar.xz", "w:xz") as archive:
        for name, data in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))


def record_interface(name):
    with product() as opic:
        facts = sorted(set(interface.PARTS[name](opic)))
    (RELEASED / f"{name}.txt").write_text("\n".join(facts) + "\n")


if __name__ == "__main__":
    for make in (refreshed, killed, unmerged, addon, swarm):
        record_store(make)
    for name in interface.PARTS:
        record_interface(name)
