"""Converting the store of an earlier release's member. It had no links, only a journal of its fetches."""

import json
import zlib
from pathlib import Path
from typing import Any

from crawler.errors import OpicError, UsageError
from crawler.frontier.config import FrontierConfig
from crawler.frontier.frontier import Frontier
from crawler.frontier.leases import Kind, Lease
from crawler.store import canonicals
from crawler.store.files import checked
from crawler.store.records import UNIT, Page, PageFlag, State
from crawler.store.store import CATALOG, Store, storage_errors
from crawler.swarm.entries import FORMAT
from crawler.swarm.marker import WORKER
from crawler.web.outcome import Outcome, Result
from crawler.web.seeds import Seed
from crawler.web.sitemaps import SitemapEntry


def upgrade_member_store(directory: Path) -> None:
    """Give an earlier release's member the links, queue and scope that its journal implies."""
    if not (directory / CATALOG).exists():
        return
    with storage_errors(directory):
        try:
            with Store(directory) as store:
                member = store.catalog.get(WORKER)
        except UsageError:  # it holds nothing yet
            return
        if member and member.get("format", 0) > FORMAT:
            raise OpicError(f"{directory} is a worker's store of a later release: upgrade opic")
        if not member or "format" in member:
            return
        with Store(directory, write=True) as store:
            frontier = Frontier.offline(store, FrontierConfig.from_dict(member.pop("agreement")["config"]))
            for number, blob in store.catalog.walk("reports", "report"):
                _replay(store, frontier, json.loads(zlib.decompress(checked(blob, f"report {number}"))))
                if store.commit_due:
                    store.commit()
            for page in map(store.pages.__getitem__, range(1, store.pages.count + 1)):
                if page.state == State.QUEUED:
                    frontier.queue.push(page)
                if store.commit_due:
                    store.commit()
            store.catalog.execute("DELETE FROM reports")
            store.catalog.set(WORKER, member | {"format": FORMAT})
            frontier.close(finished=False)


def _replay(store: Store, frontier: Frontier, report: dict[str, Any]) -> None:
    if "seeds" in report:
        frontier.add([Seed(url, http, ("", "") if login else None) for url, http, login in report["seeds"]])
    elif "listed" in report:
        lease = Lease(Kind.SITEMAP, report["url"], "", 0, depth=report["depth"])
        frontier.add_listed(lease, [SitemapEntry(*entry) for entry in report["listed"]])
    elif report["kind"] == "PAGE":
        if report.get("is_seed"):
            frontier.add([Seed(report["url"], None, None)])
        page, is_new = frontier.discovery.seen.find_or_add(report["url"])
        page.depth = report["depth"] if is_new else page.depth
        if "doc_id" in report:
            _link(store, frontier, page, report)
        elif report["result"] == "REFUSED" and page.state == State.QUEUED:
            frontier.discovery.exclude(page, report["outcome"].get("reason", "robots"))


def _link(store: Store, frontier: Frontier, page: Page, report: dict[str, Any]) -> None:
    found, now = report["outcome"], report["at"]
    outcome = Outcome(Result.FETCHED, links=found.get("links", ()), weights=found.get("weights"))
    outcome.canonical, is_asset = found.get("canonical", ""), page.flags & PageFlag.ASSET
    if is_asset:
        page.flags |= PageFlag.BARRED
    if page.state == State.REDIRECTED and (url := found.get("location")):
        target = (
            frontier.assets.need(page, url, now)
            if is_asset
            else frontier.discovery.redirect_target(page, url)
        )
        page.points_to = target.id
        store.index.set_links(page.id, [target.id])
    elif outcome.links and not is_asset:
        if not store.index.links(page.id):  # it pays its links what the swarm had paid it
            frontier.discovery.ledger.mint(page, int(page.history * UNIT) - page.cash)
            page.history = 0.0
        frontier.discovery.follow_links(page, outcome)
    for target in store.pages.many(store.index.links(page.id)):
        if not target.referrer and target.depth == page.depth + (page.state != State.REDIRECTED):
            target.referrer = page.id
            store.pages.dirty.add(target)
    if page.body_at:
        if not is_asset:
            outcome.body = store.contents.body(page)
            canonicals.record(store, page, report["url"], outcome)
        frontier.assets.follow(page, found.get("assets", ()), now)
    store.pages.dirty.add(page)
