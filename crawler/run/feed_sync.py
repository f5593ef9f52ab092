"""Puts a crawl's feeds on the disk ahead of each commit, so that no committed page can lose its items."""

import os
from contextlib import suppress
from pathlib import Path

from scrapy import signals
from scrapy.crawler import Crawler
from scrapy.extensions.feedexport import FeedSlot, FileFeedStorage

from crawler import scrapy_compat
from crawler.store.files import sync_path
from crawler.store.store import Store


class FeedSync:
    """The feeds are flushed on the event loop. The commit's own thread waits for the disk."""

    def __init__(self, crawler: Crawler, store: Store) -> None:
        self._crawler = crawler
        self._closed: list[object] = []  # the storages of batches that have ended since the last commit
        self._due: list[Path] = []
        self._sizes: dict[Path, int] = {}  # as last synced
        store.before_commit.append(self._flush)
        store.before_persist.append(self._sync)
        crawler.signals.connect(self._note_closed, signals.feed_slot_closed)

    def _note_closed(self, slot: FeedSlot) -> None:
        self._closed.append(slot.storage)

    def _flush(self) -> None:
        scrapy_compat.flush_feeds(self._crawler)
        storages = [*self._closed, *(storage for _, storage, _ in scrapy_compat.open_feeds(self._crawler))]
        self._due = [Path(one.path) for one in storages if isinstance(one, FileFeedStorage)]
        self._closed.clear()

    def _sync(self) -> None:
        sizes = {}
        for path in filter(os.path.isfile, self._due):
            with suppress(FileNotFoundError, PermissionError):  # a consumer may take a batch away
                sizes[path] = path.stat().st_size
                if sizes[path] != self._sizes.get(path):
                    sync_path(path)
                if path not in self._sizes:
                    sync_path(path.parent)
        self._sizes = sizes
