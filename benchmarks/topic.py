"""On-topic pages among the first 150 of the two manuals, with `topic` and without.

A page is on topic if the manual's own table of contents files it under one of the topic's chapters,
as its chain of "Up" links says. No word of the page has a part in that.
"""

import posixpath
import re
import tempfile
from pathlib import Path

from benchmarks import measure
from practice.manuals import POSTGRESQL, PYTHON
from practice.nginx import Nginx, nginx

BUDGET = 150
TOPICS = {
    "replication": "high-availability logical-replication logicaldecoding replication-origins",
    "authentication": "client-authentication",
    "full text search": "textsearch",
    "triggers": "triggers event-triggers",
    "indexes": "indexes indexam btree gist spgist gin brin hash-index",
    "asyncio networking": "library/ipc",
    "internet protocols": "library/internet",
    "xml html markup": "library/markup",
}

_UP = re.compile(r'<a (?=[^>]*accesskey="[uU]")[^>]*href="([^"#]+)')


def chapters(server: Nginx) -> dict[str, set[str]]:
    """Each page's URL, with its own name and those of the pages above it."""
    found = {}
    for site, root in server.roots.items():
        parents = {}
        for file in root.rglob("*.html"):
            name, up = file.relative_to(root).as_posix(), _UP.search(file.read_text())
            parents[name] = posixpath.normpath(posixpath.join(posixpath.dirname(name), up[1])) if up else name
        for name in parents:
            chain = [name]
            while (parent := parents.get(chain[-1], name)) not in chain:
                chain.append(parent)
            found[f"{site}/{name}"] = {above.removesuffix(".html") for above in chain}
    return found


def crawl(server: Nginx, topic: str) -> set[str]:
    server.clear_log()
    with tempfile.TemporaryDirectory() as directory:
        work = Path(directory)
        measure.run(
            measure.crawl_command(work, server.seeds, f"-amax_pages={BUDGET}", f"-atopic={topic}"), work
        )
    return {hit.url for hit in server.log}


def main() -> None:
    if not (PYTHON.installed and POSTGRESQL.installed):
        print(f"Skipped: apt-get install {PYTHON.package} {POSTGRESQL.package}")
        return
    rows = []
    with nginx({"127.0.0.1": PYTHON.directory, "127.0.0.2": POSTGRESQL.directory}) as server:
        filed, plain = chapters(server), crawl(server, "")
        for topic, names in TOPICS.items():
            wanted = {url for url, above in filed.items() if above & set(names.split())}
            rows.append((topic, len(wanted), len(wanted & plain), len(wanted & crawl(server, topic))))
    totals = ("all", *(sum(column) for column in list(zip(*rows, strict=True))[1:]))
    print(f"On-topic pages among the first {BUDGET} of the two manuals.\n")
    measure.print_table(["topic", "in the manuals", "plain", "with `topic`"], [*rows, totals])


if __name__ == "__main__":
    main()
