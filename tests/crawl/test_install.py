"""The crawler as a user installs it."""

import shutil
import subprocess
import sys

import pytest

from tests.support import page
from tests.support.product import ROOT, environment


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def checkout(tmp_path_factory):
    """A repository of the project's files as they are now, so that a build leaves nothing in the real one."""
    copy = tmp_path_factory.mktemp("checkout")
    shutil.copytree(ROOT / "crawler", copy / "crawler", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, copy)
    git = ["git", "-C", copy, "-c", "user.name=test", "-c", "user.email=test@localhost"]
    for words in (["init", "-q"], ["add", "."], ["commit", "-qm", "Test"]):
        run(*git, *words)
    return copy


@pytest.mark.timeout(600)
def test_a_wheel_and_a_git_url_install_a_working_command(checkout, serve, tmp_path):
    site = serve({"/": page("/a"), "/a": page()})
    clean = tmp_path / "env"
    run(sys.executable, "-m", "venv", "--without-pip", clean)
    pip = [sys.executable, "-m", "pip", "--python", clean / "bin/python", "--quiet"]
    run(sys.executable, "-m", "build", "--wheel", "--outdir", tmp_path / "dist", checkout)
    for number, source in enumerate([*(tmp_path / "dist").glob("*.whl"), f"git+file://{checkout}"]):
        run(*pip, "install", "--no-compile", "--constraint", ROOT / "requirements.txt", source)
        empty = tmp_path / f"empty-{number}"
        empty.mkdir()
        (empty / "seeds.txt").write_text(site.url)
        options = {"cwd": empty, "env": environment({"PYTHONPATH": None})}
        run(clean / "bin/opic", "crawl", "seeds.txt", "-s", "DOWNLOAD_DELAY=0", **options)
        assert len(run(clean / "bin/opic", "export", **options).splitlines()) == 2
        run(*pip, "uninstall", "--yes", "opic-crawler")
    assert len(site.paths) == 4
