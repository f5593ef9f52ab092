"""Learned yield as a user meets it: the summary, `explain`, and lifting a family."""

import random
import re

import pytest

from crawler.store.records import PageFlag, State
from crawler.store.store import Store
from crawler.web.depth import NO_DEPTH_LIMIT
from practice import words
from tests.support import page
from tests.support.needs import swarm_flags


def wiki(serve, size=60):
    def text(n):
        chance = random.Random(n)
        return " ".join(words.sentence(chance) for _ in range(8))

    routes = {
        f"/wiki/{n}": page(f"/wiki/{(n + 1) % size}", f"/w?do=edit&id={n}", text=text(n)) for n in range(size)
    }
    return serve(
        routes | {f"/w?do=edit&id={n}": page(text=f"Sign in to edit {n}", title="Edit") for n in range(size)}
    )


@pytest.mark.parametrize("workers", [0, 2], ids=["single", "swarm"])
def test_a_family_that_is_set_aside_is_named_and_can_be_lifted(serve, opic, workers):
    workers = swarm_flags(workers) if workers else []
    site = wiki(serve)
    result = opic.run("crawl", site.url + "/wiki/0", "-sDOWNLOAD_DELAY=0", *workers)
    rows = opic.rows("--all")
    aside = [url for url, row in rows.items() if row["reason"] == "barren"]
    assert all(row["state"] == "fetched" for url, row in rows.items() if "/wiki/" in url) and len(aside) > 20
    assert f"such as {site.url}/w?do=edit&id=" in result.stderr and "OPIC_MAX_BARREN_PAGES" in result.stderr
    found = opic.run("explain", aside[0], "--json").json()
    assert (
        found["rule"] == "barren" and "do=" in found["family"] and "OPIC_MAX_BARREN_PAGES" in found["remedy"]
    )
    opic.verify()
    opic.run("crawl", "-sDOWNLOAD_DELAY=0", "-sOPIC_MAX_BARREN_PAGES=100", *workers)
    assert {row["state"] for row in opic.rows("--all").values()} == {"fetched"}


def test_a_run_that_ends_on_a_budget_says_what_is_left(serve, opic):
    chance = random.Random(0)
    posts = {f"/post/{n}": page(text=" ".join(words.sentence(chance) for _ in range(8))) for n in range(60)}
    forms = {f"/w?do=edit&id={n}": page(text=f"Sign in to edit {n}", title=f"Edit {n}") for n in range(90)}
    site = serve({"/": page(*forms, *posts)} | posts | forms)
    said = re.search(r"About (\d+) of the 121 queued URLs are", opic.crawl(site.url, max_pages=30).stderr)
    assert int(said[1]) == pytest.approx(len(posts.keys() - set(site.paths)), rel=0.3)
    assert "queued URLs" not in opic.crawl().stderr


def test_pages_that_the_former_rules_excluded_are_reconsidered(serve, opic):
    site = wiki(serve, 30)
    opic.crawl(site.url + "/wiki/0", max_depth=25, deny="id=3$")
    with Store(opic.store, write=True) as store:  # as the release left it: rules and their signature
        record = store.pages[store.index.find(site.url + "/w?do=edit&id=3")]
        assert record.flags & PageFlag.BARRED
        store.set_state(record, State.EXCLUDED, "query_combinations")
        rules = store.catalog.get("rules") | {"deny": ""}
        store.catalog.set("depth_is_meant", False)
        store.catalog.set("rules", rules)
        store.catalog.set("admission", repr([rules, [(), True, "opic", 20], 100, 250]))
    opic.crawl(settings={"OPIC_MAX_BARREN_PAGES": 100})
    assert {row["state"] for row in opic.rows("--all").values()} == {"fetched"}
    assert len(set(site.paths)) == 60 and len(site.paths) <= 63  # a run of alike pages is checked
    with Store(opic.store) as store:
        assert store.catalog.get("rules")["max_depth"] == NO_DEPTH_LIMIT
