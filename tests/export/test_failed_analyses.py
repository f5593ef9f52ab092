"""A failed analysis takes no text out of any export, and its recovery reaches every one."""

import time

import pytest

from crawler.analysis import database, pool
from crawler.analysis.near_duplicates import simhash
from crawler.analysis.page import analyse_page
from crawler.analysis.results import failure
from crawler.store import changes
from crawler.store.store import Store
from tests.export.conftest import SITE, article
from tests.export.test_increments import apply

STORY = f"{SITE}/story"


class Consumer:
    """Keeps rows and chunks up to date by increments, beside a Markdown folder and the search index."""

    def __init__(self, cli, store, folder, filters):
        self.cli, self.store, self.folder, self.filters = cli, store, folder, filters
        self.flags = {"url": ["--fields", "url,title,text,analysis_error"], "id": ["--chunks", 300]}
        self.held = {key: self.export(key) for key in self.flags}

    def export(self, key):
        return {row[key]: row for row in self.cli("export", *self.flags[key], *self.filters).json_lines()}

    def increment(self, key):
        return self.cli("export", *self.flags[key], *self.filters, "--since", "last")

    def crawl(self, word=None):
        with Store(self.store, write=True) as store:
            changes.set_last(store.catalog, time.time())
            if word:
                page = store.pages[store.index.find(STORY)]
                store.contents.put_body(page, article("Story", 9, extra=f"The {word} swims."))
                changes.changed(store.catalog, page, time.time())

    def finds(self, word):
        """In the rows, the chunks, the folder and the index."""
        for key, held in self.held.items():
            apply(held, self.increment(key).json_lines(), key)
        self.cli("export", "--format", "markdown", "-o", self.folder, *self.filters)
        texts = [*self.held.values(), (self.folder / "example.com/story.md").read_text()]
        return [*(word in str(text) for text in texts), STORY in self.cli("search", word).stdout]

    def is_exact(self):
        return all(held == self.export(key) for key, held in self.held.items())


@pytest.fixture
def failing(monkeypatch):
    """The URLs whose analysis times out. Pages are analysed in this process, which is quicker."""
    urls = set()

    def analyse(_, job):
        body, content_type, url, *selectors = pool.msgpack.unpackb(job)
        if url in urls:
            return failure("timeout")
        result = {"analysis_error": None, **analyse_page(body, content_type, url, *selectors)}
        return result | {"simhash": simhash(result["text"])}

    monkeypatch.setattr(pool.Pool, "_analyse", analyse)
    return urls


@pytest.fixture
def consumer(library, cli, tmp_path, failing, request):
    found = Consumer(cli, library, tmp_path / "out", getattr(request, "param", []))
    found.crawl("walrus")
    assert found.finds("walrus") == [True] * 4
    return found


@pytest.mark.parametrize("consumer", [[], ["--language", "en"]], indirect=True)
@pytest.mark.parametrize("retried_by", [None, ["analyse", "--again"]])
def test_the_earlier_text_stays_until_a_retry_succeeds(consumer, failing, cli, retried_by):
    failing.add(STORY)
    consumer.crawl("narwhal")
    cli("compact")
    assert "(timeout 1)" in (said := consumer.increment("url").stderr) and "tried again later" in said
    assert consumer.finds("walrus") == [True] * 4 and consumer.is_exact()
    assert consumer.held["url"][STORY]["analysis_error"] == "timeout"
    failing.clear()
    if retried_by:  # after this run's export, and before the next `last`
        cli(*retried_by)
    consumer.crawl()
    assert consumer.finds("narwhal") == [True] * 4 and consumer.is_exact()
    assert consumer.finds("walrus") == [False] * 4
    for _ in range(2):  # the first may hold the page once more
        consumer.crawl()
        rows = consumer.increment("url").stdout
    assert rows == consumer.increment("id").stdout == ""


def test_a_search_tries_again_by_itself(consumer, failing, cli, caplog):
    failing.add(STORY)
    consumer.crawl("narwhal")
    assert STORY in cli("search", "walrus").stdout and "analysis of 1 page failed" in caplog.text
    failing.clear()
    assert STORY in cli("search", "narwhal").stdout


def test_a_failure_that_is_lost_with_a_damaged_database_is_still_made_good(consumer, failing, library):
    def damage():
        (library / database.NAME).write_bytes(b"x" * 5000)

    failing.add(STORY)
    consumer.crawl("narwhal")
    damage()
    assert consumer.finds("walrus")[1:3] == [True, True]  # these hold it themselves
    failing.clear()
    damage()
    consumer.crawl()
    assert consumer.finds("narwhal") == [True] * 4 and consumer.is_exact()
