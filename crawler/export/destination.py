"""Where an export goes: a file that appears only when it is complete, or a stream."""

import fcntl
import io
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

from crawler.errors import OpicError, UsageError
from crawler.store.files import sync_file

STANDARD_OUTPUT = ("-", "/dev/stdout", "/dev/fd/1")
_DEVICES = ("/dev/fd/", "/proc/")
_DRAFT = ".opic.part"
_BUFFER_BYTES = 1 << 16


@contextmanager
def write_errors(name: str, kind: type[OpicError] = OpicError) -> Iterator[None]:
    """Name the output in an error, which would otherwise be blamed on the store."""
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        raise kind(f"cannot write to {name}: {error.strerror or error}") from error


class _File(io.FileIO):
    label = ""

    def write(self, data: Any) -> int:
        with write_errors(self.label):
            return super().write(data)


@contextmanager
def destination(name: str) -> Iterator[BinaryIO]:
    if name in STANDARD_OUTPUT:
        with _writing(1, "standard output") as file:
            yield file
    elif is_stream(name):
        with _writing(name, name) as file:
            yield file
    else:
        path = Path(os.path.realpath(name))
        _remove_abandoned_drafts(path.parent)
        with _draft(path, name) as (draft, descriptor), _writing(descriptor, name) as file:
            with suppress(OSError):
                draft.chmod(stat.S_IMODE(path.stat().st_mode))
            yield file
            with write_errors(name):
                file.flush()
                sync_file(descriptor)
                draft.replace(path)


def is_stream(name: str) -> bool:
    if name in (*STANDARD_OUTPUT, "/dev/stderr") or name.endswith("/") or name.startswith(_DEVICES):
        return True
    return os.path.exists(name) and not os.path.isfile(name)


@contextmanager
def _draft(path: Path, label: str) -> Iterator[tuple[Path, int]]:
    """A new file beside `path`, and its descriptor. It is locked for as long as its export lives."""
    while True:
        draft = path.with_name(f".{path.name[:50]}.{os.urandom(4).hex()}{_DRAFT}")
        with write_errors(label, UsageError):
            descriptor = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666)
        try:
            with suppress(OSError):  # on a file system without locks no draft is ever taken for abandoned
                fcntl.flock(descriptor, fcntl.LOCK_EX)
            if draft.exists():  # unless another export removed it before it was locked
                yield draft, descriptor
                return
        finally:
            with suppress(OSError):
                draft.unlink()
            os.close(descriptor)


def _remove_abandoned_drafts(directory: Path) -> None:
    """Those of exports that were killed."""
    for draft in filter(os.path.isfile, directory.glob(f".*{_DRAFT}")):
        with suppress(OSError), draft.open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            draft.unlink()


@contextmanager
def _writing(target: str | int, label: str) -> Iterator[BinaryIO]:
    with write_errors(label, UsageError):
        raw = _File(target, "w" if isinstance(target, int) else "a", closefd=isinstance(target, str))
    raw.label = label
    with raw:  # closed first after an error, so that the buffer is dropped and cannot block or fail again
        file = io.BufferedWriter(raw, _BUFFER_BYTES)
        yield file
        file.flush()
