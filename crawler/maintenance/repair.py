"""Repairing a damaged store: what is derived is rebuilt, and what is lost is queued to be fetched again."""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from crawler.errors import StoreDamagedError, UsageError
from crawler.frontier.admission import LISTED_RULES, StoredRoots
from crawler.frontier.bloom import SeenFilter
from crawler.frontier.seed_answers import seed_root
from crawler.maintenance.repair_files import make_openable
from crawler.store.contents import digest_key
from crawler.store.files import HEADER_SIZE
from crawler.store.free_list import FreeList
from crawler.store.index import fingerprint
from crawler.store.lock import WriterLock, no_backups
from crawler.store.problems import Progress
from crawler.store.records import NO_DIGEST, STATE_NAMES, Page, PageFlag, Site, SiteFlag, State
from crawler.store.schema import sort_key
from crawler.store.store import BLOOM, CATALOG, PAGES, REPAIRING, Store, storage_errors
from crawler.web.depth import one_deeper

_LOST_SITE = "http://lost.invalid"
_BATCH = 8000


def repair(directory: Path, progress: Progress) -> list[str]:
    """Return what was done. A repair that is cut short keeps the store closed until it is run again."""
    if not (directory / CATALOG).exists() and not (directory / PAGES).exists():
        raise UsageError(f"there is no store at {directory.absolute()}; name one with --store")
    with storage_errors(directory), no_backups(directory):
        lock = WriterLock(directory)
        try:
            done = make_openable(directory, progress)
            with Store(directory, write=True, lock=lock, repairing=True) as store:
                done += _Repair(store, progress).run()
        finally:
            lock.release()
    return done


