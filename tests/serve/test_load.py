"""What keeps a busy server from falling behind or growing."""

import asyncio

from crawler.analysis.search import indexer
from crawler.serve.backend import Backend
from crawler.store.buffers import Buffers
from crawler.store.store import Store


def test_searches_that_wait_together_share_an_update_of_the_index(opic, serve, monkeypatch):
    opic.crawl(serve({"/": "<title>Bees</title><p>Bees make honey.</p>"}).url)
    updates = []
    monkeypatch.setattr(indexer, "is_indexed", updates.append)  # it never is while pages keep coming

    async def ask():
        backend = Backend(opic.store, {}, shares_private=True)
        async with backend.running():
            found = await asyncio.gather(*(backend.search(words, 5) for words in ["?", *["honey"] * 8]))
            assert [[hit.title for hit, _ in hits] for hits in found] == [[], *[["Bees"]] * 8]
            assert (shared := len(updates)) in (1, 2)
            await backend.search("honey", 5)
            assert len(updates) == shared + 1

    asyncio.run(ask())


def test_a_server_mends_a_damaged_index(opic, serve, start):
    opic.crawl(serve({"/": "<title>Bees</title><p>Bees make honey.</p>"}).url)
    (opic.store / "search.db").write_bytes(b"no database" * 1000)
    assert [hit.title for hit in start().client.search("honey").web] == ["Bees"]


def test_a_writer_keeps_within_its_buffers(tmp_path):
    with Store(tmp_path, create=True, buffers=Buffers(1 << 20, 50, 8000)) as store:
        site_id = store.add_site("http://a.test").id
        for number in range(400):
            store.add_page(site_id, number, f"/{number}")
            if number % 20 == 19:
                store.commit()
                assert len(store.pages.cache) <= 50
                assert store.catalog.value("SELECT total(length(pages)) FROM journal") < 12_000
        assert store.catalog.value("PRAGMA cache_size") == -1024
        with Store(tmp_path) as reader:
            assert [reader.pages[at].fingerprint for at in range(1, 401)] == list(range(400))
