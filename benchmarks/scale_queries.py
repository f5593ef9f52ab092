"""What a small answer costs in a small store and in a large one.

Usage: python -m benchmarks.scale_queries SMALL_STORE LARGE_STORE
"""

import os
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path

from benchmarks.measure import SCRIPTS, print_table, run
from crawler.analysis.results import originals
from crawler.analysis.value import quick_best_pages
from crawler.service import families
from crawler.service.listing import PageFilter
from crawler.service.store_backend import StoreBackend
from crawler.store.store import Store

_CHANGES = 1000
_SITE_URLS = 200
_RUNS = 3


def _since(directory: Path) -> float:
    """A time after which about `_CHANGES` pages were stored."""
    with Store(directory) as store:
        return float(
            store.catalog.value("SELECT at FROM changes ORDER BY touched DESC LIMIT 1 OFFSET ?", (_CHANGES,))
        )


def _site(directory: Path) -> str:
    """The site that has nearest to `_SITE_URLS` URLs."""
    with Store(directory) as store:
        sizes = [
            size for _, block in store.sites.scan() for size in (block["queued"] + block["fetched"]).tolist()
        ]
        return store.index.site_name(min(range(len(sizes)), key=lambda at: abs(sizes[at] - _SITE_URLS)) + 1)


def _commands(directory: Path) -> dict[str, float]:
    since, export = f"{_since(directory):f}", ["export", "-o", os.devnull]
    commands = {
        "top -n 20": ["top", "-n", "20"],
        "top -n 20 --by value": ["top", "-n", "20", "--by", "value"],
        "sites": ["sites"],
        "changes --since TIME": ["changes", "--since", since],
        "export --top 1000": [*export, "--top", "1000"],
        "export --all --site SITE": [*export, "--all", "--site", _site(directory)],
        "export --since TIME": [*export, "--since", since],
    }
    return {
        f"`opic {label}`": min(
            run([SCRIPTS / "opic", *words, "--store", directory], directory).cpu for _ in range(_RUNS)
        )
        for label, words in commands.items()
    }


def _calls(directory: Path) -> dict[str, float]:
    """The parts of running programs, each with the opening of the store."""
    since, site = _since(directory), _site(directory)
    with Store(directory) as store:
        newest = store.index.url(store.pages[store.pages.count])

    def rankings(stack: ExitStack) -> object:
        backend = StoreBackend(directory, stack)
        return backend.top(20, "quick_value", lambda *_: None), backend.sites(50)

    def listing(wanted: PageFilter) -> Callable[[ExitStack], object]:
        return lambda stack: StoreBackend(directory, stack).list_pages(wanted, "", 50)

    def summary(stack: ExitStack) -> object:
        store = stack.enter_context(Store(directory))
        return quick_best_pages(store, 5), families.summary_lines(store)

    calls: dict[str, Callable[[ExitStack], object]] = {
        "the console's rankings": rankings,
        "a list of queued pages": listing(PageFilter(state="queued")),
        "a list of a site's pages": listing(PageFilter(site=site)),
        "the console's sites": lambda stack: StoreBackend(directory, stack).site_table().page("scope", 0, 50),
        "the links to a page, with a search of all links": listing(PageFilter(links_to=newest)),
        "live analysis, finding its pages": lambda stack: [
            *originals(stack.enter_context(Store(directory)), since)
        ],
        "the closing summary's best pages and families": summary,
    }
    return {label: min(_cpu(call) for _ in range(_RUNS)) for label, call in calls.items()}


def _cpu(call: Callable[[ExitStack], object]) -> float:
    started = time.process_time()
    with ExitStack() as stack:
        call(stack)
    return time.process_time() - started


def print_queries(stores: Sequence[Path]) -> None:
    small, large = (_commands(store) | _calls(store) for store in stores)
    headings = []
    for directory in stores:
        with Store(directory) as store:
            headings.append(f"{store.pages.count:,} URLs")
    print_table(
        ["CPU, s", *headings, "ratio"],
        [
            [label, f"{cpu:.3f}", f"{large[label]:.3f}", f"{large[label] / cpu:.2f}"]
            for label, cpu in small.items()
        ],
    )


if __name__ == "__main__":
    print_queries([Path(name).absolute() for name in sys.argv[1:]])
