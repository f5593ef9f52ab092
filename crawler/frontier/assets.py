"""Assets in the frontier: what pages need to be shown is queued ahead of every page.

An asset is a page record with the flag ASSET. It is also BARRED, and so gets no cash, until a link inside the
scope leads to it. `Discovery.choose_role` says when such a link makes it a page.
"""

from collections.abc import Sequence

from crawler.errors import StoreDamagedError
from crawler.frontier import admission, priority_ranges
from crawler.frontier.config import FrontierConfig
from crawler.frontier.discovery import Discovery
from crawler.frontier.page_queue import PageQueue
from crawler.store.assets import needed_by, set_needed
from crawler.store.records import Page, PageFlag, State
from crawler.store.store import Store
from crawler.store.unused_assets import UNUSED, remove_unused_assets
from crawler.web.depth import one_deeper
from crawler.web.links import is_html
from crawler.web.urls import MAX_URL_LENGTH

_UNREAD = "unread for assets"  # a catalog entry: the range of doc ids whose stored bodies are still to read
_MOST_STORED_ASSETS = 10_000
_RECORDS_A_STEP, _BODIES_A_STEP = 2000, 10
_MOST_REMEMBERED = 200_000
_ASSET_BACKLOG = 20  # assets that another site may have waiting before the pages that need them slow down
_LONGEST_ASSET_WAIT = 300.0


