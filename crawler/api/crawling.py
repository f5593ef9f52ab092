"""`crawl`: a crawl as something to loop over."""

import asyncio
import json
import os
import re
import sys
import weakref
from collections.abc import Iterable, Mapping
from typing import Any, Self

from crawler.api.loop_exit import is_dropped_by_exception
from crawler.api.reader import Page
from crawler.api.run import Run
from crawler.config import values
from crawler.config.options import read_options
from crawler.errors import UsageError
from crawler.service.verdict import Verdict


class _Loop:
    """The iterator over one run. Leaving a loop drops its iterator, and that stops the run.

    An asynchronous generator would not do, as the event loop closes it some time after `break`.
    """

    def __init__(self, run: Run) -> None:
        self._run = run
        weakref.finalize(self, run.close)

    def __del__(self) -> None:
        if self._run.has_page_out and is_dropped_by_exception():
            self._run.take_back()

    def __iter__(self) -> Self:
        return self

    def __aiter__(self) -> Self:
        return self

    def __next__(self) -> Page:
        try:
            if found := self._run.wait():
                return self._run.hand_over(*found)
            raise StopIteration
        except BaseException:
            self._run.close()
            raise

    async def __anext__(self) -> Page:
        try:
            if found := await asyncio.to_thread(self._run.wait):
                return self._run.hand_over(*found)
            raise StopAsyncIteration
        except BaseException:
            await asyncio.to_thread(self._run.close)
            raise


class Crawl:
    """Made by `crawl`. Each `for` or `async for` over it runs the crawl, or resumes it."""

    def __init__(self, job: str, text: bool) -> None:
        self._job = job
        self._text = text
        self._run: Run | None = None
        self._stepped: _Loop | None = None  # the loop of `next`, which no `for` holds

    @property
    def verdict(self) -> Verdict | None:
        """How the last run ended, or None if it has not ended or met an error."""
        return self._run.verdict if self._run else None

    def __iter__(self) -> _Loop:
        loop, self._stepped = self._stepped, None
        if loop is None:
            self._run = Run(self._job, self._text)
            loop = _Loop(self._run)
        return loop

    def __aiter__(self) -> _Loop:
        return self.__iter__()

    def __next__(self) -> Page:
        self._stepped = self.__iter__()
        return next(self._stepped)

    async def __anext__(self) -> Page:
        self._stepped = self.__iter__()
        return await anext(self._stepped)

    def close(self) -> None:
        """Stop the run, if there is one, and wait until the store is closed."""
        self._take_back_on_error()
        self._stepped = None
        if self._run:
            self._run.close()

    async def aclose(self) -> None:
        """As `close`, while the event loop goes on."""
        self._take_back_on_error()
        await asyncio.to_thread(self.close)

    def _take_back_on_error(self) -> None:
        if self._run and sys.exception():
            self._run.take_back()


def crawl(
    seeds: str | os.PathLike[str] | Iterable[str] | None = None,
    *,
    settings: Mapping[str, Any] | None = None,
    text: bool = False,
    workers: int | None = None,
    **arguments: Any,
) -> Crawl:
    """A crawl that yields each new or changed page once it is stored. `text` adds the page's analysis.

    The other keywords are the crawl's arguments, such as `store` and `max_pages`. The crawl runs in a
    child process for as long as a loop runs over it, and the same call resumes it.
    """
    given = {name: value for name, value in {"seeds": seeds, **arguments}.items() if value is not None}
    settings = {**(settings or {}), **({} if workers is None else {"OPIC_WORKERS": workers})}
    job = json.dumps(_plain({"arguments": given, "settings": settings}))
    plain = json.loads(job)
    read_options(plain["settings"], plain["arguments"], {}, plain["settings"])  # fails at the call
    return Crawl(job, text)


def _plain(value: object) -> object:
    """A value as JSON can carry it to the child process."""
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, re.Pattern):
        return values.pattern(value)
    if isinstance(value, Mapping):
        return {_plain(key): _plain(entry) for key, entry in value.items()}
    if isinstance(value, type):
        if value.__module__ == "__main__" or "<locals>" in value.__qualname__:
            raise UsageError(f"the crawl runs in another process, so put {value.__name__} in a module")
        return f"{value.__module__}.{value.__qualname__}"
    if isinstance(value, set | frozenset):
        return sorted(map(_plain, value), key=str)
    if isinstance(value, Iterable) and not isinstance(value, bytes):
        return list(map(_plain, value))
    if hasattr(value, "__index__"):  # such as numpy's integers
        return value.__index__()
    raise UsageError(f"a value of type {type(value).__name__} cannot be passed to the crawl's process")
