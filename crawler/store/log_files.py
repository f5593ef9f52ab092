"""`crawl.log` and its older parts. Nothing depends on them, so a user may empty or delete any."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO
from zlib import crc32

CRAWL_LOG = "crawl.log"
LOG_NAMES = (CRAWL_LOG, *(f"{CRAWL_LOG}.{number}" for number in range(1, 5)))  # newest first
LARGEST_LOG = 64 << 20


def append_to_log(directory: Path, lines: bytes) -> None:
    """Add whole lines. A full log is first renamed, and the oldest part is dropped."""
    path = directory / CRAWL_LOG
    with suppress(FileNotFoundError):
        if path.stat().st_size >= LARGEST_LOG:
            for number in reversed(range(1, len(LOG_NAMES))):
                with suppress(FileNotFoundError):
                    (directory / LOG_NAMES[number - 1]).replace(directory / LOG_NAMES[number])
    with path.open("ab") as file:
        file.write(lines)


@contextmanager
def open_logs(directory: Path) -> Iterator[dict[str, BinaryIO]]:
    """The parts that exist, by name and oldest first. All are opened at once, as a crawl may rename them."""
    with ExitStack() as stack:
        logs: dict[str, BinaryIO] = {}
        for name in reversed(LOG_NAMES):
            with suppress(FileNotFoundError):
                logs[name] = stack.enter_context((directory / name).open("rb"))
        yield logs


def copy_log(source: Path, target: Path, taken: dict[str, int], mark: str) -> None:
    """Append the source's new lines to the target's log. `taken` keeps the bytes copied from each part.

    Its keys are `mark` and the checksum of a part's first line, which outlasts the part's name.
    """
    earlier = {key: taken.pop(key) for key in list(taken) if key.startswith(f"{mark} ")}
    unrotated = taken.pop(mark, 0)  # as it was kept before logs had parts
    with open_logs(source) as logs:
        for log in logs.values():
            key = f"{mark} {crc32(log.readline())}"
            taken[key], unrotated = log.seek(taken.get(key) or earlier.get(key, unrotated)), 0
            while lines := b"".join(line for line in log.readlines(1 << 20) if line.endswith(b"\n")):
                append_to_log(target, lines)
                taken[key] += len(lines)
                log.seek(taken[key])  # the last line may have been half written
