"""Discovery: admitting seeds and links to the frontier, and giving them cash."""

from collections.abc import Sequence

import numpy as np

from crawler.frontier import admission, cash, priority_ranges
from crawler.frontier.cash_flow import CashFlow
from crawler.frontier.config import FrontierConfig, save_rules
from crawler.frontier.page_queue import PageQueue, Postponed
from crawler.frontier.seed_answers import seed_root
from crawler.frontier.seen import Seen
from crawler.store import changes
from crawler.store.records import UNIT, Page, PageFlag, SiteFlag, State
from crawler.store.store import Store
from crawler.web.depth import UNLINKED, one_deeper
from crawler.web.links import is_html
from crawler.web.outcome import AVOIDING_RULES, NOT_GET, SECRET, Outcome
from crawler.web.routes import ROUTE, document_of
from crawler.web.scope import Root, Scope, folder_root, site_names, type_filter
from crawler.web.seeds import Seed
from crawler.web.urls import MAX_URL_LENGTH, host_of, split


class Discovery:
    """Admits URLs and scores links. A refused URL is recorded with its rule, to be explained or let in."""

    def __init__(self, store: Store, config: FrontierConfig, queue: PageQueue) -> None:
        self.seen = Seen(store)
        self.ledger = cash.Ledger(store)
        self.postponed = Postponed(store)
        self.roots = admission.StoredRoots(store.catalog)
        self.scope = Scope(config.rules, self.roots)
        self._store = store
        self._config = config
        self._queue = queue
        self.cash = CashFlow(store, config, queue, self.ledger)
        self._keeps = type_filter(config.rules.types)
        self._new_domains: set[str] = set()
        self._reconsider_if_rules_changed()
        store.before_commit.append(self.open_new_domains)

    def add_seed(self, seed: Seed) -> None:
        store = self._store
        if len(seed.url) > MAX_URL_LENGTH:
            self.count_dropped("url_length")
            return
        if self.scope.patterns.route_refusal(seed.url):
            self.add_seed(seed._replace(url=document_of(seed.url)))
        page, is_new = self.seen.find_or_add(seed.url)
        site = store.sites[page.site_id]
        site.flags |= SiteFlag.SEED | (SiteFlag.LOGIN if seed.credentials else 0)
        store.sites.dirty.add(site)
        self.add_root(seed_root(page, seed.url))
        if is_new:
            page.flags |= PageFlag.SEED | (PageFlag.TRY_HTTP if seed.fallback else 0)
            self.ledger.mint(page, UNIT if self._config.undamped else cash.SEED_CASH)
            self._queue.push(page)
        elif not page.flags & PageFlag.SEED or store.labels[page.reason] in ("deleted", *AVOIDING_RULES):
            page.flags |= PageFlag.SEED
            if store.labels[page.reason] == "deleted":
                store.set_state(page, State.QUEUED)
            self._lower_depth(page, 0, 0)
            if page.flags & PageFlag.ASSET:
                self._link_to_asset(page, seed.url)
                if page.state == State.QUEUED and not page.body_at:  # only a page's answer widens the scope
                    self._make_page(page)

    def add_listed(self, url: str, given: bool) -> Page | None:
        """Add what a sitemap lists. What the rules refuse is only counted.

        A page that lacks only a prefix is recorded, as a seed's answer may yet admit it. If the sitemap was
        `given` as a seed, the page gets a prefix of its own, and lies one link from that seed.
        """
        site, path = split(url)
        rule = self.scope.refusal(url, site, path)
        lacks_prefix = rule == "scope" and self.scope.has_site(site) and len(url) <= MAX_URL_LENGTH
        if rule == ROUTE:
            self.add_listed(document_of(url), given)
        elif rule and not lacks_prefix:
            self.count_dropped(rule)
            return None
        page, is_new = self.seen.find_or_add(url)
        if lacks_prefix and given:
            self.roots.add(folder_root(url))
            rule = self.scope.refusal(url, site, path)
            if page.state == State.EXCLUDED:
                self.postponed.add(page.id)
        depth = 1 if given else UNLINKED
        if is_new:
            page.depth = depth
            self._admit(page, rule, UNIT)
        elif page.depth > depth:
            self._lower_depth(page, depth, 0)
        if not page.listed:
            page.listed = 1
            self._store.pages.dirty.add(page)
            self._queue.moved.add(page)
        self.note_plain_link(page)
        if page.flags & PageFlag.ASSET:
            self._link_to_asset(page, url)
        return page

    def admit_anew(self, page: Page, url: str, starting_cash: int) -> None:
        """Queue a URL as if it were new, unless a rule keeps it out."""
        self._store.set_state(page, State.QUEUED)
        self._admit(page, self._scope_rule(page, url), starting_cash)

    def note_link(self, page: Page, url: str, depth: int, hops: int) -> None:
        """Take in another member's link to a known page."""
        if page.depth > depth:
            self._lower_depth(page, depth, 0)
        if page.flags & PageFlag.ASSET:
            self._link_to_asset(page, url)
        elif page.hops and not hops:
            self._reset_hops(page)
        self.note_plain_link(page)

    def follow_links(self, page: Page, outcome: Outcome) -> None:
        """Queue a fetched page's new links, and share its cash among all of them."""
        targets, weights = self._targets(page, outcome)
        self._store.index.set_links(page.id, [target.id for target in targets])
        self.cash.share(page, targets, weights)

    def redirect_target(self, page: Page, url: str) -> Page:
        """The target takes the redirect's depth, and its cash in place of starting cash."""
        target, is_new = self.seen.find_or_add(url)
        if page.depth == 0:
            self.add_root(seed_root(target, url))
        if is_new:
            target.depth, target.referrer, target.hops = page.depth, page.id, min(page.hops + 1, 255)
            self._admit(target, self._scope_rule(target, url), 0)
        elif target.depth > page.depth:
            self._lower_depth(target, page.depth, page.id)
        if target.flags & PageFlag.ASSET:
            self._link_to_asset(target, url)
        return target

    def admit_asset(self, asset: Page, url: str) -> None:
        if rule := self.refusal(asset, url):
            self.exclude(asset, rule)
        else:
            self._store.set_state(asset, State.QUEUED)
            self._queue.push(asset)

    def choose_role(self, asset: Page) -> None:
        """An asset that is also linked becomes a page, if it proves to be HTML or of the crawl's types."""
        store = self._store
        if asset.flags & PageFlag.BARRED:
            return
        if (
            asset.state == State.REDIRECTED
            and (target := store.pages[asset.points_to]).flags & PageFlag.ASSET
        ):
            self._link_to_asset(target, store.index.url(target))
        elif asset.state == State.FETCHED and asset.depth <= self._config.rules.max_depth:
            kind = store.labels[asset.media_type]
            if is_html(kind):  # it was not read for its links, so it is fetched again
                store.set_state(asset, State.QUEUED)
            if is_html(kind) or self._keeps(kind):
                self._make_page(asset)

    def refusal(self, page: Page, url: str) -> str | None:
        """The rule that keeps a known page out under today's arguments."""
        if page.flags & PageFlag.ASSET:
            return self._asset_rule(page, url)
        return self._scope_rule(page, url) or (self._limit(page) if page.state == State.QUEUED else None)

    def exclude(self, page: Page, rule: str) -> None:
        self._queue.remove(page)
        self._store.set_state(page, State.EXCLUDED, rule)
        if rule in admission.BARRING_RULES or rule in AVOIDING_RULES:
            page.flags |= PageFlag.BARRED
        if rule in admission.LISTED_RULES:
            self._store.catalog.execute(
                "INSERT OR IGNORE INTO forbidden VALUES (?, ?)", (page.site_id, page.id)
            )

    def reconsider_listed(self, site_id: int) -> None:
        """Look again at the site's pages that robots.txt or their family's record keeps out."""
        self.postponed.add_site("forbidden", site_id)
        self._store.catalog.execute("DELETE FROM forbidden WHERE site_id = ?", (site_id,))

    def reconsider(self, page: Page) -> None:
        """Handle a postponed page: queue it again, readmit it, or pass its new depth on to its links."""
        store = self._store
        if page.state == State.QUEUED or (page.flags & PageFlag.REVISIT and page.state != State.EXCLUDED):
            self._queue.push(page)
        elif page.state == State.EXCLUDED and self._may_be_readmitted(page):
            self._readmit(page)
        depth = page.depth if page.state == State.REDIRECTED else one_deeper(page.depth)
        for doc_id in store.index.links(page.id):
            if (target := store.pages[doc_id]).depth > depth:
                self._lower_depth(target, depth, page.id)

    def count_dropped(self, limit: str, count: int = 1) -> None:
        dropped = self._store.totals.dropped
        dropped[limit] = dropped.get(limit, 0) + count

    def _targets(self, page: Page, outcome: Outcome) -> tuple[list[Page], Sequence[float] | None]:
        links, weights = outcome.short_links()
        if too_long := len(outcome.links) - len(links):
            self.count_dropped("url_length", too_long)
        known, depth = self._store.pages.count, one_deeper(page.depth)
        targets = self.seen.pages(links)
        start = 0 if page.points_to else UNIT  # so that a mirror comes last
        for at, (link, target) in enumerate(zip(links, targets, strict=True)):
            if target.id > known:  # `find_or_add`, inlined for speed
                target.depth, target.referrer = depth, page.id
                amount = int(start * min(weights[at], 1)) if weights else start
                self._admit(target, self._scope_rule(target, link), amount)
                continue
            if weights and target.flags & PageFlag.IN_QUEUE and not target.visits:
                # A page starts with the cash of its best link, whichever was found first.
                self.ledger.mint(target, max(int(start * min(weights[at], 1)) - target.cash, 0))
                self._store.pages.dirty.add(target)
                self._queue.moved.add(target)
            if target.depth > depth:
                self._lower_depth(target, depth, page.id)
            if target.flags & PageFlag.ASSET:
                self._link_to_asset(target, link)
            elif target.hops:
                self._reset_hops(target)
        return targets, weights

    def _admit(self, page: Page, scope_rule: str | None, starting_cash: int) -> None:
        if not scope_rule:
            self.ledger.mint(page, starting_cash)
        if rule := scope_rule or self._limit(page):
            self.exclude(page, rule)
        else:
            self._queue.push(page)

    def _link_to_asset(self, asset: Page, url: str) -> None:
        if asset.flags & PageFlag.BARRED and not self._scope_rule(asset, url):
            asset.flags ^= PageFlag.BARRED
            self.ledger.mint(asset, UNIT)
            self._store.pages.dirty.add(asset)
            self.choose_role(asset)

    def _make_page(self, asset: Page) -> None:
        self._queue.remove(asset)
        self._store.set_asset(asset, False)
        changes.touched(self._store.catalog, asset)
        asset.flags &= ~PageFlag.REVISIT
        asset.rank = asset.hops = 0
        if asset.state == State.QUEUED:
            self._queue.push(asset)

    def _asset_rule(self, asset: Page, url: str) -> str | None:
        """Of the scope, only `deny` and the trap rules hold for an asset."""
        if not self._config.rules.assets:
            return "assets"
        if asset.hops > admission.MOST_ASSET_HOPS:
            return "asset_chain"
        return self.scope.patterns.refusal(url, *split(url), from_seed=True)

    def _may_be_readmitted(self, page: Page) -> bool:
        rule = self._store.labels[page.reason]
        if rule in AVOIDING_RULES and rule != SECRET:
            return admission.is_named(
                self._store, self._config.rules.allow, page, self._store.index.url(page)
            )
        return rule in admission.REVERSIBLE

    def note_plain_link(self, page: Page) -> None:
        """Let in a URL that only a script had named, with another method than GET."""
        if page.state == State.EXCLUDED and self._store.labels[page.reason] == NOT_GET:
            self._readmit(page)

    def _readmit(self, page: Page) -> None:
        if page.flags & PageFlag.ASSET:
            self.admit_asset(page, self._store.index.url(page))
            return
        starting_cash = UNIT if page.flags & PageFlag.BARRED and not page.cash else 0
        page.flags &= ~PageFlag.BARRED
        page.discount = 0
        if self._config.mode == "refresh" and self._store.labels[page.reason] == ROUTE:
            page.rank = priority_ranges.FOUND  # a refresh that begins to render fetches the routes too
        self._store.set_state(page, State.QUEUED)
        self._admit(page, self._scope_rule(page, self._store.index.url(page)), starting_cash)

    def _scope_rule(self, page: Page, url: str) -> str | None:
        if page.flags & (PageFlag.SEED | PageFlag.REQUEST):
            return self.scope.patterns.route_refusal(url)
        return self.scope.refusal(url, *split(url), from_seed=page.depth == 0)

    def _limit(self, page: Page) -> str | None:
        rules = self._config.rules
        if page.depth > rules.max_depth:
            return "max_depth"
        if page.hops > self._config.politeness.max_redirects:
            return "redirect_chain"
        most = rules.max_site_pages
        return (
            "max_site_pages" if most is not None and self._store.sites[page.site_id].visited >= most else None
        )

    def _lower_depth(self, page: Page, depth: int, referrer: int) -> None:
        page.depth, page.referrer = depth, referrer
        self._store.pages.dirty.add(page)
        self._queue.moved.add(page)
        if page.flags & PageFlag.IN_QUEUE and not page.visits:
            return
        if page.state != State.EXCLUDED or depth == 0 or self._store.labels[page.reason] == "max_depth":
            self.postponed.add(page.id)

    def _reset_hops(self, page: Page) -> None:
        """Reset the redirect count of a page that now has a direct link."""
        page.hops = 0
        self._store.pages.dirty.add(page)
        if self._store.labels[page.reason] == "redirect_chain":
            self.postponed.add(page.id)

    def add_root(self, root: Root) -> None:
        widens = self._config.rules.scope == "prefix" or not self.roots.has_host(root.host)
        if not self.roots.add(root) or not widens:
            return
        self.scope.roots_changed()
        if self._store.totals.counts.get("excluded:scope"):
            if self._config.rules.scope == "domain":
                self._new_domains.add(root.domain)
            for name in site_names(root.host):
                if (site_id := self._store.index.site_id(name)) and self._store.sites[site_id].excluded:
                    self.postponed.add_site("urls", site_id)

    def open_new_domains(self) -> None:
        """Reconsider the sites of domains new to the scope. It scans every site, so it runs once a commit."""
        domains, self._new_domains = self._new_domains, set()
        for site_id, name in self._store.catalog.walk("sites", "name") if domains else ():
            labels = host_of(name).split(".")
            if any(".".join(labels[at:]) in domains for at in range(len(labels))):
                self.postponed.add_site("urls", site_id)

    def _reconsider_if_rules_changed(self) -> None:
        store, config = self._store, self._config
        current = config.admission
        if store.catalog.get("admission", current) != current:
            for first, block in store.pages.scan():
                for index in np.flatnonzero(block["state"] == State.EXCLUDED).tolist():
                    self.postponed.add(first + index)
        store.catalog.set("admission", current)
        save_rules(store.catalog, config.rules)
