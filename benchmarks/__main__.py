"""Runs the named benchmarks, or all. Each prints Markdown for docs/performance.md."""

import subprocess
import sys

NAMES = [
    "ordering",
    "applications",
    "topic",
    "freshness",
    "versions",
    "comparing",
    "extraction",
    "analysis",
    "records",
    "search",
    "search_questions",
    "rendering",
    "serving",
    "speed",
    "fast_path",
    "workers",
    "scheduling",
    "scale",
    "soak",
    "swarm",
]


def main() -> int:
    names = sys.argv[1:] or NAMES
    if unknown := [name for name in names if name not in NAMES]:
        print(f"no benchmark named {unknown[0]}: choose from {', '.join(NAMES)}", file=sys.stderr)
        return 2
    failed = 0
    for name in names:
        print(f"\n## {name.replace('_', ' ').capitalize()}\n", flush=True)
        failed |= subprocess.call([sys.executable, "-m", f"benchmarks.{name}"]) != 0
    return failed


if __name__ == "__main__":
    sys.exit(main())
