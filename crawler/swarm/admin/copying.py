"""`StoreCopy`: takes one store's sites and pages into another, where they are newer than its own."""

from array import array
from collections.abc import Iterator

from crawler.errors import StoreDamagedError
from crawler.frontier import admission
from crawler.frontier.frontier import Frontier
from crawler.frontier.learning.stored_models import stored_model
from crawler.frontier.robots_cache import ROBOTS_SECONDS, stored_robots
from crawler.frontier.sitemap_queue import stored_sitemaps
from crawler.frontier.walls.known import copy_walls
from crawler.store import assets, canonicals, changes
from crawler.store.passages import may_be_home
from crawler.store.records import UNIT, Page, PageFlag, SiteFlag, State
from crawler.store.store import Store
from crawler.store.version_merging import add_copies
from crawler.store.visits import Visits
from crawler.web.change_detection import Difference
from crawler.web.outcome import Outcome, PackedBody, Result
from crawler.web.scope import Root

_STEP = 1000
_DIRTY_RECORDS = 150_000
_READ_TRIES = 20
_ELSEWHERE = (admission.OTHER_WORKER, admission.VISITED_BY_OTHER)
_VISIT_COUNTS = ("visits", "changes", "unchanged", "first_visit", "quiet_seconds")
_COPY_FLAGS = PageFlag.NOINDEX | PageFlag.RENDERED | PageFlag.AS_FIRST_SEEN
_SITE_FLAGS = SiteFlag.SEED | SiteFlag.ANSWERED | SiteFlag.RESOLVED | SiteFlag.LOGIN
_SITE_FIELDS = ("address", "latency", "ready_at", "answered_at", "changes", "watched_seconds")


