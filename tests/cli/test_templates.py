import pytest

from crawler.analysis import pagerank
from tests.cli.stores import A, B, build, page


@pytest.mark.parametrize("slice_links", [7, 10_000])
def test_template_links_can_be_discounted(cli, opic, monkeypatch, slice_links):
    monkeypatch.setattr(pagerank, "_SLICE_LINKS", slice_links)
    urls, licence, guide = [f"{A}/{n}" for n in range(20)], f"{A}/licence", f"{A}/guide"
    links = {url: [licence, guide] if n % 2 else [licence] for n, url in enumerate(urls)}
    links |= {licence: [], guide: [], f"{B}/": [licence]}
    build(opic.store, [*urls, f"{B}/"], {url: page(url, targets) for url, targets in links.items()})

    assert cli("top", "1", "--json").json()[0]["url"] == licence
    best = cli("top", "2", "--discount-templates", "--json").json()
    assert [row["url"] for row in best] == [guide, licence]  # the other site's link still counts
    assert {row["pagerank"] for row in cli("export").json_lines()} == {None}
    assert cli("rank", "--discount-templates", "--json").json()["links"] == 11
    assert cli("top", "2", "--by", "pagerank", "--json").json() == best


def test_an_empty_store_has_no_templates(cli, opic):
    build(opic.store, [], {})
    assert "No page" in cli("top", "--discount-templates").stdout
