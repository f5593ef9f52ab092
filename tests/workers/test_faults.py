"""Stops, kills and stalls of a crawl with `--workers`."""

import os
import signal
import subprocess
import threading
from itertools import pairwise

from crawler.service import controls
from crawler.service.backend import Target
from crawler.store.store import Store
from tests.support.product import SCRIPTS, environment, wait_until
from tests.support.replies import Reply, page

WORKERS = ["--workers=2", "-sDOWNLOAD_DELAY=0", "-sOPIC_RETRY_DELAY=0.05"]
NEVER = Reply(delay=1000)


def start(opic, *words):
    return opic.spawn("opic", "crawl", *WORKERS, *words, "--store", opic.store)


def workers_of(crawl):
    found = subprocess.run(["pgrep", "-P", str(crawl.pid)], capture_output=True, check=False)
    return [int(pid) for pid in found.stdout.split()]


def is_alive(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, check=False).stdout
    return state.strip()[:1] not in (b"", b"Z")


def committed_pages(opic):
    with Store(opic.store) as store:
        return store.catalog.get("run")["pages"]


def test_a_refresh_is_readable_as_it_runs_and_goes_on_after_a_stop_and_a_kill(opic, serve, tmp_path):
    def bodies():
        return {"/": page(*(f"/{n}" for n in range(29)))} | {f"/{n}": page() for n in range(29)}

    def hang_after(count):
        nonlocal left
        left = count

    def answer(request):
        nonlocal left
        left -= 1
        return NEVER if left == -1 else current[request.path]

    current, left = bodies(), 100
    site = serve({"/robots.txt": None}, default=answer)
    opic.crawl(site.url)
    opic.run("export", "--since=last", "-o", tmp_path / "changes.jsonl")
    edited = {path: body.replace("</p>", " It is edited.</p>") for path, body in current.items()}
    current = edited | {"/0": current["/0"] + "<!-- not a change -->", "/1": current["/1"]}
    site.log.clear()

    hang_after(10)
    stopped = start(opic, "-amode=refresh")
    wait_until(lambda: left < 0 and committed_pages(opic) == 10)
    status = opic.run("status", "--json").json()
    assert (status["running"], status["run"]["pages"], status["fetched"]) == (True, 10, 30)
    assert 8 <= len(opic.run("changes", "--json").json_lines()) <= 10
    assert not any(path.is_dir() for path in opic.store.iterdir())  # so a stop has nothing to merge
    stopped.interrupt()
    assert "Stopped: 10 pages" in stopped.wait().stderr

    hang_after(7)
    killed = start(opic, "-amode=refresh")
    wait_until(lambda: left < 0 and committed_pages(opic) == 7)
    orphans = workers_of(killed)
    killed.send_signal(signal.SIGKILL)
    killed.wait(check=False)
    assert len(orphans) == 2 and wait_until(lambda: not any(map(is_alive, orphans)))
    status = opic.run("status", "--json").json()
    assert (status["running"], status["run"]["pages"], status["run"]["finish_reason"]) == (False, 7, None)
    assert not status["verdict"]["complete"]

    assert "Finished: 13 pages" in start(opic, "-amode=refresh").wait().stderr
    assert len(site.paths) == 30 + 2
    opic.run("export", "--since=last", "-o", tmp_path / "changes.jsonl")
    assert len((tmp_path / "changes.jsonl").read_text().splitlines()) == 29
    opic.verify()


def test_a_killed_worker_is_replaced_and_a_page_that_kills_each_is_given_up(opic, serve):
    def fatal(_):
        for pid in workers_of(crawl):
            os.kill(pid, signal.SIGKILL)
        return NEVER

    paths = [f"/{n}" for n in range(6)]
    site = serve({"/": page("/fatal", *paths), "/fatal": fatal} | {path: page() for path in paths})
    crawl = start(opic, site.url, "--workers=1", "-sRETRY_TIMES=0")
    result = crawl.wait()
    assert result.stderr.count("A worker ended (signal 9)") == 2 and "worker_died 1" in result.stderr
    assert sorted(site.paths) == ["/", *paths, "/fatal", "/fatal"] and len(opic.rows()) == 7
    opic.verify()


def test_a_closed_stderr_does_not_end_the_crawl(opic, serve):
    site = serve({f"/{n}": page(f"/{n + 1}") for n in range(20)} | {"/20": Reply(status=410)})
    words = ["crawl", site.url + "/0", *WORKERS, "-LDEBUG", "-sOPIC_FAIL_ABOVE=0", "--store", opic.store]
    reading, writing = os.pipe()
    os.close(reading)
    ended = subprocess.run([SCRIPTS / "opic", *words], stderr=writing, env=environment(), check=False)
    os.close(writing)
    assert (ended.returncode, len(opic.rows())) == (3, 20)


def test_a_stalled_worker_does_not_bunch_the_requests_to_an_address(opic, serve):
    """Frozen workers stand for busy ones. A request that they hold is sent late, and the next must wait."""

    def freeze_workers(_):
        pids = workers_of(crawl)
        for pid in pids:
            os.kill(pid, signal.SIGSTOP)
        threading.Timer(2, lambda: [os.kill(pid, signal.SIGCONT) for pid in pids]).start()
        return page()

    first = serve({"/": freeze_workers})
    sites = [first, *(serve({"/": page()}, address=first.address) for _ in range(3))]
    settings = ["-sDOWNLOAD_DELAY=0.6", "-sOPIC_ADDRESS_DELAY=0.6", "-sROBOTSTXT_OBEY=0", "-asitemaps=0"]
    crawl = start(opic, *(site.url for site in sites), *settings)
    crawl.wait()
    times = sorted(request.start for site in sites for request in site.log)
    assert len(times) == 4 and min(later - earlier for earlier, later in pairwise(times)) > 0.1


def test_a_continuous_crawl_follows_its_steering(opic, serve):
    site = serve({"/": page(), "/added": page()})
    crawl = start(
        opic, site.url, "-amode=continuous", "-sOPIC_SHORTEST_INTERVAL=1", "-sOPIC_LONGEST_INTERVAL=1"
    )
    wait_until(lambda: site.paths.count("/") > 1)
    controls.pause(target := Target(opic.store))
    wait_until(lambda: "paused" in crawl.stderr)
    controls.add(target, [site.url + "/added"])
    controls.resume(target)
    wait_until(lambda: "/added" in site.paths)
    workers = workers_of(crawl)
    os.kill(workers[0], signal.SIGSTOP)  # one that hangs must not keep the crawl from ending
    opic.run("stop")
    assert "Stopped" in crawl.wait().stderr and not any(map(is_alive, workers))


def test_a_worker_that_hangs_is_replaced(opic, serve):
    def freeze_worker(_):
        os.kill(*workers_of(crawl), signal.SIGSTOP)
        return page()

    site = serve({"/": page("/a", "/b"), "/a": [freeze_worker, page()], "/b": page()})
    crawl = start(opic, site.url, "--workers=1", "-sDOWNLOAD_TIMEOUT=5")
    assert "A worker has not answered" in crawl.wait().stderr and len(opic.rows()) == 3
