import os
import subprocess
import sys

import pytest

from crawler import __version__
from crawler.cli.dispatch import COMMANDS
from crawler.config.options import ARGUMENTS
from crawler.store.store import Store
from tests.cli.stores import A
from tests.support.product import ROOT, SCRIPTS

READING = [["status"], ["top"], ["sites"], ["show", A], ["cat", A], ["explain", A], ["export"], ["verify"]]


def test_store_is_named_anywhere(cli, sample):
    flag = ["--store", sample]
    for words in [*flag, "cat", A], ["cat", *flag, A], ["cat", A, *flag], [f"--store={sample}", "cat", A]:
        assert cli(*words).data == b"<title>Home</title>"


def test_version_and_help(cli):
    assert cli("--version").stdout == f"opic {__version__}\n"
    assert all(f"  {name} " in cli().stdout for name in COMMANDS)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["stauts"], "did you mean status?"),
        (["top", "--jsno"], "did you mean --json?"),
        (["top", "-n", "-1"], "not a count"),
        (["show"], "URL"),
        (["show", "ftp://user:secret@a.test/"], "'ftp://a.test/' is not an http or https URL"),
        (["show", "/only/a/path"], "not an http or https URL"),
        (["status", "--store", "/no/such/store"], "there is no store"),
        (["--store"], "needs a directory"),
        (["export", "--format", "pdf"], "jsonl"),
        (["export", "-o", "/no/such/directory/out.csv"], "cannot write to /no/such/directory/out.csv"),
        (["export", "-o", "out.xlsx"], "cannot write a .xlsx file"),
        (["export", "-o", "."], "is a directory"),
        (["delete"], "name what to delete"),
        (["delete", "--site", "a.test/hub"], "without a path"),
        (["crawl", "-a", "max_pages"], "NAME=VALUE"),
        (["crawl", "--max-page", "1"], "did you mean --max-pages?"),
        (["crawl", "--deny", "a", "-a", "deny=b"], "--deny is given twice"),
        (["crawl", "--store", "x", "-a", "store=y"], "different directories"),
    ],
)
def test_a_mistake_gets_one_line(cli, store, words, cause):
    result = cli(*words, status=2)
    assert cause in result.stderr and result.stderr.count("\n") == 1 and not result.data


def test_no_command_but_crawl_imports_scrapy(store):
    program = f"""
import sys
from crawler.cli import main
def run(commands, absent):
    for words in commands:
        assert main([*words, "--store", {str(store)!r}]) == 0, words
    assert not absent & sys.modules.keys(), absent & sys.modules.keys()
run([["cat", "a.test"]], {{"numpy", "scipy", "rich"}})
run({READING!r}, {{"scipy", "rich"}})
run([["rank"], ["delete", "a.test/hub"], ["compact"], ["verify", "--repair"]], {{"scrapy", "twisted"}})
"""
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, cwd=ROOT)
    assert result.returncode == 0, result.stderr.decode()


def test_reading_changes_nothing_and_needs_no_lock(cli, store):
    def files():
        return {p.name: p.read_bytes() for p in store.iterdir() if not p.name.endswith(("-shm", "-wal"))}

    before = files()
    for words in READING:
        cli(*words)
    assert files() == before
    with Store(store, write=True):
        for words in READING:
            cli(*words)
        assert cli("status", "--json").json()["running"]
        assert "locked" in cli("compact", status=1).stderr


@pytest.mark.parametrize("words", [["status"], ["export"], ["cat", A]])
def test_a_closed_pipe_is_quiet_and_a_full_disk_is_not(store, words):
    command = [SCRIPTS / "opic", *words, "--store", store]
    reading, writing = os.pipe()
    os.close(reading)
    result = subprocess.run(command, stdout=writing, stderr=subprocess.PIPE)
    os.close(writing)
    assert (result.returncode, result.stderr) == (0, b"")
    with open("/dev/full", "wb") as full:
        result = subprocess.run(command, stdout=full, stderr=subprocess.PIPE)
    assert result.returncode == 1
    assert result.stderr == b"opic: cannot write to standard output: No space left on device\n"


def test_every_command_and_flag_is_documented(cli, capfdbinary):
    manual = (ROOT / "docs/commands.md").read_text()
    reference = (ROOT / "docs/reference.md").read_text().replace("_", "-")
    arguments = [name.replace("_", "-") for name in ARGUMENTS]
    manual += "".join(f" --{name} --no-{name}" for name in arguments if f"`{name}`" in reference)
    for name in COMMANDS:
        with pytest.raises(SystemExit):
            cli(name, "--help")
        words = capfdbinary.readouterr().out.decode().replace(",", " ").split()
        assert f"## {name}\n" in manual
        assert not [word for word in words if word.startswith("--") and word not in manual]
