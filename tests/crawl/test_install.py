"""The crawler as a user installs it."""

import asyncio
import os
import shutil
import subprocess
import sys

import pytest
from mcp import Client, StdioServerParameters

from tests.support import page
from tests.support.product import ROOT, environment


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def index_for_uv():
    """uv installs several times faster than pip, but does not read pip's settings."""
    asked = subprocess.run(
        [sys.executable, "-m", "pip", "config", "get", "global.index-url"], capture_output=True
    )
    index = os.environ.get("PIP_INDEX_URL") or asked.stdout.decode().strip()
    settings = {"UV_DEFAULT_INDEX": index, "SSL_CERT_FILE": os.environ.get("PIP_CERT")}
    return {name: value for name, value in settings.items() if value} | dict(os.environ)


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
    uv, env = [sys.executable, "-m", "uv", "--quiet"], index_for_uv()
    target = ["--python", clean / "bin/python"]
    run(
        *uv, "build", "--wheel", "--python", sys.executable, "--out-dir", tmp_path / "dist", checkout, env=env
    )
    for number, source in enumerate([*(tmp_path / "dist").glob("*.whl"), f"git+file://{checkout}"]):
        run(*uv, "pip", "install", *target, "--constraint", ROOT / "requirements.txt", source, env=env)
        empty = tmp_path / f"empty-{number}"
        empty.mkdir()
        (empty / "seeds.txt").write_text(site.url)
        options = {"cwd": empty, "env": environment({"PYTHONPATH": None})}
        run(clean / "bin/opic", "crawl", "seeds.txt", "-s", "DOWNLOAD_DELAY=0", **options)
        assert len(run(clean / "bin/opic", "export", **options).splitlines()) == 2
        if number:
            lacking = subprocess.run([clean / "bin/opic", "mcp"], capture_output=True, text=True, **options)
            assert lacking.stderr == "opic: this command needs an extra: pip install 'opic-crawler[serve]'\n"
        run(*uv, "pip", "uninstall", *target, "opic-crawler", env=env)
    assert len(site.paths) == 4

    [wheel] = (tmp_path / "dist").glob("*.whl")
    run(*uv, "pip", "install", *target, "--constraint", ROOT / "requirements.txt", f"{wheel}[serve]", env=env)

    async def read():
        command = StdioServerParameters(command=str(clean / "bin/opic"), args=["mcp"], **options)
        async with Client(command) as client:
            return await client.call_tool("read", {"url": site.url + "/a"})

    assert not asyncio.run(read()).is_error