class StoreCopy:
    """Bodies are copied still compressed. The source may belong to a member that is running."""

    def __init__(self, source: Store, store: Store, frontier: Frontier, merged_at: float) -> None:
        self.visits = 0  # that were taken
        self._source, self._store, self._frontier = source, store, frontier
        self._merged_at = merged_at
        self._writer = Visits(store)
        self._ids = array("I", [0])  # by the source's doc ids
        self._dictionaries: dict[int, int | None] = {}
        self._visited_sites: set[int] = set()
        self._has_versions = any(source.versions.doc_ids())
        self._has_assets = any(source.totals.assets().values())

    def steps(self) -> Iterator[int]:
        """Each yields how many of the source's pages are done."""
        source, store = self._source, self._store
        for root in source.catalog.execute("SELECT * FROM roots").fetchall():
            self._frontier.discovery.roots.add(Root(*root))
        store.index.add_seed_addresses(source.index.seed_addresses())
        count = source.pages.count
        self._add_urls()
        for site_id in range(1, source.sites.count + 1):
            self._take_site(site_id)
        for doc_id in range(1, count + 1):
            if doc_id < (theirs := source.pages[doc_id]).canonical <= count:
                self._take(source.pages[theirs.canonical])  # only a page that is in the crawl can be named
            self._take(theirs)
            if doc_id % _STEP == 0:
                self._commit_if_due()
                source.pages.trim_cache()
                yield doc_id
        for site_id in self._visited_sites:
            store.menus.survey(site_id)
            self._commit_if_due()
        for name, links in source.totals.dropped.items():
            store.totals.dropped[name] = max(links, store.totals.dropped.get(name, 0))
        store.commit()

    def _add_urls(self) -> None:
        """Give every URL of the source a doc id here. A new one is left out until its record is taken."""
        source, seen = self._source, self._frontier.discovery.seen
        for doc_id, site_id, path in source.catalog.walk("urls", "site_id, path", len(self._ids) - 1):
            if doc_id > source.pages.count:
                break
            page, is_new = seen.find_or_add(source.index.site_name(site_id) + path)
            if is_new:
                page.depth, page.flags = 0xFFFF, PageFlag.BARRED  # until some store says better
                self._store.set_state(page, State.EXCLUDED, admission.OTHER_WORKER)
            self._ids.append(page.id)
            if doc_id % _STEP == 0:
                self._commit_if_due()

    def _take_site(self, site_id: int) -> None:
        source, store, frontier = self._source, self._store, self._frontier
        theirs, name = source.sites[site_id], source.index.site_name(site_id)
        site = store.site_named(name)
        site.flags |= theirs.flags & _SITE_FLAGS
        store.sites.dirty.add(site)
        if theirs.answered_at > site.answered_at:
            for field in _SITE_FIELDS:
                setattr(site, field, getattr(theirs, field))
            frontier.sitemaps.adopt(site, stored_sitemaps(source.catalog, site_id))
            frontier.learner.models.adopt(name, stored_model(source.catalog, name))
            copy_walls(source.catalog, site_id, store.catalog, site.id)
        if (
            theirs.robots_until > site.robots_until
            and (body := stored_robots(source.catalog, site_id)) is not None
        ):
            frontier.robots.save(site, body, theirs.robots_until - ROBOTS_SECONDS)

    def _take(self, theirs: Page) -> None:
        store = self._store
        page, reason = store.pages[self._ids[theirs.id]], self._source.labels[theirs.reason]
        if store.labels[page.reason] == "deleted":
            return
        if theirs.depth < page.depth or (theirs.depth == page.depth and not page.referrer):
            page.depth, page.hops, page.referrer = theirs.depth, theirs.hops, self._id(theirs.referrer)
        page.flags |= theirs.flags & (PageFlag.SEED | PageFlag.TRY_HTTP)
        page.listed |= theirs.listed
        store.pages.dirty.add(page)
        if theirs.visits and theirs.state != State.QUEUED and reason not in (*_ELSEWHERE, "deleted"):
            self._take_visits(page, theirs)
        elif not page.visits and _standing(theirs, reason) > _standing(page, store.labels[page.reason]):
            self._take_fate(page, theirs, reason)
        if not page.visits and not page.flags & (PageFlag.BARRED | PageFlag.ASSET):
            self._frontier.discovery.ledger.mint(
                page, max(theirs.cash, UNIT * (reason in _ELSEWHERE), page.cash) - page.cash
            )
            self._frontier.queue.moved.add(page)

    def _take_fate(self, page: Page, theirs: Page, reason: str) -> None:
        """For a page that no store so far has visited. What another member was to fetch is queued."""
        self._take_role(page, theirs)
        if theirs.state == State.QUEUED or reason in _ELSEWHERE:
            self._store.set_state(page, State.QUEUED)
            self._frontier.queue.push(page)
        else:
            self._frontier.discovery.exclude(page, reason)

    def _take_role(self, page: Page, theirs: Page) -> None:
        self._store.set_asset(page, bool(theirs.flags & PageFlag.ASSET))
        page.flags = page.flags & ~PageFlag.BARRED | theirs.flags & PageFlag.BARRED

    def _take_visits(self, page: Page, theirs: Page) -> None:
        source, url = self._source, self._store.index.url(page)
        is_other = (theirs.digest, theirs.state) != (page.digest, page.state) and theirs.visits >= page.visits
        # A visit that is dated in the future must not keep out every later one.
        is_newer = not page.visits or page.last_visit < theirs.last_visit + is_other
        is_newer |= theirs.last_visit <= self._frontier.now() < page.last_visit - 1
        if is_newer and (found := self._read(theirs)):
            self._write(page, url, *found)
            self.visits += 1
            self._visited_sites.add(page.site_id)
        if page.visits and (
            (self._has_versions and source.versions.of(theirs.id))
            or (not is_newer and theirs.digest != page.digest)
        ):
            add_copies(self._store, page, url, source.read_copies(theirs)[1])

    def _read(self, theirs: Page) -> tuple[Page, Outcome] | None:
        """The page's record and last response. A running member may have replaced them meanwhile."""
        source = self._source
        for _ in range(_READ_TRIES):
            try:
                outcome = Outcome(
                    Result.FETCHED,
                    source.labels[theirs.reason],
                    theirs.status,
                    source.contents.headers(theirs),
                )
                outcome.body, outcome.packed = self._body(theirs)
                outcome.passages = source.passages.of(theirs) if may_be_home(theirs) else None
                return theirs, outcome
            except StoreDamagedError:
                if source.is_current:
                    raise
                source.reopen()
                self._add_urls()
                theirs = source.pages[theirs.id]
        return None

    def _body(self, theirs: Page) -> tuple[bytes, PackedBody | None]:
        if not theirs.body_at:
            return b"", None
        packed, compression = self._source.contents.packed_body(theirs), self._source.content_file.compression
        if packed.dictionary not in self._dictionaries:
            self._dictionaries[packed.dictionary] = self._store.content_file.compression.adopt(
                compression, packed.dictionary
            )
        if (dictionary := self._dictionaries[packed.dictionary]) is None:
            return self._source.contents.unpack(packed), None
        packed.dictionary = dictionary
        return b"", packed

    def _write(self, page: Page, url: str, theirs: Page, outcome: Outcome) -> None:
        source, store = self._source, self._store
        outcome.media_type, outcome.latency = source.labels[theirs.media_type], theirs.latency_ms / 1000
        outcome.noindex, outcome.rendered = (
            bool(theirs.flags & flag) for flag in (PageFlag.NOINDEX, PageFlag.RENDERED)
        )
        self._frontier.queue.remove(page)
        page.flags &= ~PageFlag.REVISIT
        self._take_role(page, theirs)
        is_first, times = not page.visits, changes.times_of(source.catalog, theirs)
        if theirs.state == State.FETCHED and is_first and times[0]:
            self._write_first_copy(page, url, theirs, outcome)
        elif theirs.state == State.FETCHED:
            self._write_copy(page, url, theirs, outcome, times)
        elif not (page.body_at and theirs.state == State.FAILED and theirs.status not in (404, 410)):
            state = (
                State.GONE
                if page.state in (State.FETCHED, State.GONE) and theirs.state == State.FAILED
                else theirs.state
            )
            self._writer.without_body(
                page,
                State(state),
                outcome,
                times[1] if page.body_at and theirs.visits > 1 else theirs.last_visit,
            )
            page.points_to = self._id(theirs.points_to)
            canonicals.redirected(store, page)
        else:
            return  # a member that had no copy failed to get one
        if is_first and times[0]:
            changes.set_times(store.catalog, page, *times)
        if self._merged_at and (is_first or outcome.changed or page.state != State.FETCHED):
            changes.touched(store.catalog, page, self._merged_at)
        self._take_counts(page, theirs)
        ids, known = self._ids, len(self._ids)
        store.index.set_links(page.id, [ids[at] for at in source.index.links(theirs.id) if at < known])
        if self._has_assets:
            needed = [store.pages[at] for one in assets.needed_by(source, theirs) if (at := self._id(one.id))]
            assets.set_needed(store, page, needed, theirs.last_visit)

    def _write_first_copy(self, page: Page, url: str, theirs: Page, outcome: Outcome) -> None:
        """The usual case, in which there is nothing to compare."""
        store = self._store
        page.flags = page.flags & ~_COPY_FLAGS | theirs.flags & _COPY_FLAGS
        store.contents.put_body(page, outcome.body, outcome.packed)
        store.contents.put_headers(page, outcome.head)
        store.set_state(page, State.FETCHED, outcome.reason)
        page.status, page.latency_ms = theirs.status, theirs.latency_ms
        page.media_type, page.dividend_mark = store.labels.number(outcome.media_type), store.totals.dividend
        store.passages.keep(page, outcome.passages)
        self._take_canonical(page, url, theirs, outcome)

    def _take_canonical(self, page: Page, url: str, theirs: Page, outcome: Outcome) -> None:
        if not page.flags & PageFlag.ASSET:
            if theirs.canonical == theirs.id:
                outcome.canonical = url
            elif named := self._id(theirs.canonical):
                outcome.canonical = self._store.index.url(self._store.pages[named])
                outcome.body = self._writer.body_of(outcome)
            canonicals.record(self._store, page, url, outcome)

    def _write_copy(self, page: Page, url: str, theirs: Page, outcome: Outcome, times: changes.Times) -> None:
        store, digest = self._store, page.digest
        if page.body_at:
            outcome.body = self._writer.body_of(outcome)
        has_watched = page.body_at and theirs.first_visit <= page.last_visit
        if (
            has_watched
            and times[1] < page.last_visit + 1
            and theirs.visits > page.visits
            and times[1] <= changes.changed_at(store.catalog, page)
        ):
            outcome.differences = {digest: Difference()}  # the source has judged all visits since
        at = (
            times[1]
            if has_watched and page.last_visit <= times[1] and not outcome.differences
            else theirs.last_visit
        )
        self._writer.write_page(page, url, outcome, max(at, times[1]))
        outcome.changed = page.digest != digest
        self._take_canonical(page, url, theirs, outcome)

    def _take_counts(self, page: Page, theirs: Page) -> None:
        if theirs.visits >= page.visits:
            for name in _VISIT_COUNTS:
                setattr(page, name, getattr(theirs, name))
            page.history = theirs.history
            self._frontier.discovery.ledger.mint(page, theirs.cash - page.cash)
        page.last_visit, page.speed, page.attempts = theirs.last_visit, theirs.speed, theirs.attempts

    def _id(self, doc_id: int) -> int:
        return self._ids[doc_id] if doc_id < len(self._ids) else 0

    def _commit_if_due(self) -> None:
        """Far less often than in a crawl, as nothing is lost if a merge is cut short."""
        store = self._store
        if len(store.pages.dirty) > _DIRTY_RECORDS or store.content_file.freed_bytes > max(
            store.content_file.space.end // 32, 1 << 20
        ):
            store.commit()


def _standing(page: Page, reason: str) -> int:
    """How much a record without a visit knows. The page's own member has judged it last."""
    if reason == admission.OTHER_WORKER and page.flags & PageFlag.BARRED and not page.flags & PageFlag.ASSET:
        return 0  # it has just been added
    if page.state == State.QUEUED or reason in _ELSEWHERE:
        return 2
    return 1 if reason in ("scope", "max_depth", "not_get") else 3
