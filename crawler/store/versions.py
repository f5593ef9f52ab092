"""Earlier copies of pages, each compressed against the copy that followed it."""

import logging
import struct
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import takewhile
from typing import NamedTuple
from zlib import crc32

from crawler.errors import StoreDamagedError
from crawler.store import changes
from crawler.store.catalog import Catalog
from crawler.store.contents import Contents, body_key
from crawler.store.files import checked, checksummed
from crawler.store.page_store import PageStore
from crawler.store.records import Page, PageFlag, State
from crawler.web.scope import Rules

logger = logging.getLogger(__name__)

MOST_VERSIONS = 1000
LIMIT = "versions"  # the catalog's entry

_ROW = struct.Struct("<QI16sIdIdBHH")
SPARE = 1  # in a version's flags: it repeats a later copy, or differs from the next only in tokens and times
_FLAGS = PageFlag.NOINDEX | PageFlag.RENDERED | PageFlag.AS_FIRST_SEEN


@dataclass(frozen=True, slots=True, kw_only=True)
class Copy:
    """A page's response, and the time for which its content was the page's."""

    head: bytes
    body: bytes
    digest: bytes
    first_seen: float
    last_seen: int
    ended: float = 0.0  # 0 for the current copy
    next_state: int = State.FETCHED
    status: int = 200
    flags: int = 0

    def had_lapsed(self, moment: float) -> bool:
        """Whether the page had lost this copy by then, and no other had taken its place."""
        return self.next_state != State.FETCHED and self.ended <= moment


class Ending(NamedTuple):
    """How a page's copy comes to be a version."""

    at: float
    next_state: int
    is_slight: bool = False  # only tokens and times have changed
    is_return: Callable[[Copy], bool] | None = None  # whether the new body shows what that copy did


class Version(NamedTuple):
    """The catalog's note of an earlier copy. Its entry in the page store is the headers, then the body."""

    at: int
    base: int  # the key of the body that it is compressed against, or 0
    digest: bytes
    head_length: int
    first_seen: float
    last_seen: int
    ended: float
    next_state: int
    status: int
    flags: int

    @property
    def key(self) -> int:
        return crc32(self.digest)


