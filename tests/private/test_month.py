"""A month of the guide's nightly job, on a real DokuWiki with edits, walls, outages, bans and kills."""

import os
import random
import re
import shlex
import shutil
import signal
from collections import Counter
from http.client import HTTPConnection

import pytest

from crawler.api import open_store
from practice.applications.articles import articles, slug
from practice.applications.dokuwiki import PrivateDokuWiki
from tests.spiders.guides import blocks, private_watch, shell
from tests.support import Reply, page, redirect

NIGHTS = 30
SIZE = 14
TROUBLES = {
    "parked": lambda: page(text=f"Related searches: {os.urandom(4).hex()} boats", title="For sale"),
    "consent": lambda: page(text='<form method="post"><button>Zustimmen</button></form>', title="Hinweis"),
    "proxy": lambda: Reply("no healthy upstream", headers={"Content-Type": "text/plain"}),
    "404": lambda: None,
    "redirect": lambda: redirect("/portal"),
    "outage": lambda: Reply(status=502),
    "ban": lambda: Reply(status=403),
    "kill": lambda: Reply(raw=b""),
}


class SmallWiki(PrivateDokuWiki):
    def contents(self):
        few = articles()[:SIZE]
        return [one._replace(related=[few[at - 1].title]) for at, one in enumerate(few)]

    def append(self, name, paragraph):
        start = "<?php require '/usr/share/dokuwiki/inc/init.php';"
        self.php(
            stdin=f"""{start} saveWikiText('{name}', rawWiki('{name}') . "\\n\\n{paragraph}", 'edited');"""
        )


class Front:
    """Passes requests on to the wiki, until a night's trouble begins."""

    def __init__(self, seed):
        self.address = seed.split("/")[2]
        self.trouble, self.left, self.job = None, 0, None

    def __call__(self, request):
        if self.trouble and self.left <= 0:
            if self.trouble == "kill":
                os.killpg(self.job.pid, signal.SIGKILL)
            return TROUBLES[self.trouble]()
        self.left -= "id=" in request.path and "do=" not in request.path
        wiki = HTTPConnection(self.address)
        wiki.request(request.method, request.path, request.body, dict(request.headers))
        answer = wiki.getresponse()
        headers = {name: answer.headers.get_all(name) for name in answer.headers if name != "Connection"}
        return Reply(answer.read(), answer.status, headers)


@pytest.fixture
def wiki(tmp_path):
    if not SmallWiki.installed():
        pytest.skip(f"DokuWiki is missing: apt-get install {SmallWiki.packages}")
    return SmallWiki(tmp_path / "wiki")


def set_up_job(home, url, password):
    secrets, first_crawl, script = private_watch()
    config = blocks("guide.md", "toml")[0].replace(
        "DELAY = 1", "DELAY = 0\nOPIC_RETRY_DELAY = 0.02\nOPIC_MAX_WAIT = 1"
    )
    config = config.replace("/login", "/doku.php?do=login").replace("https://wiki.example.org", url)
    # The lists of recent changes and revisions would change with each edit too.
    (home / "crawl.toml").write_text('deny = "do=|idx=|lib/"\n' + config.replace("wiki.example.org", url))
    (home / "secrets.env").write_text(secrets.replace("'the password'", shlex.quote(password)))
    assert "Finished" in shell(first_crawl, home).stderr
    return [shlex.split(line.partition(" >")[0]) for line in script.splitlines() if line.startswith("opic ")]


def run_job(opic, commands, home, front, password):
    """What the script does, with commands that start quicker. test_nightly.py runs the script itself."""
    results, env = [], {"OPIC_STORE": "data", "WIKI_PASSWORD": password}
    for words in commands:
        front.job = opic.spawn(*words, cwd=home, env=env)
        results.append(front.job.wait(check=False))
        if results[-1].status:
            break
    else:
        shutil.rmtree(home / "backup", ignore_errors=True)
        (home / "backup.new").rename(home / "backup")
    mail = "".join(one.stdout for one in results[:2])
    return results[-1].status, mail, "".join(one.stderr for one in results)


def copies(directory, urls):
    """By URL, since a list of pages leaves out the start page whenever it is a duplicate of the home page."""
    with open_store(directory) as store:
        return [store.page(url).body().decode() for url in urls]


def test_every_edit_is_reported_once_and_no_bad_night_is_silent(wiki, serve, opic, tmp_path):
    chance, home = random.Random(30), tmp_path / "job"
    home.mkdir()
    troubles = [*TROUBLES, "parked", "kill", "ban", "404"]
    troubles += [None] * (NIGHTS - 2 - len(troubles))
    chance.shuffle(troubles)
    troubles += [None, None]
    edits, reported = {}, Counter()
    with wiki.serve() as served:
        front = Front(served.seed)
        commands = set_up_job(home, site := serve(default=front).url, wiki.password)
        names = ["start", *(slug(article.title) for article in wiki.contents())]
        urls = [f"{site}/", *(f"{site}/doku.php?id={name}" for name in names)]
        for night, trouble in enumerate(troubles):
            for article in chance.sample(wiki.contents(), chance.randrange(3)):
                edits[word := f"edit{len(edits)}x"] = slug(article.title)
                wiki.append(edits[word], f"Breakfast is served from {night}, says {word}.")
            front.trouble, front.left = trouble, chance.choice([0, 3, 4, 5, 6, 7])
            status, mail, errors = run_job(opic, commands, home, front, wiki.password)
            assert bool(status) == bool(trouble), (night, trouble, errors)
            assert errors or trouble in (None, "kill")
            told = re.findall(r"\{\+[^}]*?(edit\d+x)", mail)
            headings = [line for line in mail.splitlines() if not line.startswith(" ")]
            assert {line.rpartition("id=")[2] for line in headings} == {edits[word] for word in told}
            assert all(line.startswith("changed") for line in headings)
            assert all("Last modified" in line for line in mail.splitlines() if "[-" in line), mail
            reported.update(told)
            assert all("Practice Wiki" in body for body in copies(home / "data", urls)), (night, trouble)
            is_resumed = troubles[night - 1] == "kill"  # so it asks only for the pages that were left
            assert trouble or is_resumed or reported == Counter(edits.keys())
    assert len(edits) > 20
    kept = "".join(copies(home / "backup", urls))
    assert all(word in kept for word in edits)
    shell("opic verify --store data", home)
