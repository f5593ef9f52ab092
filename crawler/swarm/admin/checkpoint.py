"""Saving a swarm's keys to a file, and loading them into any Redis."""

import gzip
import os
import re
import time
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from itertools import chain, islice
from pathlib import Path
from typing import Any

import msgpack

from crawler.errors import OpicError, UsageError
from crawler.store.files import sync_path
from crawler.swarm.admin.loading import loading
from crawler.swarm.admin.upgrading import upgrade_swarm
from crawler.swarm.entries import FORMAT
from crawler.swarm.redis.client import SwarmClient
from crawler.swarm.redis.connection import Command

_MAGIC = "opic checkpoint"
_END = "end"
_HOLD_SECONDS = 10.0
_AT_ONCE = 500
_NOT_SAVED = re.compile(
    rb"\w+\}:(?:charter|beats|generation|present|slots|sync|tokens|told|hold|questions|(?:address|answers):.*)"
)


@contextmanager
def locked(client: SwarmClient) -> Iterator[Callable[[], None]]:
    """Keep the slots' logs as they are. The lock expires unless the yielded function is called often."""
    renewed = time.monotonic()

    def renew(always: bool = False) -> None:
        nonlocal renewed
        if (now := time.monotonic()) - renewed > _HOLD_SECONDS / 4 or always:
            for slot in range(client.partitions):
                client.small("SET", "hold", 1, "EX", int(_HOLD_SECONDS), slot=slot)
            if time.monotonic() - renewed > _HOLD_SECONDS:
                raise OpicError("the swarm moved on while it was being read: try again")
            renewed = now

    try:
        renew(always=True)
        yield renew
        renew(always=True)
    finally:
        with suppress(OpicError):
            client.ask_each("DEL", "hold")


def save(client: SwarmClient, path: Path) -> None:
    """Write a checkpoint. The file appears only when it is complete."""
    metadata, draft = client.require(), path.with_name(f"{path.name}.{os.getpid()}.tmp")
    if metadata["loading"]:
        raise OpicError("the swarm is being loaded")
    try:
        with gzip.open(draft, "wb", compresslevel=1) as file, locked(client) as renew:
            file.write(msgpack.packb([_MAGIC, FORMAT, client.require()]))
            for piece in _pieces(client):
                file.write(msgpack.packb(piece))
                renew()
            file.write(msgpack.packb(_END))
        sync_path(draft)
        draft.replace(path)
    except OSError as error:
        raise OpicError(f"cannot write {path}: {error.strerror}") from None
    finally:
        with suppress(OSError):
            draft.unlink()


def restore(client: SwarmClient, path: Path, replace: bool) -> None:
    for _ in _read(path):  # check the whole file before the existing crawl is dropped
        pass
    pieces = _read(path)
    metadata, prefix = next(pieces), client.every_key[:-1].encode()
    if client.address.partitions not in (None, metadata["partitions"]):
        raise UsageError(f"the checkpoint has {metadata['partitions']} partitions, which cannot change")
    for member in metadata["workers"].values():
        member["joined"] = 0
    with loading(client, metadata, replace):
        while batch := list(islice(pieces, 50)):
            client.redis.ask_all([(command, prefix + name, *values) for name, command, values in batch])
        upgrade_swarm(client, is_restoring=True)


def _pieces(client: SwarmClient) -> Iterator[list[Any]]:
    """Yield a key without its prefix, with a command and values that restore a part of it."""
    redis, skip = client.redis, len(client.every_key) - 1
    keys = (key for key in redis.keys(client.every_key) if not _NOT_SAVED.fullmatch(key[skip:]))
    while batch := list(islice(keys, _AT_ONCE)):
        kinds = redis.ask_all([("TYPE", key) for key in batch])
        reading = [(key, kind, 0) for key, kind in zip(batch, kinds, strict=True)]
        while reading:
            now, reading = reading[:50], reading[50:]
            for (key, kind, _), answer in zip(now, redis.ask_all([_reader(*at) for at in now]), strict=True):
                cursor, writes = _writes(kind, answer)
                yield from ([key[skip:], command, values] for command, values in writes if values)
                if cursor:
                    reading.append((key, kind, cursor))


def _reader(key: bytes, kind: bytes, cursor: Any) -> Command:
    if kind == b"hash":
        return "HSCAN", key, cursor, "COUNT", 1000
    if kind == b"stream":
        return "XRANGE", key, b"(" + cursor if cursor else "-", "+", "COUNT", 100
    return "GET", key


def _writes(kind: bytes, answer: Any) -> tuple[Any, list[tuple[str, list[Any]]]]:
    """Turn a read's answer into the next cursor, if any, and the commands that write it back."""
    match kind:
        case b"hash":
            return answer[0], [("HSET", [*chain.from_iterable(answer[1].items())])]
        case b"stream":
            adds = [("XADD", [at, *chain.from_iterable(fields.items())]) for at, fields in answer]
            return answer and answer[-1][0], adds
    return 0, [("SET", [] if answer is None else [answer])]


def _read(path: Path) -> Iterator[Any]:
    """Yield the metadata, and then the pieces."""
    damaged = UsageError(f"{path} is damaged, cut short, or not a checkpoint")
    try:
        with gzip.open(path) as file:
            items = msgpack.Unpacker(file, max_buffer_size=1 << 30)
            magic, version, metadata = next(items)
            if magic != _MAGIC:
                raise damaged
            if version > FORMAT:
                known = f"this release reads up to {FORMAT}"
                raise OpicError(f"{path} has format {version}, and {known}: upgrade opic")
            yield metadata
            for piece in iter(items.unpack, _END):
                if piece[1] not in ("HSET", "ZADD", "SADD", "RPUSH", "XADD", "SET"):
                    raise damaged
                yield piece
            file.read()  # which reaches the checksum
    except (gzip.BadGzipFile, zlib.error, EOFError, msgpack.UnpackException):
        raise damaged from None
    except (ValueError, TypeError, LookupError, StopIteration):  # whole, but something else
        raise damaged from None
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None