class Versions:
    """A page's versions are a chain, newest first. Each needs only the body before it in the chain, and the
    first needs the page's own body, so the oldest can be dropped without touching the rest.
    """

    def __init__(self, catalog: Catalog, contents: Contents, file: PageStore) -> None:
        self._catalog = catalog
        self._contents = contents
        self._file = file

    @property
    def limit(self) -> int:
        return int(self._catalog.get(LIMIT, Rules.versions))

    def of(self, doc_id: int) -> list[Version]:
        if not self._catalog.has("versions"):
            return []
        blob = self._catalog.value("SELECT list FROM versions WHERE doc_id = ?", (doc_id,))
        rows = b"" if blob is None else checked(blob, f"the versions of page {doc_id}")
        return [Version(*row) for row in _ROW.iter_unpack(rows)]

    def doc_ids(self) -> Iterator[int]:
        """The pages that have versions."""
        if self._catalog.has("versions"):
            yield from (row[0] for row in self._catalog.walk("versions", "NULL"))

    def save(self, doc_id: int, versions: Sequence[Version]) -> None:
        if versions:
            blob = checksummed(b"".join(_ROW.pack(*version) for version in versions))
            self._catalog.execute("REPLACE INTO versions VALUES (?, ?)", (doc_id, blob))
        else:
            self._catalog.execute("DELETE FROM versions WHERE doc_id = ?", (doc_id,))

    def copies(self, page: Page, skips_damage: bool = False) -> list[Copy]:
        """The page's own copy, if it has one, and then its versions.

        With `skips_damage`, a copy that cannot be read is left out, and so are those that need it.
        """
        versions, copies, neighbour = self.of(page.id), [], None
        for version in [None] * bool(page.body_at) + versions:
            if version and version.base and neighbour is None:
                continue  # it waits for a lost body to be fetched again
            try:
                copies.append(
                    self.read(version, neighbour or b"") if version else self._current(page, versions)
                )
                neighbour = copies[-1].body
            except StoreDamagedError:
                if not skips_damage:
                    raise
                neighbour = None
        return copies

    def read(self, version: Version, neighbour: bytes) -> Copy:
        data = self._file.unpack(self._file.read_packed(version.at, version.key), neighbour)
        head, body = data[: version.head_length], data[version.head_length :]
        if self._contents.digest(body) != version.digest:
            raise StoreDamagedError("an earlier version has another digest than its row")
        return Copy(
            head=head,
            body=body,
            digest=version.digest,
            first_seen=version.first_seen,
            last_seen=version.last_seen,
            ended=version.ended,
            next_state=version.next_state,
            status=version.status,
            flags=version.flags,
        )

    def supersede(self, page: Page, body: bytes, ending: Ending | None, digest: bytes = b"") -> None:
        """Call before a page gets another body, or loses its own. With an `ending`, its copy is kept.

        For a page that has no body, the new one's `digest` may be given in its place.
        """
        if not (versions := self._readable(page.id)) and not page.body_at:
            return
        digest = digest or (self._contents.digest(body) if body else b"")
        key, limit = crc32(digest) if digest else 0, self.limit
        is_fitting = not versions or versions[0].base in (0, key)
        if is_fitting and not ending:
            return
        try:
            old = self._contents.body(page) if page.body_at else b""
            if ending and ending.is_return and versions and (old or not versions[0].base):
                self._mark_return(versions, old, ending.is_return)
            if ending and page.body_at and limit:
                copy = self._current(page, versions)
                flags = copy.flags | SPARE * ending.is_slight
                copy = replace(copy, ended=ending.at, next_state=ending.next_state, flags=flags)
                versions.insert(0, self._write(copy, body, key))
            elif not is_fitting and limit:
                self._rebase(versions, 0, self.read(versions[0], self._contents.body(page)), body, key)
        except StoreDamagedError:
            lost = list(takewhile(lambda version: version.base not in (0, key), versions))
            message = "Page %d had a damaged copy, which is lost with %d earlier ones; run `opic verify`"
            logger.warning(message, page.id, len(lost))
            self._free(lost)
            del versions[: len(lost)]
        self._make_room(versions, body, digest, limit)
        self.save(page.id, versions)

    def rewrite(self, page: Page, copies: Sequence[Copy]) -> None:
        """Make these copies, newest first, the page's only versions."""
        self._free(self._readable(page.id))
        versions, neighbour, key = [], b"", 0
        if copies and page.body_at:
            neighbour, key = self._contents.body(page), body_key(page)
        for copy in copies[: self.limit]:
            versions.append(self._write(copy, neighbour, key))
            neighbour, key = copy.body, versions[-1].key
        self.save(page.id, versions)

    def trim(self, page: Page) -> None:
        """Drop the versions beyond the limit, which may have been lowered."""
        if len(versions := self.of(page.id)) > self.limit:
            self._make_room(
                versions, self._contents.body(page) if page.body_at else b"", page.digest, self.limit
            )
            self.save(page.id, versions)

    def _mark_return(self, versions: list[Version], body: bytes, is_return: Callable[[Copy], bool]) -> None:
        with suppress(StoreDamagedError):
            if not versions[0].flags & SPARE and is_return(self.read(versions[0], body)):
                versions[0] = versions[0]._replace(flags=versions[0].flags | SPARE)

    def _make_room(self, versions: list[Version], body: bytes, digest: bytes, limit: int) -> None:
        """Drop spare versions and repeats before any other. The newest stays, for the last change's diff."""
        while len(versions) > limit:
            seen, spare = {digest}, []
            for at, version in enumerate(versions):
                spare += [at] * bool(version.flags & SPARE or version.digest in seen)
                seen.add(version.digest)
            if limit and spare == [0] and len(versions) == limit + 1:
                return
            at = spare[-1] if limit and spare and spare[-1] else len(versions) - 1
            try:
                self._bridge(versions, at, body)
            except StoreDamagedError:
                at = len(versions) - 1
            self._free([versions.pop(at)])

    def _bridge(self, versions: list[Version], at: int, body: bytes) -> None:
        """Let the version after this one do without it."""
        if at + 1 < len(versions) and versions[at + 1].base:
            for version in versions[:at]:
                body = self.read(version, body).body
            copy = self.read(versions[at + 1], self.read(versions[at], body).body)
            self._rebase(versions, at + 1, copy, body, versions[at - 1].key)

    def _rebase(self, versions: list[Version], at: int, copy: Copy, neighbour: bytes, base: int) -> None:
        self._free([versions[at]])
        versions[at] = self._write(copy, neighbour, base)

    def _current(self, page: Page, versions: Sequence[Version]) -> Copy:
        follows = versions and versions[0].next_state == State.FETCHED
        try:
            head = self._contents.headers(page)
        except StoreDamagedError:
            head = b""  # the body is still worth keeping, and the chain needs it
        return Copy(
            head=head,
            body=self._contents.body(page),
            digest=page.digest,
            first_seen=versions[0].ended if follows else changes.changed_at(self._catalog, page),
            last_seen=page.last_visit,
            status=page.status,
            flags=page.flags & _FLAGS,
        )

    def _write(self, copy: Copy, neighbour: bytes, base: int) -> Version:
        file, data, key = self._file, copy.head + copy.body, crc32(copy.digest)
        entry = file.pack(data, key, file.compression.newest)
        if base and len(delta := file.pack_against(neighbour, data, key)) < len(entry):
            entry = delta
        else:
            base = 0
        times = copy.first_seen, copy.last_seen, copy.ended
        place = file.write_packed(entry), base, copy.digest, len(copy.head)
        return Version(*place, *times, copy.next_state, copy.status, copy.flags)

    def _readable(self, doc_id: int) -> list[Version]:
        """A damaged row must not stop a crawl; `verify` reports the space that it leaves unowned."""
        with suppress(StoreDamagedError):
            return self.of(doc_id)
        return []

    def _free(self, versions: Sequence[Version]) -> None:
        for version in versions:
            self._file.free(version.at, version.key)
