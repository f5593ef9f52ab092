import random

import networkx
import pytest

from crawler.analysis import pagerank
from crawler.store.store import Store
from tests.cli.stores import A, B, build, page


@pytest.mark.parametrize("seed", range(4))
def test_agrees_with_networkx(cli, opic, monkeypatch, seed):
    monkeypatch.setattr(pagerank, "_SLICE_LINKS", 50 if seed % 2 else 10_000)
    chance = random.Random(seed)
    urls = [f"{site}/{number}" for site in (A, B) for number in range(40)]
    outside = [f"http://outside.test/{number}" for number in range(15)]
    seeds = [*urls[:3], urls[-1]]
    links = {url: chance.sample(urls + outside, chance.choice([0, 1, 3, 9])) for url in urls[:-10] + seeds}
    links[urls[0]] = [*urls[:30], outside[0]]
    links[urls[1]] = outside[:2]
    build(opic.store, seeds, {url: page(url, targets) for url, targets in links.items()})
    whole = networkx.DiGraph(links).subgraph(urls)
    graph = whole.subgraph(set(seeds).union(*(networkx.descendants(whole, url) for url in seeds)))
    expected = networkx.pagerank(graph, tol=1e-12, max_iter=1000)

    found = cli("rank", "--json").json()
    assert (found["nodes"], found["links"], found["saved"]) == (len(graph), len(graph.edges), True)
    ranks = {row["url"]: row["pagerank"] for row in cli("export", "--all").json_lines() if row["pagerank"]}
    assert ranks == pytest.approx(expected, rel=1e-5)
    sums = {site: sum(rank for url, rank in expected.items() if url.startswith(site)) for site in (A, B)}
    sites = {row["site"]: row["siterank"] for row in cli("sites", "--json").json() if row["siterank"]}
    assert sites == pytest.approx(sums) and list(sites) == sorted(sums, key=sums.get, reverse=True)
    best = cli("top", "10", "--by", "pagerank", "--json").json()
    assert [row["url"] for row in best] == [row["url"] for row in found["pages"]]
    cli("verify")


def test_ranks_are_shown_but_not_saved_during_a_crawl(cli, store):
    with Store(store, write=True):
        text = cli("rank").stdout
    assert "not saved" in text and f"{A}/hub" in text
    assert {row["pagerank"] for row in cli("export").json_lines()} == {None}


def test_an_empty_store(cli, opic):
    build(opic.store, [], {})
    assert cli("rank", "--json").json()["nodes"] == 0
    assert cli("top", "--json").json() == cli("sites", "--json").json() == cli("export").json_lines() == []
    assert "No page" in cli("top").stdout and "0 sites" in cli("status").stdout
