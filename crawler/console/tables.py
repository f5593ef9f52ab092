"""The console's tables of records, and their changed values. Each function reads whole sites, and blocks."""

from pathlib import Path

from crawler.analysis.tables.database import TABLES
from crawler.console.query import Query
from crawler.export.exporting import Export
from crawler.export.options import ExportOptions
from crawler.export.records import RecordQuery, changed_values, scanned
from crawler.export.rows import Row
from crawler.service.backend import Target
from crawler.service.lookup import known_page, typed_since
from crawler.store.problems import Progress
from crawler.store.store import Store

_SMALL_SITE = 2000  # pages, which are read without being asked for
_KEPT_SITES = 8


class Tables:
    """Keeps its answers until the store's pages may have changed. Call one method at a time."""

    def __init__(self, target: Target) -> None:
        self._target = target
        self._state: object = None
        self._found: list[Row] | None = None
        self._values: dict[tuple[int, str], dict[str, list[Row]]] = {}  # by site and time, then by URL

    def found(self, query: Query, progress: Progress) -> Row:
        with self._target.open_store() as store:
            self._forget_if_changed(store)
            if self._found is None:
                with scanned(store, RecordQuery(), progress) as records:
                    self._found = records.described()
        return {"tables": self._found}

    def values(self, query: Query, progress: Progress) -> Row:
        """A page's values that have changed. They are null until `asked` for, unless that is quick."""
        with self._target.open_store() as store:
            self._forget_if_changed(store)
            url, page = known_page(store, query.get("url", ""))
            if (key := (page.site_id, query.get("since", ""))) not in self._values:
                is_small = store.sites[page.site_id].fetched <= _SMALL_SITE
                if "asked" not in query and not (is_small and (store.directory / TABLES.name).exists()):
                    return {"values": None}
                if len(self._values) == _KEPT_SITES:
                    del self._values[next(iter(self._values))]
                since = typed_since(store, key[1])
                self._values[key] = changed_values(store, since, progress, frozenset(key[:1]))
        return {"values": [_as_text(change) for change in self._values[key].get(url, [])]}

    def write_csv(self, path: Path, query: Query, progress: Progress) -> Row:
        options = ExportOptions(output=str(path), records=query.get("table", ""))
        options.check()
        with self._target.open_store() as store:
            return {"written": Export(store, options, frozenset(), None, lambda _: None).run(progress)}

    def _forget_if_changed(self, store: Store) -> None:
        totals = store.totals
        state = store.catalog.get("run", {}).get("updated"), totals.body_bytes, totals.count("fetched")
        if state != self._state:
            self._state, self._found, self._values = state, None, {}


def _as_text(change: Row) -> Row:
    return change | {side: None if change[side] is None else str(change[side]) for side in ("from", "to")}
