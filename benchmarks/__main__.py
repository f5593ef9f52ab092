"""Runs the named benchmarks, or all. Each prints Markdown for docs/performance.md."""

import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

# These measure no time, so two run at once. The longest come first.
UNTIMED = ["ordering", "applications", "search_questions", "versions", "freshness", "topic"]
TIMED = [
    "speed",
    "fast_path",
    "workers",
    "scheduling",
    "scale",
    "soak",
    "swarm",
    "comparing",
    "extraction",
    "analysis",
    "records",
    "search",
    "rendering",
    "serving",
]


def run(name: str) -> bool:
    """Print a benchmark's output in one piece, and return whether it ended well."""
    started = time.monotonic()
    ran = subprocess.run([sys.executable, "-m", f"benchmarks.{name}"], stdout=subprocess.PIPE, text=True)
    minutes = (time.monotonic() - started) / 60
    ending = f"It {'failed after' if ran.returncode else 'took'} {minutes:.1f} minutes."
    print(f"\n## {name.replace('_', ' ').capitalize()}\n\n{ran.stdout}\n{ending}\n", end="", flush=True)
    return not ran.returncode


def main() -> int:
    known = UNTIMED + TIMED
    names = sys.argv[1:] or known
    if unknown := [name for name in names if name not in known]:
        print(f"no benchmark named {unknown[0]}: choose from {', '.join(known)}", file=sys.stderr)
        return 2
    with ThreadPoolExecutor(2) as pool:
        passed = list(pool.map(run, [name for name in names if name in UNTIMED]))
    passed += [run(name) for name in names if name in TIMED]
    return not all(passed)


if __name__ == "__main__":
    sys.exit(main())
