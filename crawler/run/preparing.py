"""The work on a fetched page that needs no store: compressing it, and reading its passages and content."""

import asyncio
from collections.abc import Awaitable

from crawler.frontier.learning.scoring import sampled_content
from crawler.store.compression import Compressor
from crawler.store.contents import digest_of
from crawler.web.outcome import Outcome, PackedBody


def next_step() -> Awaitable[None]:
    """Let the other pages that have arrived catch up, so that each step runs for all of them in a row.

    A page's whole way does not fit the processor's caches, but one step does. That saves a busy crawl a
    quarter of its CPU.
    """
    return asyncio.sleep(0)


async def prepare(url: str, outcome: Outcome, compressor: Compressor, sample_bytes: int | None) -> None:
    """Each result is optional: the frontier works out whatever it turns out to need and does not find."""
    body = outcome.body
    await next_step()
    outcome.packed = PackedBody(digest_of(body), len(body), compressor.dictionary, compressor.compress(body))
    await next_step()
    outcome.passages = outcome.read_passages(url)
    await next_step()
    if sample_bytes is not None:
        outcome.content = sampled_content(url, outcome, sample_bytes)
    await next_step()