class Assets:
    """Queues the assets that pages need, and slows a site whose pages outrun their assets."""

    def __init__(self, store: Store, config: FrontierConfig, queue: PageQueue, discovery: Discovery) -> None:
        self._store = store
        self._config = config
        self._queue = queue
        self._discovery = discovery
        self._queued_at: dict[int, float] = {}  # in this run; a failed revisit leaves no time in the record
        self._unread = range(0)
        self._swept_at = 0.0
        if config.rules.assets:
            self._unread = range(*store.catalog.get(_UNREAD, [1, store.pages.count + 1]))
            self._save_unread()
        else:
            store.catalog.delete(_UNREAD)
        self._refresh_started = (store.catalog.get("refresh") or {}).get("started", 0.0)

    @property
    def has_unread(self) -> bool:
        """Whether pages that were stored with `assets` off are still to be read for theirs."""
        return bool(self._unread)

    def read_stored(self, now: float) -> None:
        """Queue the assets of a few more of those pages."""
        from crawler.web.assets import assets_of

        store, bodies = self._store, 0
        for doc_id in self._unread[:_RECORDS_A_STEP]:
            self._unread = self._unread[1:]
            if not (page := store.pages[doc_id]).body_at:
                continue
            try:
                head, body = store.contents.headers(page), store.contents.body(page)
            except StoreDamagedError:
                continue  # `opic verify --repair` has it fetched again
            urls = assets_of(store.index.url(page), head, body, is_asset=bool(page.flags & PageFlag.ASSET))
            self.follow(page, urls[:_MOST_STORED_ASSETS], now)
            if (bodies := bodies + 1) == _BODIES_A_STEP:
                break
        self._save_unread()

    def remove_unused_daily(self, now: float) -> None:
        """For a continuous crawl. A refresh removes them as it ends."""
        if abs(now - self._swept_at) > self._config.sitemap_seconds:
            self._swept_at = now
            remove_unused_assets(self._store)

    def follow(self, page: Page, urls: Sequence[str], now: float) -> None:
        """Queue what a page or an asset that was just fetched needs."""
        if not self._config.rules.assets and not urls:
            return
        kept = [url for url in urls if len(url) <= MAX_URL_LENGTH]
        if len(kept) < len(urls):
            self._discovery.count_dropped("url_length", len(urls) - len(kept))
        assets = [self.need(page, url, now) for url in kept]
        set_needed(self._store, page, assets, now)
        self._keep_pace(page, assets, now)

    def revisit(self, page: Page, now: float) -> None:
        """A page that has not changed may need assets that have."""
        if self._config.rules.assets:
            assets = needed_by(self._store, page)
            for asset in assets:
                self._need_known(page, asset, now)
            self._keep_pace(page, assets, now)

    def need(self, page: Page, url: str, now: float) -> Page:
        """The record of a URL that the page needs, which is queued if it is new or due."""
        asset, is_new = self._discovery.seen.find_or_add(url)
        if is_new:
            asset.flags |= PageFlag.BARRED
            asset.depth, asset.referrer = one_deeper(page.depth), page.id
            self._admit(page, asset, url, now)
        else:
            self._need_known(page, asset, now)
        return asset

    def _need_known(self, page: Page, asset: Page, now: float) -> None:
        store = self._store
        for _ in range(admission.MOST_ASSET_HOPS):
            if asset.flags & PageFlag.ASSET or asset.state != State.REDIRECTED:
                break
            asset = store.pages[asset.points_to]
        if not asset.flags & PageFlag.ASSET:
            if self._may_become_asset(asset):
                self._admit(page, asset, store.index.url(asset), now)
        elif asset.state == State.EXCLUDED:
            reason = store.labels[asset.reason]
            if reason in (UNUSED, admission.OTHER_WORKER) or (
                reason == "asset_chain" and _hops_after(page) < asset.hops
            ):
                self._admit(page, asset, store.index.url(asset), now)
        elif asset.state == State.QUEUED:
            self._queue.moved.add(asset)  # a run with `assets` off may have ranked it as a page
        elif not asset.flags & PageFlag.REVISIT and self._is_due(asset, now):
            asset.flags |= PageFlag.REVISIT
            self._note_queued(asset, now)
            self._queue.push(asset)

    def _may_become_asset(self, page: Page) -> bool:
        """Whether a URL that is known as a page has not been fetched as one, and may never be."""
        if page.body_at or is_html(self._store.labels[page.media_type]):
            return False
        if page.state == State.QUEUED:
            return not page.flags & PageFlag.SEED
        return page.state == State.EXCLUDED and self._store.labels[page.reason] in admission.PAGE_RULES

    def _admit(self, page: Page, asset: Page, url: str, now: float) -> None:
        self._store.set_asset(asset, True)
        asset.hops = _hops_after(page)
        self._note_queued(asset, now)
        self._discovery.admit_asset(asset, url)

    def _is_due(self, asset: Page, now: float) -> bool:
        """An asset is asked for once in a refresh, and once a shortest interval in a continuous crawl."""
        if self._config.mode == "refresh":
            return asset.last_visit < self._refresh_started and asset.id not in self._queued_at
        asked_at = max(asset.last_visit, self._queued_at.get(asset.id, 0.0))
        return self._config.mode == "continuous" and abs(now - asked_at) >= self._config.intervals.shortest

    def _note_queued(self, asset: Page, now: float) -> None:
        if len(self._queued_at) >= _MOST_REMEMBERED:
            self._queued_at.clear()
        self._queued_at[asset.id] = now

    def _keep_pace(self, page: Page, assets: Sequence[Page], now: float) -> None:
        """Make a page's site wait for another that is behind with its assets, unless that one fails."""
        store, politeness, wait = self._store, self._config.politeness, 0.0
        for site_id in {asset.site_id for asset in assets if asset.state == State.QUEUED} - {page.site_id}:
            other = store.sites[site_id]
            if other.queued > _ASSET_BACKLOG and not other.failure_score:
                pace = politeness.site_delay(other, store.index.site_name(site_id))
                behind = self._queue.count(site_id, priority_ranges.ASSETS) - _ASSET_BACKLOG
                wait = max(wait, behind * max(pace, other.latency / politeness.concurrency))
        if wait > 0:
            site = store.sites[page.site_id]
            site.ready_at = max(site.ready_at, now + min(wait, _LONGEST_ASSET_WAIT))
            store.sites.dirty.add(site)

    def _save_unread(self) -> None:
        self._store.catalog.set(_UNREAD, [self._unread.start, self._unread.stop])


def _hops_after(page: Page) -> int:
    return page.hops + 1 if page.flags & PageFlag.ASSET else 0
