"""A folder with a Markdown file for each page, kept equal to the export.

A file's front matter starts with a checksum of its path and its other bytes. Only a file whose checksum
holds is replaced or removed, so there is no list of files that an interruption could leave behind.
"""

import errno
import fcntl
import json
import os
import stat
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from hashlib import sha256
from pathlib import Path

from crawler.errors import OpicError, UsageError
from crawler.export.destination import is_stream, write_errors
from crawler.export.file_names import SUFFIX, file_name
from crawler.export.rows import Row, is_unknown
from crawler.store.store import CATALOG

_FRONT_MATTER = ("url", "title", "description", "language", "author", "published", "modified", "canonical")
FIELDS = (*_FRONT_MATTER, "markdown", "analysis_error")
_OPENING = b"---\nopic_checksum: "
_DRAFT = ".opic-draft"
_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW


@dataclass
class FileCounts:
    written: int = 0
    unchanged: int = 0
    removed: int = 0
    blocked: list[str] = field(default_factory=list)  # paths where something else is in the way


def check(name: str) -> None:
    """Refuse a name that cannot be the folder, before any work."""
    if os.path.isdir(name):
        if os.path.exists(os.path.join(name, CATALOG)):
            raise UsageError(f"{name} is a store; choose another directory for the Markdown")
    elif not name or is_stream(name.rstrip("/")) or name.lower().endswith((SUFFIX, ".markdown")):
        raise UsageError("Markdown is written as a file for each page, so name a directory for it")
    nearest = next(path for path in (Path(name), *Path(name).absolute().parents) if os.path.lexists(path))
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise UsageError(f"cannot write to {name}: {nearest} is not a writable directory")


def write(rows: Iterable[Row], directory: str) -> FileCounts:
    """Write the rows that have text, and then remove the files of pages that are not among the rows."""
    counts, names = FileCounts(), set()
    with _locked(directory) as root:
        for row in rows:
            if row["markdown"] is not None:
                names.add(name := file_name(row["url"]))
            if row["markdown"] is not None and not is_unknown(row):
                with write_errors(os.path.join(directory, name)):
                    _update(root, name, _signed(name, _document(row)), counts)
        with write_errors(directory):
            counts.removed = _remove_others(root, names)
    return counts


def _document(row: Row) -> bytes:
    lines = [f"{name}: {_quoted(row[name])}" for name in _FRONT_MATTER if row[name]]
    return "\n".join([*lines, "---", "", row["markdown"], ""]).encode(errors="replace")


def _quoted(text: str) -> str:
    """A YAML string on one line. It holds no `---`, at which simple readers would split the file."""
    quoted = json.dumps(text.encode(errors="replace").decode(), ensure_ascii=False).replace("---", r"--\x2d")
    return "".join(letter if letter.isprintable() else f"\\U{ord(letter):08x}" for letter in quoted)


def _signed(name: str, document: bytes) -> bytes:
    checksum = sha256(os.fsencode(name) + b"\0" + document).hexdigest()[:16]
    return b'%s"%s"\n%s' % (_OPENING, checksum.encode(), document)


def _own_content(folder: int, name: str) -> bytes | None:
    """The bytes of a file that is just as an export wrote it at this path; None for anything else."""
    base = os.path.basename(name)
    if not stat.S_ISREG(os.lstat(base, dir_fd=folder).st_mode):
        return None
    with open(os.open(base, os.O_RDONLY | os.O_NOFOLLOW, dir_fd=folder), "rb") as file:
        if (opening := file.read(len(_OPENING))) != _OPENING:
            return None if opening else b""  # a power cut can leave a new file empty
        data = opening + file.read()
    return data if data == _signed(name, data.split(b"\n", 2)[-1]) else None


def _update(root: int, name: str, data: bytes, counts: FileCounts) -> None:
    *folders, base = name.split("/")
    try:
        with _opened(root, folders) as folder:
            before: bytes | None = b""
            with suppress(FileNotFoundError):
                before = _own_content(folder, name)
            if before is None:
                counts.blocked.append(name)
            elif before == data:
                counts.unchanged += 1
            else:
                draft = os.open(_DRAFT, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666, dir_fd=root)
                with open(draft, "wb") as file:
                    file.write(data)
                os.replace(_DRAFT, base, src_dir_fd=root, dst_dir_fd=folder)
                counts.written += 1
    except OSError as error:
        if error.errno not in (errno.ENOTDIR, errno.ELOOP):  # a file or a link where a folder belongs
            raise
        counts.blocked.append(name)


def _remove_others(root: int, names: set[str]) -> int:
    removed = 0
    for path, folders, files, folder in os.fwalk(dir_fd=root):
        folders[:] = [name for name in folders if not name.startswith(".")]
        before = removed
        for base in files:
            name = f"{path}/{base}".removeprefix("./")
            with suppress(FileNotFoundError, PermissionError):
                if base.endswith(SUFFIX) and name not in names and _own_content(folder, name):
                    os.unlink(base, dir_fd=folder)
                    removed += 1
        with suppress(OSError):  # up to the first folder that is not empty
            while removed > before and path != ".":
                os.rmdir(path, dir_fd=root)
                path = os.path.dirname(path)
    return removed


@contextmanager
def _opened(root: int, folders: Sequence[str]) -> Iterator[int]:
    """Open a folder below the root, making it if need be and following no symbolic link."""
    with ExitStack() as stack:
        for name in folders:
            with suppress(FileExistsError):
                os.mkdir(name, dir_fd=root)
            stack.callback(os.close, root := os.open(name, _FOLDER, dir_fd=root))
        yield root


@contextmanager
def _locked(directory: str) -> Iterator[int]:
    def remove_draft() -> None:
        with suppress(OSError):
            os.unlink(_DRAFT, dir_fd=root)

    with ExitStack() as stack:
        with write_errors(directory, UsageError):
            os.makedirs(directory, exist_ok=True)
            stack.callback(os.close, root := os.open(directory, os.O_RDONLY))
            try:
                fcntl.flock(root, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise OpicError(f"another export is writing to {directory}") from None
        remove_draft()
        stack.callback(remove_draft)
        yield root
