"""A real scrapyd, deployed to from a copy of the checkout, following docs/scrapyd.md."""

import json
import shutil
import socket
import zipfile
from collections import Counter
from urllib.parse import urlencode
from urllib.request import ProxyHandler, build_opener

import pytest

from practice.loopback import free_port
from tests.spiders.guides import blocks, lines, shell
from tests.support import Reply, page, wait_until
from tests.support.needs import need_program
from tests.support.product import ROOT

SPIDER = """
import crawler
from crawler.spiders import OpicSpider

class Titles(OpicSpider):
    name = "titles"

    def extract(self, response):
        yield {"title": response.css("title::text").get(), "code": crawler.__file__}
"""
APP = '<body><p></p><script>document.querySelector("p").textContent = "Written by a script."</script>'


class Scrapyd:
    def __init__(self, home, opic, env):
        self.home, self.root = home, home / "stores"
        self.port = free_port("127.0.0.1")
        home.mkdir()
        (home / "scrapyd.conf").write_text(
            f"[scrapyd]\nhttp_port = {self.port}\npoll_interval = 0.1\nmax_proc = 4\n"
            "jobs_dir = jobs\nitems_dir = items\njobs_to_keep = 20\n"
        )
        opic.spawn("scrapyd", cwd=home, env={"OPIC_STORE_ROOT": self.root, **env})
        wait_until(self._listening, 60)

    def _listening(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def ask(self, path, form=None):
        data = urlencode(form).encode() if form else None
        with build_opener(ProxyHandler({})).open(f"http://127.0.0.1:{self.port}/{path}", data) as reply:
            answer = json.load(reply)
        assert answer["status"] == "ok", answer
        return answer

    def schedule(self, spider, job, **arguments):
        form = {"project": "crawler", "spider": spider, "jobid": job, "setting": "DOWNLOAD_DELAY=0"}
        self.ask("schedule.json", form | arguments)

    def state(self, job):
        return self.ask(f"status.json?job={job}")["currstate"]

    def log(self, spider, job):
        return (self.home / f"logs/crawler/{spider}/{job}.log").read_text()

    def final_log(self, spider, job):
        wait_until(lambda: self.state(job) == "finished", 90, 0.1)
        return self.log(spider, job)


@pytest.fixture
def scrapyd(request, tmp_path, opic):
    return Scrapyd(tmp_path / "scrapyd", opic, getattr(request, "param", {}))


@pytest.fixture
def checkout(tmp_path, scrapyd):
    copy = tmp_path / "checkout"
    for name in ("crawler", "practice"):
        shutil.copytree(ROOT / name, copy / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "setup.py", "README.md", "LICENSE", "seeds.txt"):
        shutil.copy(ROOT / name, copy)
    (copy / "scrapy.cfg").write_text((ROOT / "scrapy.cfg").read_text().replace(":6800", f":{scrapyd.port}"))
    return copy


def test_deploy_cancel_deploy_and_resume(scrapyd, checkout, serve, opic):
    need_program("curl", "curl")
    need_program("chromium", "chromium")
    paths = [f"/{number}" for number in range(30)]
    stalled = True

    def reply(request):
        return Reply(page(), delay=600 if stalled and len(site.paths) > 5 else 0)

    site = serve({"/": page(*paths)}, default=reply)
    small = serve({"/": page("/a", title="Home"), "/a": page(title="A")})
    (checkout / "crawler/spiders/titles.py").write_text(SPIDER)
    (checkout / "crawler/seeds/small.txt").write_text(small.url)
    files = set(checkout.rglob("*"))
    deploy, schedule, cancel, resume, status = (
        block.replace(":6800", f":{scrapyd.port}").replace("https://example.com", site.url)
        for block in blocks("scrapyd.md", "sh")
    )

    def run(command):
        return shell(command, checkout, OPIC_STORE_ROOT=scrapyd.root).stdout

    assert json.loads(answer := run(deploy))["status"] == "ok", answer
    assert {path for path in checkout.rglob("*") if "__pycache__" not in path.parts} == files
    (egg,) = scrapyd.home.glob("eggs/crawler/*.egg")
    names = zipfile.ZipFile(egg).namelist()
    assert {name.partition("/")[0] for name in names} == {"crawler", "EGG-INFO"}
    assert not [name for name in names if name.endswith(".pyc")]

    run(schedule.replace("-d jobid", "-d setting=LOGSTATS_INTERVAL=0.5 -d jobid"))
    wait_until(lambda: len(site.paths) > 5, 60)
    scrapyd.schedule("opic", "rival")
    scrapyd.schedule("titles", "beside", seeds="small.txt")
    scrapyd.schedule("opic", "lost", seeds="missing.txt", store="other")
    assert str(scrapyd.root / "crawler/opic") in scrapyd.final_log("opic", "rival")
    assert "is locked: another crawl" in scrapyd.log("opic", "rival")
    assert "Finished" in scrapyd.final_log("titles", "beside")
    code = str(egg / "crawler/__init__.py")
    items = lines(scrapyd.home / "items/crawler/titles/beside.jl")
    assert [(item["title"], str(scrapyd.home / item["code"])) for item in items] == [
        ("Home", code),
        ("A", code),
    ]
    assert f"{scrapyd.home}/missing.txt, nor at " in scrapyd.final_log("opic", "lost")
    assert ".egg/crawler/seeds/missing.txt" in scrapyd.log("opic", "lost")
    assert scrapyd.state("first") == "running" and "fetched" in run(status)

    run(cancel)  # with a download that would take ten minutes
    log = scrapyd.final_log("opic", "first")
    assert "in flight" in log and "The store holds" in log and "WARNING" not in log
    stalled = False
    assert json.loads(run(deploy.strip() + " --version 99999999999"))["status"] == "ok"
    run(resume)
    app = serve({"/": APP})
    scrapyd.schedule("opic", "app", seeds=app.url, store="app", analyse="true", render="always")
    assert "Finished" in scrapyd.final_log("opic", "second")
    assert Counter(site.paths) == Counter(["/", *paths, site.paths[5]])
    store = scrapyd.root / "crawler/opic"
    assert len(opic.rows(store=store)) == 31
    opic.verify(store=store)

    assert "WARNING" not in scrapyd.final_log("opic", "app")
    app_store = scrapyd.root / "crawler/app"
    assert opic.run("status", "--json", store=app_store).json()["analysis"]["pages"] == 1
    (row,) = opic.rows("--text", store=app_store).values()
    assert row["rendered"] and "Written by a script" in row["text"]
    assert {path.name for path in store.parent.iterdir()} == {"opic", "titles", "app"}


@pytest.mark.parametrize("scrapyd", [{"PYTHONPATH": ROOT}], indirect=True)
def test_the_egg_wins_over_an_installed_copy(scrapyd, checkout, serve):
    site = serve({"/": page(title="Home")})
    (checkout / "crawler/spiders/titles.py").write_text(SPIDER)
    (checkout / "crawler/seeds/titles.toml").write_text('seeds = "titles.txt"')
    (checkout / "crawler/seeds/titles.txt").write_text(site.url)
    shell(blocks("scrapyd.md", "sh")[0], checkout)
    scrapyd.schedule("titles", "new", config="titles.toml")
    assert "WARNING" not in scrapyd.final_log("titles", "new")
    (item,) = lines(scrapyd.home / "items/crawler/titles/new.jl")
    assert item["title"] == "Home" and item["code"].endswith(".egg/crawler/__init__.py")
