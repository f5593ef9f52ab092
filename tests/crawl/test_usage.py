"""What a person types and sees."""

import json
import os
import pty
import signal
import subprocess

import pytest

from tests.support import Reply, page, wait_until
from tests.support.product import ROOT, SCRIPTS, environment


def one_line(result, status):
    assert result.status == status, result.output
    assert len(result.output.splitlines()) == 1, result.output
    return result.stderr


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"max_page": 5}, "did you mean max_pages?"),
        ({"scope": "hots"}, "did you mean host?"),
        ({"max_pages": "-3"}, "whole number"),
        ({"deny": "(x"}, "not a regular expression"),
        ({"sweep": "127.0.0.0/8"}, "65,536"),
        ({"settings": {"DOWNLOAD_DELAY": "soon"}}, "DOWNLOAD_DELAY"),
        ({"settings": {"OPIC_DAMPNG": 1}}, "did you mean OPIC_DAMPING?"),
        ({"settings": {"OPIC_ALLOW_NETWORKS": "lan"}}, "not a network"),
        ({"spider": "opik"}, "did you mean opic?"),
    ],
)
def test_a_mistake_is_refused_before_anything_is_touched(serve, opic, options, complaint):
    site = serve({"/": page()})
    assert complaint in one_line(opic.crawl(site.url, check=False, **options), 2)
    assert not site.log and not opic.store.exists()


def test_missing_or_useless_seeds(opic, tmp_path):
    assert "no seeds file at" in one_line(opic.crawl(tmp_path / "none.txt", check=False), 2)
    assert "no crawl to resume" in one_line(opic.crawl(check=False), 2)
    (tmp_path / "empty.txt").write_text("# nothing\n")
    assert "no usable seed" in one_line(opic.crawl(tmp_path / "empty.txt", check=False), 2)
    assert not opic.store.exists()


def test_unreachable_seeds_fail_and_stay_queued(serve, opic):
    site = serve({"/": page()})
    site.stop()
    line = one_line(opic.crawl(site.url, {"OPIC_RETRY_DELAY": 0.1}, check=False), 1)
    assert "no seed could be reached" in line and "connection_failed" in line
    site.start()
    opic.crawl()
    assert site.paths == ["/"]


def test_a_bad_seed_line_is_named_and_skipped(serve, opic, tmp_path):
    site = serve({"/": page()})
    (tmp_path / "seeds.txt").write_text(f"# mine\r\n{site.host}\r\nnonsense\r\n", encoding="utf-16")
    result = opic.crawl(tmp_path / "seeds.txt", _job="7")
    assert "line 3" in result.stderr
    assert list(opic.rows()) == [site.url + "/"]


def test_a_running_crawl_can_be_read_but_not_joined_and_stops_at_ctrl_c(serve, opic):
    site = serve({"/": page("/a", "/slow"), "/a": page(), "/slow": Reply(page(), delay=100)})
    crawl = opic.start(site.url, {"LOGSTATS_INTERVAL": 0.2})
    wait_until(lambda: "/slow" in site.paths)
    wait_until(lambda: len(opic.rows()) == 2)
    assert "locked" in one_line(opic.crawl(site.url, check=False), 1)
    opic.verify()
    crawl.interrupt()
    result = crawl.wait(timeout=20)
    assert "2 pages, " in result.stderr and "Stopped" in result.stderr and "Traceback" not in result.stderr
    row = opic.rows("--all")[site.url + "/slow"]
    assert (row["state"], row["visits"]) == ("queued", 0)
    opic.verify()


def test_a_terminal_shows_live_progress(serve, opic):
    site = serve({"/": page("/slow"), "/slow": Reply(page(), delay=100)})
    ours, theirs = pty.openpty()
    command = [SCRIPTS / "opic", "crawl", site.url, "--store", opic.store, "-s", "DOWNLOAD_DELAY=0"]
    with subprocess.Popen(command, stderr=theirs, env=environment({"TERM": "xterm"}), cwd=ROOT) as crawl:
        os.close(theirs)
        shown = b""
        while shown.count(b"1 in flight") < 3:
            shown += os.read(ours, 4096)
        crawl.send_signal(signal.SIGINT)
        while b"opic export" not in shown:
            shown += os.read(ours, 4096)
        assert crawl.wait(20) == 0
    os.close(ours)
    assert b"\x1b[2K" in shown


def test_the_summary_and_the_feed(serve, opic, tmp_path):
    same = page(text="same")
    site = serve({"/": page("/a", "/b", "/missing", "http://elsewhere.test/"), "/a": same, "/b": same})
    result = opic.crawl(site.url, extra=["-O", tmp_path / "items.jsonl"])
    for expected in ("3 (1 duplicate)", "http_404 1", "scope 1", "queued     0", "Best pages", "opic top"):
        assert expected in result.stderr
    items = [json.loads(line) for line in (tmp_path / "items.jsonl").read_text().splitlines()]
    assert [(item["url"], item["duplicate_of"]) for item in items] == [
        (site.url + "/", None),
        (site.url + "/a", None),
        (site.url + "/b", site.url + "/a"),
    ]
    assert set(items[0]) == set(opic.rows()[site.url + "/"])


def test_rules_are_remembered_and_can_be_lifted(serve, opic):
    site = serve(
        {"/": page("/1", "/private"), "/1": page("/2"), "/2": page("/3"), "/3": page()}, default=page()
    )
    opic.crawl(site.url, {"OPIC_DENY": "private"}, max_depth=2, max_pages=1)
    assert "max_depth 1" in opic.crawl().stderr
    assert site.paths == ["/", "/1", "/2"]
    opic.crawl(max_depth=9, deny="")
    assert sorted(site.paths[3:]) == ["/3", "/private"]


def test_jobdir_is_the_default_store(serve, opic):
    site = serve({"/": page()})
    opic.crawl(site.url, {"JOBDIR": opic.store}, store=None)
    assert list(opic.rows()) == [site.url + "/"]


class Meddler:
    def process_request(self, request):
        if request.url.endswith("/raises"):
            raise RuntimeError("no")
        if request.url.endswith("/vanishes"):
            return request.replace(meta={})
        if request.url.endswith("/again") and "again" not in request.meta:
            return request.replace(meta=request.meta | {"again": True})
        return None


def test_every_lease_is_settled_whatever_a_middleware_does(serve, opic):
    site = serve({"/": page("/raises", "/vanishes", "/again", "/last")}, default=lambda _: page())
    settings = {"DOWNLOADER_MIDDLEWARES": {"tests.crawl.test_usage.Meddler": 200}, "RETRY_TIMES": 0}
    opic.crawl(site.url, settings, env={"PYTHONPATH": ROOT})
    reasons = {url.rpartition("/")[2]: row["reason"] for url, row in opic.rows("--all").items()}
    assert reasons == {
        "": None,
        "raises": "error",
        "vanishes": "dropped_by_middleware",
        "again": None,
        "last": None,
    }
    opic.verify()
