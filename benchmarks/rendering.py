"""What each `render` mode costs on a static site whose pages all have scripts: the Python manual."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.measure import SCRIPTS, crawl_command, print_table, run
from practice.loopback import nth_address
from practice.manuals import PYTHON
from practice.nginx import nginx


def main(pages: int = 200) -> None:
    rows = []
    with nginx({nth_address(0): PYTHON.directory}) as server:
        for mode in ("never", "auto", "always"):
            with tempfile.TemporaryDirectory() as name:
                directory = Path(name)
                arguments = f"-arender={mode}", f"-amax_pages={pages}"
                settings = {"CONCURRENT_REQUESTS_PER_DOMAIN": 4, "LOG_LEVEL": "INFO", "LOG_FILE": "log"}
                cost = run(crawl_command(directory, server.seeds, *arguments, **settings), directory)
                stats = (directory / "log").read_text().partition("'opic/renderings': ")[2]
                export = subprocess.check_output([SCRIPTS / "opic", "export"], cwd=directory)
                stored = [json.loads(line)["rendered"] for line in export.splitlines()]
                rows.append(
                    [mode, len(stored), stats.partition(",")[0] or 0, sum(stored), f"{cost.wall:.1f}"]
                )
    print_table(["render", "Pages", "Run in the browser", "Stored as rendered", "Seconds"], rows)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
