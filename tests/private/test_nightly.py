"""The guide's private site and nightly watch, followed to the letter on a DokuWiki that loses sessions."""

import shlex
import subprocess

import pytest

from crawler.api import open_store
from practice.applications.articles import articles, slug
from practice.applications.dokuwiki import PrivateDokuWiki
from tests.spiders.guides import blocks, private_watch, shell
from tests.support.product import SCRIPTS


@pytest.fixture
def wiki(tmp_path):
    if not PrivateDokuWiki.installed():
        pytest.skip(f"DokuWiki is missing: apt-get install {PrivateDokuWiki.packages}")
    return PrivateDokuWiki(tmp_path / "wiki")


def test_the_guide(wiki, tmp_path):
    (home := tmp_path / "job").mkdir()
    secrets, first_crawl, script = private_watch()
    job = blocks("guide.md", "crontab")[0].splitlines()[-1].split(maxsplit=5)[5]

    def night():
        command, env = job.replace("/srv/watch", str(home)), {"PATH": f"{SCRIPTS}:/usr/bin:/bin"}
        done = subprocess.run(
            command, shell=True, cwd="/", env=env, capture_output=True, text=True, timeout=200
        )
        return done.stdout + done.stderr

    with wiki.serve() as served:
        text = (
            blocks("guide.md", "toml")[0]
            .replace("DELAY = 1", "DELAY = 0")
            .replace("/login", "/doku.php?do=login")
        )
        (home / "crawl.toml").write_text(
            text.replace("https://wiki.example.org/", served.seed).replace("wiki.example.org", served.seed)
        )
        (home / "secrets.env").write_text(secrets.replace("'the password'", shlex.quote(wiki.password)))
        (home / "nightly.sh").write_text(script)
        wiki.end_sessions_at(len(wiki.contents()) // 2)
        assert "Finished" in shell(first_crawl, home).stderr
        assert [hit.path for hit in served.log].count("/doku.php?do=login") == 2

        changed = articles()[3]
        with (wiki.directory / f"data/pages/{slug(changed.title)}.txt").open("a") as source:
            source.write("\n\nThe harbour is closed on Mondays.\n")
        mail = night()
        assert mail.count("doku.php?id=") == 1 and "harbour is closed" in mail and "failed" not in mail
        assert not [hit for hit in served.log if "logout" in hit.path]

        served.clear_log()
        (home / "secrets.env").write_text(secrets)
        mail = night()
        assert "did not accept" in mail and "failed with status 1" in mail and len(served.log) == 2
        (home / "secrets.env").write_text("")
        mail = night()
        assert "WIKI_PASSWORD is not set" in mail and "failed with status 2" in mail

    with open_store(home / "backup") as store:
        pages = {page.url: page.body() for page in store.pages()}
    assert len({wiki.article(url) for url, body in pages.items() if b"See also" in body} - {None}) == len(
        wiki.contents()
    )
    assert not [url for url, body in pages.items() if b"Permission Denied" in body]
    warc = shell("opic export --store data --format warc | tr -d -c '[:print:]'", home).stdout
    files = [file.read_bytes() for name in ("data", "backup") for file in (home / name).iterdir()]
    assert "Set-Cookie" not in warc and not any(b"c0rrect" in data for data in [warc.encode(), *files])
