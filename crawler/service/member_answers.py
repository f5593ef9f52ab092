"""What a member's store can say of a URL, for a command that asks the whole swarm."""

from contextlib import ExitStack
from dataclasses import asdict
from pathlib import Path
from typing import Any

from crawler.service.listing import PageFilter, every_page
from crawler.service.store_backend import StoreBackend
from crawler.store.store import storage_errors


def answer(directory: Path, topic: str, url: str) -> Any:
    """The topics are "explain", "links_to" and "linked_from". The last two give lists of URLs."""
    with storage_errors(directory), ExitStack() as resources:
        backend = StoreBackend(directory, resources)
        if topic == "explain":
            return asdict(backend.explain(url))
        if not backend.knows(url):
            return []
        return [row["url"] for row in every_page(backend, PageFilter.parse({topic: url}))]
