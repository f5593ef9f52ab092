"""The work on a page that is done ahead of the store."""

import asyncio

from crawler.run import preparing
from crawler.store.compression import NO_DICTIONARY, Compressor
from crawler.web.outcome import Outcome, Result


def test_pages_that_arrive_together_take_each_step_together(monkeypatch):
    steps, compressor = [], Compressor(NO_DICTIONARY, b"")
    monkeypatch.setattr(preparing, "digest_of", lambda _: steps.append("packed"))
    monkeypatch.setattr(Outcome, "read_passages", lambda *_: steps.append("passages"))
    monkeypatch.setattr(preparing, "sampled_content", lambda *_: steps.append("content"))

    async def prepare_all():
        outcomes = [Outcome(Result.FETCHED, body=b"<p>Text") for _ in range(3)]
        await asyncio.gather(*(preparing.prepare("http://a.test/", one, compressor, 0) for one in outcomes))

    asyncio.run(prepare_all())
    assert steps == ["packed"] * 3 + ["passages"] * 3 + ["content"] * 3
