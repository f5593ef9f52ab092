"""Feeding seeds to the frontier, in bounded memory."""

import asyncio
import logging
import os
from base64 import b64encode
from collections.abc import AsyncIterator, Iterator
from importlib.resources.abc import Traversable
from itertools import chain, islice, tee
from typing import BinaryIO, cast

from scrapy.settings import BaseSettings

from crawler.config.options import Options
from crawler.config.paths import packaged_seeds
from crawler.errors import UsageError
from crawler.store.catalog import Catalog
from crawler.web.seeds import Seed, read_seeds, seeds_from_stream
from crawler.web.sweep import sweep_targets
from crawler.web.sweep_probe import sweep
from crawler.web.urls import split

logger = logging.getLogger(__name__)

_BATCH = 250
_UNFINISHED = "unfinished_seeds"
_BAD_LINES_SHOWN = 100


class Seeding:
    """The run's seeds. The first is read at once, so that a useless file is refused before a store exists."""

    def __init__(self, options: Options, settings: BaseSettings) -> None:
        self.logins: dict[str, bytes] = {}  # by site; never saved
        self.bad_lines = 0
        self.done = False
        self._options = options
        self._modules = settings.getlist("SPIDER_MODULES")
        self._targets = sweep_targets(options.sweep) if options.sweep else []
        self._file = os.path.abspath(options.seeds) if os.path.isfile(options.seeds) else ""
        if options.seeds and self._packaged(options.seeds):
            self._file = options.seeds  # by name: the next deploy is another egg
        self._seeds = self._open(options.seeds) if options.seeds else None

    def resume(self, catalog: Catalog) -> None:
        """A file that was being read when the last run ended is read again, unless others are given."""
        unfinished = catalog.get(_UNFINISHED, "")
        if self._seeds is None and unfinished:
            if os.path.isfile(unfinished) or self._packaged(unfinished):
                self._file, self._seeds = unfinished, self._open(unfinished)
            else:
                logger.warning("The last run stopped while reading %s: give the seeds again", unfinished)
        catalog.set(_UNFINISHED, self._file)

    def finished(self, catalog: Catalog) -> None:
        catalog.set(_UNFINISHED, "")

    def first_sites(self, most: int) -> Iterator[str]:
        """The sites of the first seeds, which are still given afterwards."""
        if self._seeds is None:
            return iter(())
        self._seeds, ahead = tee(self._seeds)
        return (split(seed.url)[0] for seed in islice(ahead, most))

    def skip_sweep(self) -> None:
        self._targets = []

    async def given(self) -> AsyncIterator[list[Seed]]:
        while self._seeds and (batch := list(islice(self._seeds, _BATCH))):
            for seed in batch:
                if seed.credentials:
                    self._remember_login(seed.url, seed.fallback, seed.credentials)
            yield batch
            await asyncio.sleep(0)

    async def swept(self) -> AsyncIterator[list[Seed]]:
        options = self._options
        async for url in sweep(self._targets, options.sweep_rate, options.download_delay, options.user_agent):
            yield [Seed(url, None, None)]

    def _open(self, spec: str) -> Iterator[Seed]:
        try:
            seeds = self._read(file) if (file := self._packaged(spec)) else read_seeds(spec, self._skip)
        except UsageError as error:
            places = " or ".join(map(str, packaged_seeds(self._modules, spec)))
            if places and str(error).startswith("no seeds file"):
                raise UsageError(f"{error}, nor at {places}") from None
            raise
        return chain([next(seeds)], seeds)

    def _packaged(self, spec: str) -> Traversable | None:
        if os.path.exists(spec):
            return None
        return next((file for file in packaged_seeds(self._modules, spec) if file.is_file()), None)

    def _read(self, file: Traversable) -> Iterator[Seed]:
        with file.open("rb") as stream:
            yield from seeds_from_stream(cast(BinaryIO, stream), str(file), self._skip)

    def _skip(self, complaint: str) -> None:
        self.bad_lines += 1
        if self.bad_lines <= _BAD_LINES_SHOWN:
            logger.warning("Skipped %s", complaint)

    def _remember_login(self, url: str, fallback: str | None, credentials: tuple[str, str]) -> None:
        site = split(url)[0]
        for name in {site, site.replace("http://", "https://", 1), split(fallback or url)[0]}:
            self.logins[name] = b"Basic " + b64encode(":".join(credentials).encode())
