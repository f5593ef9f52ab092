"""Moving a single crawl's frontier into a swarm. Its pages' bodies stay in its store."""

import zlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import asdict
from itertools import islice
from typing import Any

from crawler.errors import StoreDamagedError, UsageError
from crawler.frontier.config import FrontierConfig, stored_rules
from crawler.frontier.learning.stored_models import stored_model
from crawler.frontier.robots_cache import ROBOTS_SECONDS, stored_robots
from crawler.frontier.steering import SteeringFiles
from crawler.store.assets import needed_by
from crawler.store.problems import Progress
from crawler.store.records import STATE_NAMES, Page, PageFlag, State
from crawler.store.store import Store
from crawler.store.visits import validators_in
from crawler.swarm.admin.loading import loading
from crawler.swarm.marker import WORKER
from crawler.swarm.redis.client import SwarmClient
from crawler.swarm.redis.keys import KEY_SIZE, page_key, site_byte
from crawler.swarm.redis.records import (
    ASSET,
    POINTS,
    SITE,
    VISIT,
    VISIT_COUNTS,
    VISITED,
    PageRecord,
    digest_mark,
    role_of,
    site_values,
)
from crawler.swarm.redis.shared_steering import SharedSteering
from crawler.swarm.worker.heartbeat import SEED_ADDRESSES
from crawler.swarm.worker.url_checks import UrlChecker
from crawler.web.scope import Rules, type_filter
from crawler.web.seeds import Seed
from crawler.web.urls import canonical

Row = tuple[bytes, Any]  # a key that chooses the partition, and what it is sent

_AT_ONCE = 500


def import_store(store: Store, client: SwarmClient, progress: Progress, replace: bool = False) -> None:
    catalog = store.catalog
    if catalog.get(WORKER):
        raise UsageError(f"{store.directory} is a worker's store: `opic merge` the workers' stores first")
    if catalog.get("spider", ["", False])[1]:
        raise UsageError(f"{store.directory} cannot join a swarm: its spider makes its own requests")
    with loading(client, client.new_metadata() | {"rules": asdict(stored_rules(catalog))}, replace):
        client.create_partitions(rules=catalog.get("admission", False), dividend=store.totals.dividend)
        _Import(store, client, progress).run()


