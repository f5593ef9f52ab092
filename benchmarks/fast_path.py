"""What `crawler/scrapy_fast_path.py` saves: CPU seconds of a whole crawl on nginx, with and without it."""

import argparse
import sys
import tempfile
from pathlib import Path
from statistics import median

from benchmarks.measure import crawl_command, print_table, run
from benchmarks.speed import WORKLOADS, new_authority, served

_OPIC = "import sys; from crawler.cli import main; sys.exit(main())"
_PROGRAMS = {
    "with": _OPIC,
    "without": f"import crawler.scrapy_fast_path as fast; fast.TESTED_VERSIONS = (); {_OPIC}",
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workload", choices=WORKLOADS, default="web")
    parser.add_argument("--rounds", type=int, default=3, help="of each, in turn (default: 3)")
    args = parser.parse_args()
    seconds: dict[str, list[float]] = {name: [] for name in _PROGRAMS}
    with tempfile.TemporaryDirectory(prefix="fast-path-") as directory:
        scratch = Path(directory)
        with served(WORKLOADS[args.workload], new_authority(scratch), scratch) as server:
            for _ in range(args.rounds):
                for name, program in _PROGRAMS.items():
                    own = Path(tempfile.mkdtemp(dir=scratch))
                    words = crawl_command(own, server.seeds)[1:]
                    seconds[name].append(run([sys.executable, "-c", program, *words], own).cpu)
    rows = [
        [name, f"{median(runs):.2f}", ", ".join(f"{one:.2f}" for one in runs)]
        for name, runs in seconds.items()
    ]
    print_table([WORKLOADS[args.workload].title, "median CPU seconds", "each run"], rows)
    print(f"It saves {1 - median(seconds['with']) / median(seconds['without']):.1%}.")


if __name__ == "__main__":
    main()