class _Repair:
    """One repair of an open store. `run` returns what it did, as lines for the user."""

    def __init__(self, store: Store, progress: Progress) -> None:
        self._store = store
        self._execute = store.catalog.execute
        self._progress = progress
        self._labels = len(store.labels)
        self._done: Counter[str] = Counter()
        self._rebuilt: set[int] = set()
        self._referrers: set[int] = set()

    def run(self) -> list[str]:
        store = self._store
        self._execute("CREATE TEMP TABLE extents (start INTEGER PRIMARY KEY, size INTEGER, owner INTEGER)")
        self._drop_orphan_rows()
        for site_id in self._walk("sites", store.sites.count):
            self._repair_site(site_id)
        for doc_id in self._walk("pages", store.pages.count):
            self._repair_page(doc_id)
        if self._rebuilt:
            self._find_referrers()
        totals = store.totals
        totals.counts, totals.duplicates, totals.body_bytes = {}, 0, 0
        cash = sum(self._enter(store.pages[doc_id]) for doc_id in self._walk("queue", store.pages.count))
        if totals.virtual < 0 or totals.minted != totals.virtual + cash:
            totals.minted = max(totals.minted, cash)
            totals.virtual = totals.minted - cash
            self._done["cash balances restored"] += 1
        self._execute("REPLACE INTO site_queue SELECT site_id, 0, max(place) FROM queue GROUP BY site_id")
        for doc_id in store.versions.doc_ids():
            self._repair_versions(store.pages[doc_id])
        self._rebuild_holes()
        store.commit()
        store.summarise()
        self._rebuild_filter()
        self._store.catalog.delete(REPAIRING)
        lines = [f"{what}: {count:,}" for what, count in self._done.items()]
        return [*lines, "rebuilt the queue, free list, duplicate index, totals and Bloom filter"]

    def _walk(self, step: str, total: int) -> Iterator[int]:
        for record_id in range(1, total + 1):
            yield record_id
            if record_id % _BATCH == 0 or record_id == total:
                self._store.commit()
                self._progress(step, record_id, total)

    def _drop_orphan_rows(self) -> None:
        store = self._store
        for table in ("urls", "links", "changes", "versions", "requests", "fingerprints", "postponed"):
            self._execute(f"DELETE FROM {table} WHERE doc_id NOT BETWEEN 1 AND ?", (store.pages.count,))
        for table in ("sites", "robots", "sitemaps", "tallies"):
            self._execute(f"DELETE FROM {table} WHERE site_id NOT BETWEEN 1 AND ?", (store.sites.count,))
        self._execute("DELETE FROM sites WHERE typeof(name) != 'text'")

    def _repair_site(self, site_id: int) -> None:
        store = self._store
        site = store.sites.read(site_id)
        if site is None:
            site = Site(site_id)
            self._done["site records rebuilt"] += 1
        for state in STATE_NAMES:
            setattr(site, state, 0)
        if site.reason >= self._labels:
            site.reason = 0
        if store.catalog.value("SELECT 1 FROM sitemaps WHERE site_id = ? AND waiting", (site_id,)):
            site.flags |= SiteFlag.SITEMAPS
        if site.flags & SiteFlag.SITEMAPS:
            self._execute("INSERT INTO site_queue VALUES (?, 0, 0)", (site_id,))
        self._execute(
            "INSERT OR IGNORE INTO sites VALUES (?, ?)", (site_id, f"http://lost-{site_id}.invalid")
        )
        store.sites.put(site)

    def _repair_page(self, doc_id: int) -> None:
        store = self._store
        page = store.pages.read(doc_id)
        if page and (page.state >= len(State) or not 1 <= page.site_id <= store.sites.count):
            page = None
        row = self._execute(
            "SELECT site_id, fingerprint, CAST(path AS BLOB) FROM urls WHERE doc_id = ?", (doc_id,)
        ).fetchone()
        site_id, mark, path = row or (0, 0, None)
        known = page or Page(doc_id, site_id, mark, depth=1)
        path = (path or b"").decode(errors="replace")
        name = store.catalog.value("SELECT name FROM sites WHERE site_id = ?", (known.site_id,))
        matches = name and fingerprint(f"{name}{path}") == known.fingerprint
        earlier = "SELECT 1 FROM urls WHERE site_id = ? AND fingerprint = ? AND path = ? AND doc_id < ?"
        if not matches or store.catalog.value(earlier, (known.site_id, known.fingerprint, path, doc_id)):
            self._replace_with_marker(known)
            return
        if (site_id, mark) != (known.site_id, known.fingerprint):
            self._execute("DELETE FROM urls WHERE doc_id = ?", (doc_id,))
            store.index.add_page(known, path)
        if page is None:
            self._rebuilt.add(doc_id)
            self._queue_again(store.pages.put(known), "record")
            return
        if page.depth == 0:
            StoredRoots(store.catalog).add(seed_root(page, f"{name}{path}"))
        if damage := self._damage(page):
            self._queue_again(store.pages.put(page), damage)

    def _damage(self, page: Page) -> str | None:
        """Name the part that is damaged, if any, and take it out of the record."""
        store, part = self._store, None
        if max(page.reason, page.media_type) >= self._labels:
            page.reason, page.media_type, part = 0, 0, "record"
        if page.cash < 0 or max(page.referrer, page.points_to, page.canonical) > store.pages.count:
            page.cash, page.referrer, page.canonical, part = max(page.cash, 0), 0, 0, "record"
        try:
            if not all(1 <= target <= store.pages.count for target in store.index.links(page.id)):
                part = "links"
        except StoreDamagedError:
            part = "links"
        try:
            if page.headers_at:
                store.contents.check_headers(page)
        except StoreDamagedError:
            part = "headers"
        try:
            if page.body_at:
                owner = 0 if page.points_to else page.id
                self._execute(
                    "INSERT INTO extents VALUES (?, ?, ?)"
                    " ON CONFLICT (start) DO UPDATE SET owner = max(owner, excluded.owner)",
                    (page.body_at, store.contents.check_body(page), owner),
                )
            elif page.state == State.FETCHED:
                part = "body"
        except StoreDamagedError:
            page.body_at, page.length, page.digest, part = 0, 0, NO_DIGEST, "body"
        return part

    def _queue_again(self, page: Page, part: str) -> None:
        """A whole body stays until the new one comes. The headers go, so that no 304 can answer."""
        page.state, page.reason, page.attempts, page.headers_at = State.QUEUED, 0, 0, 0
        if not page.flags & PageFlag.ASSET:
            page.flags &= ~PageFlag.BARRED
        if not page.body_at:
            page.points_to = 0
        self._store.index.set_links(page.id, ())
        self._store.pages.dirty.add(page)
        self._done[f"pages queued again for their {part}"] += 1

    def _replace_with_marker(self, page: Page) -> None:
        """Ids are never reused, so a page without a URL leaves a marker; its referrer finds it anew."""
        store, path = self._store, f"/{page.id}"
        marker = Page(page.id, store.site_named(_LOST_SITE).id, fingerprint(_LOST_SITE + path), depth=1)
        marker.state, marker.reason, marker.flags = (
            State.EXCLUDED,
            store.labels.number("lost"),
            PageFlag.BARRED,
        )
        for table in ("urls", "links", "changes", "versions", "requests", "postponed"):
            self._execute(f"DELETE FROM {table} WHERE doc_id = ?", (page.id,))
        store.index.add_page(store.pages.put(marker), path)
        self._rebuilt.add(page.id)
        self._referrers.add(page.referrer)
        if page.flags & PageFlag.SEED:
            self._done["seeds lost (give the seeds again when resuming)"] += 1
        self._done["URLs lost, to be found again from the pages that link to them"] += 1

    def _find_referrers(self) -> None:
        """Give rebuilt records their depth back, and find who links to a lost URL."""
        store = self._store
        for doc_id in self._walk("links", store.pages.count):
            for target in map(store.pages.__getitem__, self._rebuilt.intersection(store.index.links(doc_id))):
                source = store.pages[doc_id]
                depth = source.depth if source.state == State.REDIRECTED else one_deeper(source.depth)
                if target.state == State.EXCLUDED:
                    if source.state == State.REDIRECTED or not target.referrer:
                        self._referrers.add(doc_id)
                elif target.referrer and target.depth <= depth:
                    continue
                target.depth, target.referrer = max(depth, 1), doc_id
                store.pages.dirty.add(target)

    def _enter(self, page: Page) -> int:
        """Enter a page in everything that is derived from it, and return its cash."""
        store, execute = self._store, self._execute
        if page.id in self._referrers and page.state in (State.FETCHED, State.REDIRECTED):
            self._queue_again(page, "links")
        store.tally(page, 1)
        store.totals.body_bytes += page.length
        if page.headers_at:
            execute(
                "INSERT INTO extents VALUES (?, ?, 0)", (page.headers_at, store.contents.check_headers(page))
            )
        if page.body_at:
            self._enter_body(page)
        if page.flags & PageFlag.SEED:
            store.sites[page.site_id].flags |= SiteFlag.SEED
        if page.flags & PageFlag.IN_QUEUE:
            execute("INSERT INTO queue VALUES (?, ?)", (page.site_id, sort_key(page.rank, page.id)))
        elif page.state == State.QUEUED or page.flags & PageFlag.REVISIT:
            execute("INSERT OR IGNORE INTO postponed VALUES (?, 0)", (page.id,))
        if page.state == State.EXCLUDED and store.labels[page.reason] in LISTED_RULES:
            execute("INSERT INTO forbidden VALUES (?, ?)", (page.site_id, page.id))
        return page.cash

    def _enter_body(self, page: Page) -> None:
        store = self._store
        # Where the original is lost, its first duplicate inherits the body.
        self._execute("UPDATE extents SET owner = ? WHERE start = ? AND NOT owner", (page.id, page.body_at))
        owner = store.catalog.value("SELECT owner FROM extents WHERE start = ?", (page.body_at,))
        page.points_to = 0 if owner == page.id else owner
        store.pages.dirty.add(page)
        if page.points_to:
            self._execute("INSERT INTO duplicates VALUES (?, ?)", (owner, page.id))
            store.contents.count_duplicate(page, 1)
        else:
            self._execute("INSERT INTO originals VALUES (?, ?)", (digest_key(page), page.id))

    def _repair_versions(self, page: Page) -> None:
        """Keep the versions that can be read, and those that wait for the page's lost body to come again."""
        store, kept = self._store, []
        try:
            versions = store.versions.of(page.id)
        except StoreDamagedError:
            versions = []
            self._done["pages whose earlier versions were lost"] += 1
        neighbour = store.contents.body(page) if page.body_at else None
        for version in versions:
            try:
                size = len(store.content_file.read_packed(version.at, version.key))
                if neighbour is not None or not version.base:
                    neighbour = store.versions.read(version, neighbour or b"").body
            except StoreDamagedError:
                neighbour = b""  # those that were compressed against it cannot be read either
                self._done["earlier versions lost"] += 1
            else:
                self._execute("INSERT INTO extents VALUES (?, ?, 0)", (version.at, size))
                kept.append(version)
        store.versions.save(page.id, kept)

    def _rebuild_holes(self) -> None:
        holes, end = [], HEADER_SIZE
        for start, size in self._execute("SELECT start, size FROM extents ORDER BY start"):
            if start > end:
                holes.append((end, start - end))
            end = max(end, start + size)
        self._store.catalog.many("INSERT INTO holes VALUES (?, ?)", holes)
        self._store.content_file.space = FreeList(end, holes)

    def _rebuild_filter(self) -> None:
        with suppress(FileNotFoundError):
            (self._store.directory / BLOOM).unlink()
        seen = SeenFilter(self._store)
        while seen.covered < self._store.pages.count:
            seen.catch_up()
        seen.save()
