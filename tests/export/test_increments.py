"""An increment is exact: the old export plus `--since last` is the new export, whatever happened between."""

import random

import pytest

from practice import words
from tests.support import Reply, redirect

PATHS = [f"/p{n}" for n in range(14)]
# The other fields describe the crawl, and move at every visit of a page or of those that link to it.
FIELDS = "url,status,content_type,length,digest,title,text,markdown,links,language,noindex,rendered"


def render(state):
    if state["fate"] != "shown":
        return {"gone": None, "moved": redirect("/p0", 301), "down": Reply(status=500)}[state["fate"]]
    chance = random.Random(state["text"])
    prose = "".join(f"<p>{' '.join(words.sentence(chance) for _ in range(6))}</p>" for _ in range(3))
    body = (
        f"<!doctype html><title>Notes {state['text']}</title>{state['head']}<!-- {state['comment']} -->"
        f"<main><h1>Café</h1>{prose}<p>It costs {state['price']} euros at 09:{state['clock']:02}."
        f' <a href="/?sid=a1b2c3d4{state["token"]}#x">Terms</a></p></main>'
        f"<footer>Day {state['footer']}</footer>"
    )
    return Reply(body.encode(), headers={"Content-Type": f"text/html; charset={state['charset']}"})


def change(chance, states):
    state, other = states[chance.choice(PATHS[1:])], chance.choice(PATHS)
    choices = {
        "fate": ["shown", "shown", "gone", "moved", "down"],
        "head": ["", '<meta name="robots" content="noindex">', f'<link rel="canonical" href="{other}">'],
        "charset": ["utf-8", "windows-1252"],
    }
    what = chance.choice([*state, "copy", "copy", "canonical copy"])
    if what.endswith("copy"):
        state.update(states[other])
        state["head"] = choices["head"][2] if what != "copy" else state["head"]
    else:
        state[what] = chance.choice(choices.get(what, range(60)))


def apply(index, increment, key):
    for row in increment:
        if row.pop("change") == "gone":
            index.pop(row[key], None)
        else:
            index[row[key]] = row


def files(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*.md")}


@pytest.mark.parametrize(("rule", "seed"), [("content", 1), ("all", 2)])
def test_the_old_export_and_the_increment_make_the_new_export(serve, opic, tmp_path, rule, seed):
    chance = random.Random(seed)
    first = dict.fromkeys(("comment", "price", "clock", "token", "footer"), 0)
    states = {path: first | {"fate": "shown", "text": path, "head": "", "charset": "utf-8"} for path in PATHS}
    site = serve({path: lambda _, path=path: render(states[path]) for path in PATHS})
    settings = {"RETRY_TIMES": 0, "OPIC_FAIL_ABOVE": "100%"}
    opic.crawl([site.url + path for path in PATHS], settings, changes=rule, max_depth=0)
    kinds = {"url": ["--fields", FIELDS], "id": ["--chunks", "200"]}

    def export(key, *flags):
        return opic.run("export", *kinds[key], *flags).json_lines()

    indexes = {key: {row[key]: row for row in export(key)} for key in kinds}
    for _ in range(6):
        for _ in range(12):
            change(chance, states)
        for path in PATHS[:4]:
            states[path]["clock"] = chance.randrange(60)
        opic.crawl(None, settings, mode="refresh")
        for key, index in indexes.items():
            apply(index, export(key, "--since", "last"), key)
            assert index == {row[key]: row for row in export(key)}
        opic.run("export", "--format", "markdown", "-o", tmp_path / "kept", "--since", "last")
    opic.run("export", "--format", "markdown", "-o", tmp_path / "fresh")
    assert files(tmp_path / "kept") == files(tmp_path / "fresh") != {}
    opic.verify()
