"""The guides' examples, and somewhere to run them."""

import json
import os
import re
import subprocess

from tests.support.product import ROOT, SCRIPTS, environment


def blocks(guide, language, section=None):
    text = (ROOT / "docs" / guide).read_text()
    if section:
        text = text.split(f"\n## {section}\n")[1].split("\n## ")[0]
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.S | re.M)


def private_watch():
    """From the guide: the secrets file, the first crawl of a private site, and the nightly script."""
    return *blocks("guide.md", "sh", "A private site"), blocks("guide.md", "sh", "A nightly watch")[1]


def shell(command, cwd, **env):
    env = environment({"PATH": f"{SCRIPTS}{os.pathsep}{os.environ['PATH']}", **env})
    done = subprocess.run(
        ["sh", "-ec", command], cwd=cwd, env=env, capture_output=True, text=True, timeout=120
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done


def lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def same_items(first, second):
    return sorted(map(json.dumps, first)) == sorted(map(json.dumps, second))
