"""Writes `released/RELEASE/`: the stores and the interface of the last release in `old_site.RELEASES`.

Run it from this checkout with the Python of a clone at that release:

    CLONE/.venv/bin/python -m tests.promises.record

To add stores to a release that is recorded already, name it and them: `record 41269b8 killed_swarm`.

The files are never edited by hand. An earlier release's were written by this program as it was then.
"""

import contextlib
import io
import json
import re
import shutil
import signal
import subprocess
import sys
import tarfile
import tempfile
import time
from pathlib import Path

from practice import redis_server
from tests.promises import interface
from tests.promises.old_site import (
    ADDON,
    LOOP,
    NO_DELAY,
    RELEASED,
    RELEASES,
    SHOP_SPIDER,
    bodies,
    merge_workers,
    read_store,
    routes,
    search,
    serving,
    styled_bodies,
)
from tests.support import Reply, wait_until
from tests.support.product import Opic

RELEASE, *NAMED = sys.argv[1:] or RELEASES[-1:]
# Dies after the commit point, before the record files are brought up to date. The names are the release's.
DIE_MID_COMMIT = """
import os, sys
from crawler.cli import main
from crawler.store.store import Store
finish = Store.finish
Store.finish = lambda store: os.kill(os.getpid(), 9) if {condition} else finish(store)
main(sys.argv[1:])
"""


def run(opic, *words, store="store"):
    """Paths are relative, so that the stores hold none of this machine's."""
    return opic.run(*words, store=store, cwd=opic.store.parent)


def crawl_and_die(opic, condition, *words):
    program = DIE_MID_COMMIT.format(condition=condition)
    words = ["crawl", *words, "-s", "DOWNLOAD_DELAY=0.3", "--store", "store"]
    crawl = opic.spawn("python", "-c", program, *words, cwd=opic.store.parent)
    assert crawl.wait(check=False).status == -signal.SIGKILL


def edit(site, pages):
    time.sleep(2)  # visits are recorded to the second
    site.routes = routes(pages)


def crawl_until_stalled(opic, site, *commands):
    """Start a crawl for each list of words, and return them once a request hangs and the rest is saved."""
    site.routes["/6"] = Reply(delay=100)
    common = ["crawl", site.url, "-s", "DOWNLOAD_DELAY=0.5"]
    crawls = [opic.spawn("opic", *common, *words, cwd=opic.store.parent) for words in commands]
    wait_until(lambda: "/6" in site.paths)
    time.sleep(2)  # for the workers to commit
    return crawls


def refreshed(opic, site):
    run(opic, "crawl", site.url, *NO_DELAY, "-a", "deny=/8$")
    edit(site, bodies(edited=True))
    run(opic, "crawl", *NO_DELAY, "-a", "mode=refresh")
    run(opic, "rank")
    run(opic, "analyse")
    run(opic, "set", "rate=500")


def archived(opic, site):
    """Three editions with assets. The search index and the chunks' ids are those of the second."""
    site.routes = routes(styled_bodies(0))
    run(opic, "crawl", site.url, *NO_DELAY, "--assets", "--versions", 3)
    edit(site, styled_bodies(1))
    run(opic, "crawl", *NO_DELAY, "--mode", "refresh")
    run(opic, "search", "moon")
    run(opic, "export", "--chunks", "-o", "chunks.jsonl")
    edit(site, styled_bodies(2))
    run(opic, "crawl", *NO_DELAY, "--mode", "refresh")


def killed(opic, site):
    crawl_and_die(opic, 'store.totals.count("fetched") > 3', site.url)


def killed_refresh(opic, site):
    run(opic, "crawl", site.url, *NO_DELAY)
    edit(site, bodies(edited=True))
    crawl_and_die(opic, 'store.catalog.execute("SELECT 1 FROM versions").fetchall()', "--mode", "refresh")


def streamed(opic, site):
    """A finished crawl, of whose pages a loop in Python has taken three."""
    loop = opic.spawn("python", "-c", LOOP, site.url, 3, cwd=opic.store.parent).wait()
    opic.store.with_name("yielded.txt").write_text(loop.stdout)


def unmerged(opic, site):
    with redis_server.Server() as server:
        words = ["--workers", 2, "--swarm", server.url, "-a", "worker=w", "--store", "store"]
        [crawl] = crawl_until_stalled(opic, site, words)
        crawl.send_signal(signal.SIGKILL)
        time.sleep(2)  # for its workers to be killed


def killed_swarm(opic, site):
    """Two workers' stores, and Redis's own dump with the lease of the request that hung."""
    with redis_server.Server() as server:
        joining = ("--swarm", f"{server.url}?partitions=2")
        commands = [[*joining, f"-aworker={name}", "--store", name] for name in ("first", "second")]
        for crawl in crawl_until_stalled(opic, site, *commands):
            crawl.kill()
        server.client.save()
        shutil.copy(server.directory / "dump.rdb", opic.store.parent)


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
    with (
        tempfile.TemporaryDirectory() as directory,
        contextlib.closing(Opic(Path(directory), preloaded=False)) as opic,
    ):
        yield opic


def installed_clone():
    """The clone whose crawler the commands run. It must be the release, unchanged."""
    with product() as opic:
        found = opic.spawn("python", "-P", "-c", "import crawler; print(*crawler.__path__)").wait()
    clone = Path(found.stdout.strip()).parent
    describe = ["git", "describe", "--always", "--dirty", "--exclude=*", "--abbrev=7"]
    commit = subprocess.check_output(describe, cwd=clone, text=True).strip()
    assert commit == RELEASE, f"{clone} is at {commit}, not {RELEASE}"
    return clone


def record_store(make):
    with product() as opic, product() as reader, serving(make.__name__, RELEASE) as site:
        make(opic, site)
        home, copy = opic.store.parent, reader.store.parent
        files = {
            str(path.relative_to(home)): path.read_bytes()
            for path in sorted(home.rglob("*"))
            if path.is_file() and path.parent != home / "output"
        }
        # Reading may recover a store, so the release reads a copy.
        shutil.copytree(home, copy, dirs_exist_ok=True, ignore=shutil.ignore_patterns("output"))
        merge_workers(reader, make.__name__)
        files["expected.json"] = json.dumps(read_store(reader, with_versions=RELEASES[0] != RELEASE)).encode()
        if make is archived:
            files["found.json"] = json.dumps(search(reader)).encode()
    with tarfile.open(RELEASED / RELEASE / f"{make.__name__}.tar.xz", "w:xz") as archive:
        for name, data in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))


def write_lines(name, lines):
    (RELEASED / RELEASE / f"{name}.txt").write_text("\n".join(sorted(set(lines))) + "\n")


def documented_options(clone):
    """The arguments and our own settings, from the first column of the reference's tables."""
    tables = (clone / "docs/reference.md").read_text().partition("### Settings that are ignored")[0]
    return re.findall(r"`([a-z_]+|OPIC_\w+)`", " ".join(re.findall(r"^\|(.*?)\|", tables, re.MULTILINE)))


def main():
    clone = installed_clone()
    (RELEASED / RELEASE).mkdir(exist_ok=True)
    for make in (refreshed, archived, killed, killed_refresh, streamed, unmerged, addon, swarm, killed_swarm):
        if make.__name__ in NAMED or not NAMED:
            record_store(make)
    if NAMED:
        return
    for name, facts in interface.PARTS.items():
        with product() as opic:
            write_lines(name, facts(opic, RELEASE))
    write_lines("options", documented_options(clone))


if __name__ == "__main__":
    main()
