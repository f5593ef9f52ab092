"""Joining stores: each URL gets the record of the store that visited it last, with its doc ids translated."""

import shutil
import time
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import asdict
from operator import itemgetter
from pathlib import Path
from typing import Any

from crawler.analysis import selectors
from crawler.analysis.content_changes import apply_rules
from crawler.analysis.tables import own_fields
from crawler.errors import UsageError
from crawler.frontier.config import FrontierConfig, stored_rules
from crawler.frontier.frontier import Frontier
from crawler.store import changes
from crawler.store.catalog import Catalog
from crawler.store.lock import WriterLock
from crawler.store.log_files import copy_log
from crawler.store.permissions import keep_to_owner, private_hosts
from crawler.store.problems import Progress
from crawler.store.store import CATALOG, Store, storage_errors
from crawler.store.tally import total_tally
from crawler.swarm.admin.copying import StoreCopy
from crawler.swarm.admin.old_stores import upgrade_member_store
from crawler.swarm.marker import WORKER, WORKER_STORES

_MERGED = "merged"  # the catalog's entry that says how far each member's log has been copied
_COPIED_ENTRIES = ("spider", "user_agent", "agent", "crawl_file", "intervals")


def merge(directories: Sequence[Path], into: Path, progress: Progress, lock: WriterLock | None = None) -> int:
    """Merge stores, and return the number of visits. A repeated or resumed merge takes only new ones."""
    with storage_errors(into), ExitStack() as stack:
        paths = {path.resolve(): path for path in directories if path.resolve() != into.resolve()}
        if (into / CATALOG).exists():
            with Store(into) as store:
                _refuse_own_requests(store)
                if store.catalog.get(WORKER):
                    raise UsageError(f"{into} is a worker's store: name a new one with --store")
        for path in paths.values():
            upgrade_member_store(path)
        sources = [stack.enter_context(Store(path)) for path in paths.values()]
        for source in sources:
            _refuse_own_requests(source)
        if not sources:
            return 0
        sources.sort(key=lambda source: changes.last(source.catalog))
        return _join(stack.enter_context(Store(into, create=True, lock=lock)), sources, progress)


def merge_local_workers(directory: Path, progress: Progress) -> int:
    """Merge the members' stores that an earlier release left inside a store, and remove them."""
    if not (members := directory / WORKER_STORES).exists():
        return 0
    with storage_errors(directory), ExitStack() as stack:
        stack.callback((lock := WriterLock(directory)).release)
        stores = sorted(path.parent for path in members.glob(f"*/{CATALOG}"))
        count = merge(list(filter(_has_joined, stores)), directory, progress, lock)
        for path in stores:
            (path / CATALOG).unlink()  # first, so that what an interruption leaves is no store
        shutil.rmtree(members)
    return count


def _has_joined(directory: Path) -> bool:
    try:
        with Store(directory) as store:
            return bool(store.catalog.get(WORKER))
    except UsageError:  # its member ended before its first commit
        return False


def _refuse_own_requests(store: Store) -> None:
    spider, is_stock = store.catalog.get("spider", ["", False])
    if is_stock:
        raise UsageError(f"{store.directory} cannot be merged: the spider {spider} makes its own requests")


def _join(store: Store, sources: list[Store], progress: Progress) -> int:
    catalog, latest = store.catalog, sources[-1].catalog
    rules = stored_rules(latest if latest.get(WORKER) or not catalog.get("rules") else catalog)
    frontier = Frontier.offline(store, FrontierConfig(rules))
    _copy_settings(catalog, [source.catalog for source in sources])
    if rules == stored_rules(latest) and latest.get("admission"):
        catalog.set("admission", latest.get("admission"))
    if private := {host for source in sources for host in private_hosts(source)}:
        keep_to_owner(store, private)
    apply_rules(store, rules)
    # An export of this store may be newer than a visit that it gets only now.
    merged_at = time.time() if store.pages.count else 0.0
    total, done, visits = sum(source.pages.count for source in sources), 0, 0
    for source in sources:
        copy = StoreCopy(source, store, frontier, merged_at)
        for step in copy.steps():
            progress("merging", done + step, total)
        done, visits = done + source.pages.count, visits + copy.visits
    taken = catalog.get(_MERGED, {})
    for source in sources:
        if member := source.catalog.get(WORKER):
            copy_log(source.directory, store.directory, taken, f"log {member['id']}")
    catalog.set(_MERGED, taken)
    frontier.close(finished=False)
    return visits


def _copy_settings(catalog: Catalog, sources: list[Catalog]) -> None:
    latest = sources[-1]
    for key in _COPIED_ENTRIES:
        if value := latest.get(key):
            catalog.set(key, value)
    selectors.remember_sites(catalog, selectors.stored(latest).get("sites", {}))
    own_fields.remember(catalog, own_fields.stored(latest))
    for source in sources:
        selectors.remember(catalog, selectors.stored(source))
    # The members of one run count as one crawl, which began with the first of them.
    together = [one for one in sources if one is latest or _is_same_run(one, latest)]
    changes.set_last(
        catalog, min(changes.last(one) for one in together if one is latest or one.get("run")["pages"])
    )
    if runs := [one.get("run") for one in together if one.get("run")]:
        catalog.set("run", _joint_run(runs))


def _is_same_run(one: Catalog, other: Catalog) -> bool:
    runs = [catalog.get("run") or {} for catalog in (one, other)]
    if not all(runs) or not one.get(WORKER):
        return False
    if "number" in runs[1]:
        return bool(runs[0].get("number") == runs[1]["number"])
    return changes.last(one) == changes.last(other)


def _joint_run(runs: list[dict[str, Any]]) -> dict[str, Any]:
    sums = {name: sum(run[name] for run in runs) for name in ("pages", "bytes")}
    start = {
        "started": min(run["started"] for run in runs),
        "history": [],
        "tally": asdict(total_tally(runs)),
    }
    return max(runs, key=itemgetter("updated")) | sums | start