class _Import:
    def __init__(self, store: Store, client: SwarmClient, progress: Progress) -> None:
        self._store = store
        self._client = client
        self._progress = progress
        self._checker = UrlChecker(FrontierConfig(Rules(scope="domain")))
        self._rules = stored_rules(store.catalog)
        self._keeps = type_filter(self._rules.types)
        self._keys = bytearray(KEY_SIZE)  # by doc id
        self._originals: list[Row] = []

    def run(self) -> None:
        store, client, execute = self._store, self._client, self._store.catalog.execute
        for _, site_id, path in store.catalog.walk("urls", "site_id, path"):
            self._keys += page_key(store.index.site_name(site_id) + path)
        self._send("load_sites", map(self._site, range(1, store.sites.count + 1)))
        roots = execute("SELECT * FROM roots")
        self._send("load_roots", ((site_byte(f"http://{root[0]}"), root) for root in roots))
        tallies = execute("SELECT name, key, count FROM tallies JOIN sites USING (site_id)")
        self._send("load_pairs", ((site_byte(at), ["tallies", f"{at} {key}", n]) for at, key, n in tallies))
        self._send("load_pages", self._pages())
        self._send_totals()
        if store.totals.importance_level:
            client.call_all("renormalise", store.totals.importance_level)
        for (address,) in execute("SELECT address FROM seed_addresses"):
            client.shared("SADD", SEED_ADDRESSES, address)
        files, steering = SteeringFiles(store.directory), SharedSteering(client)
        steering.update(lambda _: files.read())
        for batch in files.batches():
            steering.add(files.seeds(batch), batch)

    def _send(self, op: str, rows: Iterable[Row]) -> None:
        remaining = iter(rows)
        while batch := list(islice(remaining, _AT_ONCE)):
            self._client.scatter(op, batch, grows=True)
            originals, self._originals = self._originals, []
            self._client.scatter("load_pairs", originals, grows=True)

    def _send_totals(self) -> None:
        client, totals = self._client, self._store.totals
        amounts = [(0, f"dropped:{limit}", count) for limit, count in totals.dropped.items()]
        for at in range(client.partitions):
            amounts += [
                (at, name, (totals.virtual + at) // client.partitions) for name in ("virtual", "minted")
            ]
        client.redis.ask_all([("HINCRBY", client.key("totals", at), *rest) for at, *rest in amounts])

    def _site(self, site_id: int) -> Row:
        store, site, name = self._store, self._store.sites[site_id], self._store.index.site_name(site_id)
        values = site_values(site) | dict.fromkeys(STATE_NAMES, 0) | {"reason": store.labels[site.reason]}
        if site.witness:
            values["witness_key"] = page_key(store.index.url(store.pages[site.witness]))
        robots = stored_robots(store.catalog, site_id)
        if robots is not None:
            values["robots_at"] = site.robots_until - ROBOTS_SECONDS
        rows = store.catalog.execute("SELECT url, level, waiting FROM sitemaps WHERE site_id = ?", (site_id,))
        sitemaps = {url: [level, abs(waiting)] for url, level, waiting in rows}
        packed_robots = robots is not None and zlib.compress(robots, 1)
        model = stored_model(store.catalog, name)
        learned = [model.events, model.pack()] if model.events else []
        return site_byte(name), [name, SITE.pack(values), packed_robots, sitemaps, *learned]

    def _pages(self) -> Iterator[Row]:
        store = self._store
        for doc_id in range(1, store.pages.count + 1):
            page, key = store.pages[doc_id], self._key(doc_id)
            url, flags = store.index.url(page), page.flags & (PageFlag.SEED | PageFlag.BARRED)
            flags |= VISITED * (page.visits > 0) | POINTS * (page.points_to > 0)
            flags |= ASSET * (page.flags & PageFlag.ASSET > 0)
            assets = b"".join(self._key(asset.id) for asset in needed_by(store, page) if page.body_at)
            values = page.cash, page.history, page.state, flags, page.depth, 0, page.hops, page.attempts
            record = PageRecord(*values, doc_id, self._key(page.referrer), store.labels[page.reason], url)
            links = b"".join(map(self._key, store.index.links(doc_id)))
            may_fall_back = page.flags & PageFlag.TRY_HTTP and page.state == State.QUEUED
            http_url = may_fall_back and canonical(f"http{url[5:]}")
            fallback = self._checker.seed(Seed(http_url, None, None)) if http_url else False
            yield key, [key, record.pack(), page.visits > 0 and self._visit(page), links, fallback, assets]
            if doc_id % _AT_ONCE == 0:
                self._progress("importing", doc_id, store.pages.count)

    def _visit(self, page: Page) -> bytes:
        values = {name: getattr(page, name) for name in (*VISIT_COUNTS, "status", "dividend_mark")}
        values["points_to"] = page.points_to > 0 and self._key(page.points_to)
        values["role"] = role_of(self._store.labels[page.media_type], self._keeps)
        values["has_assets"] = self._rules.assets
        if page.body_at:
            values["length"] = page.length
            values["digest"] = digest = page.digest + digest_mark(
                page.flags & PageFlag.NOINDEX > 0, page.flags & PageFlag.ASSET > 0
            )
            if not page.points_to:
                self._originals.append((digest, ["originals", digest, self._key(page.id)]))
        if page.body_at and not page.flags & PageFlag.RENDERED:
            with suppress(StoreDamagedError):
                found = validators_in(self._store.contents.headers(page))
                values["etag"] = found.get("If-None-Match", False)
                values["modified"] = found.get("If-Modified-Since", False)
        return VISIT.pack(values)

    def _key(self, doc_id: int) -> bytes:
        return bytes(self._keys[doc_id * KEY_SIZE : (doc_id + 1) * KEY_SIZE])
