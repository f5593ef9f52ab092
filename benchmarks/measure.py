"""Running a command and measuring what it cost."""

import os
import subprocess
import sysconfig
import tempfile
import time
from collections.abc import Iterable, Sequence
from pathlib import Path
from statistics import median
from typing import NamedTuple

ROOT = Path(__file__).resolve().parent.parent
SCRIPTS = Path(sysconfig.get_path("scripts"))


class Cost(NamedTuple):
    cpu: float  # user and system seconds, start-up included
    wall: float
    memory: int  # peak resident bytes


def environment() -> dict[str, str]:
    """This process's variables without its proxies, and with the project importable."""
    variables = {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")}
    return variables | {"PYTHONPATH": str(ROOT)}


def run(command: Sequence[object], cwd: Path, allowed: Sequence[int] = (0,)) -> Cost:
    words, started = [str(word) for word in command], time.monotonic()
    with tempfile.TemporaryFile() as output:
        process = subprocess.Popen(words, cwd=cwd, env=environment(), stdout=output, stderr=output)
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode not in allowed:
            output.seek(0)
            said = output.read()[-3000:].decode(errors="replace")
            raise RuntimeError(f"{' '.join(words)} exited with {process.returncode}:\n{said}")
    return Cost(usage.ru_utime + usage.ru_stime, time.monotonic() - started, usage.ru_maxrss * 1024)


def crawl_command(directory: Path, seeds: Iterable[str], *more: object, **settings: object) -> list[object]:
    """`opic crawl` into `directory/crawl-data`, with no delay unless one is given."""
    (directory / "seeds.txt").write_text("\n".join(seeds) + "\n")
    flags = [f"-s{name}={value}" for name, value in ({"DOWNLOAD_DELAY": 0} | settings).items()]
    return [SCRIPTS / "opic", "crawl", "seeds.txt", *flags, *more]


def ratio(rounds: Sequence[tuple[float, float]]) -> str:
    """The ratio of two medians, with the range of the rounds' own ratios. Each round is a pair of figures."""
    above, below = zip(*rounds, strict=True)
    each = [one / other for one, other in rounds]
    return f"{median(above) / median(below):.2f} ({min(each):.2f} to {max(each):.2f})"


def print_table(heading: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    for row in (heading, ["---"] * len(heading), *rows):
        print("| " + " | ".join(map(str, row)) + " |")
    print(flush=True)
