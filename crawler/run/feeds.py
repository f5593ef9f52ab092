"""Keeps a crawl's feeds in step with its store over a stop, a crash and a second run."""

import logging
import lzma
from io import BytesIO
from pathlib import Path
from typing import IO, Any

from scrapy.extensions.feedexport import FileFeedStorage, StdoutFeedStorage
from scrapy.extensions.postprocessing import Bz2Plugin, GzipPlugin, LZMAPlugin
from scrapy.utils.misc import load_object

from crawler import scrapy_compat
from crawler.run.component import Component
from crawler.web.urls import redact

logger = logging.getLogger(__name__)

_COMPRESSOR = "opic_compressor"  # among a feed's options
_LARGEST_PART = 8 << 20


class CompressedParts:
    """A post-processing plugin that writes a whole compressed stream at each flush.

    gzip, bzip2 and xz read streams in a row as one, while a stream that a crash cut short hides all that
    is appended to it.
    """

    def __init__(self, file: IO[bytes], options: dict[str, Any]) -> None:
        self._file = file
        self._options = options
        self._plain = bytearray()

    def write(self, data: bytes) -> int:
        self._plain += data
        if len(self._plain) > _LARGEST_PART:
            self.flush()
        return len(data)

    def flush(self) -> None:
        if self._plain:
            self._write_part()

    def close(self) -> None:
        if not self._file.closed:
            self._write_part()  # even an empty one, as a file of no bytes is not valid

    def _write_part(self) -> None:
        part = BytesIO()
        compressor = self._options[_COMPRESSOR](part, self._options)
        compressor.write(bytes(self._plain))
        compressor.close()
        self._file.write(part.getvalue())
        self._file.flush()
        self._plain.clear()


class FeedGuard(Component):
    """Makes compressed feeds safe from a crash, and warns of any other way in which a feed loses items."""

    def check(self) -> None:
        overwrites, replaced = False, []
        for uri, storage, options in scrapy_compat.open_feeds(self._crawler):
            local = isinstance(storage, FileFeedStorage | StdoutFeedStorage)
            if not local or not _compress_in_parts(options):
                logger.warning(
                    "The feed %s is %s only when the run ends. A crash loses its items, and a resumed crawl "
                    "does not make them again. Write a local file with -o items.jsonl, "
                    "and %s that afterwards.",
                    redact(uri),
                    *(("complete", "process") if local else ("uploaded", "upload")),
                )
            if options.get("overwrite", not local):
                overwrites = True
                if not isinstance(storage, FileFeedStorage) or Path(storage.path).is_file():
                    replaced.append(redact(uri))
        session = self._session
        if self._restart_if_finished(overwrites) or not session.store.totals.count("fetched"):
            return
        if replaced and session.spider_name != "opic":
            replay = "" if session.stock_spider else ", or `opic replay` the stored pages"
            logger.warning(
                "%s is written anew, but the crawl goes on from %s, so it gets only this run's items. "
                "Append with -o, or delete the store to crawl afresh%s.",
                *(", ".join(replaced), session.directory, replay),
            )

    def _restart_if_finished(self, overwrites: bool) -> bool:
        """Return whether the store holds a stock spider's finished crawl."""
        session = self._session
        if not session.stock_spider:
            return False
        saved = session.frontier.requests
        if not saved.round or session.store.totals.count("queued"):
            return False
        if overwrites and not session.settings["JOBDIR"]:
            session.write(saved.forget)
        else:
            logger.warning(
                "The crawl in %s has finished, so this run leaves out the requests that it made. "
                "To make them again, delete that store%s.",
                *(session.directory, "" if session.settings["JOBDIR"] else ", or write the feed with -O"),
            )
        return True


def _compress_in_parts(options: dict[str, Any]) -> bool:
    """Return whether a flush now leaves the feed readable."""
    plugins = [load_object(plugin) for plugin in options.get("postprocessing") or ()]
    if plugins in ([GzipPlugin], [Bz2Plugin]) or (
        plugins == [LZMAPlugin] and options.get("lzma_format") in (None, lzma.FORMAT_XZ)
    ):
        options |= {_COMPRESSOR: plugins[0], "postprocessing": [CompressedParts]}
        return True
    return not plugins
