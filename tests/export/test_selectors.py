import pytest

from crawler.api import open_store
from crawler.store.store import Store
from tests.support.needs import swarm_flags

PAGE = (
    '<title>Notes</title><meta name="author" content="The clerk"><main><p>Main words.</p></main>'
    '<div id="side"><h2 id="s">Side</h2><p>Side words.</p><p class="ad">Buy rope.</p></div>'
)


def text(cli):
    [row] = cli("export", "--text").json_lines()
    return row["text"].splitlines()


def test_selectors_are_remembered_and_can_be_changed(serve, opic, cli):
    opic.crawl(serve({"/": PAGE}).url, content="#side", remove=".ad", analyse=True)
    opic.crawl(mode="refresh")
    assert "No page is new" in cli("analyse").stdout
    assert text(cli) == ["Side", "Side words."]
    with Store(opic.store) as store:
        assert not {"content", "remove"} & store.catalog.get("rules").keys()
    assert cli("search", "rope", "--json").json() == []
    assert "Analysed 1 page" in cli("analyse", "--remove", "").stdout
    assert len(cli("search", "rope", "--json").json()) == 1
    assert text(cli) == ["Side", "Side words.", "Buy rope."]
    with open_store(opic.store) as store:
        [page] = store.pages(text=True)
    assert (page.author, page.headings, page.analysis_error) == ("The clerk", ((2, "Side", "s"),), None)
    assert "The clerk" in cli("show", page.url).stdout
    cli("verify")


def test_a_swarms_store_keeps_them(serve, opic, cli, tmp_path):
    flags = ["-a", "content=#side", "-s", "DOWNLOAD_DELAY=0", "--markdown", tmp_path]
    opic.run("crawl", serve({"/": PAGE}).url, *swarm_flags(1), *flags)
    assert text(cli) == ["Side", "Side words.", "Buy rope."]
    assert "Main words" not in next(tmp_path.glob("*/index.md")).read_text()


@pytest.mark.parametrize("selector", ["main >", "p::text", "a:nonsense", "p svg|a", "//div"])
def test_a_bad_selector_is_refused(store, cli, selector):
    assert "expected CSS selectors" in cli("analyse", "--content", selector, status=2).stderr


def test_a_bad_selector_is_refused_before_any_request(serve, opic):
    site = serve({"/": PAGE})
    assert "expected CSS selectors" in opic.crawl(site.url, remove="div[", check=False).stderr
    assert not site.log
