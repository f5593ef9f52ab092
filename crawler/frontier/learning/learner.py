"""Learned yield: what a site's families have brought decides the order of its pages."""

from crawler.frontier.config import FrontierConfig
from crawler.frontier.discovery import Discovery
from crawler.frontier.learning.policy import YieldPolicy, patterns_of, revives
from crawler.frontier.learning.scoring import CREDITED_REFERRERS, is_sampled, sample_bytes, score_visit
from crawler.frontier.learning.site_model import SetAside, SiteModel, Visit
from crawler.frontier.learning.stored_models import StoredModels
from crawler.frontier.leases import Lease
from crawler.frontier.page_queue import PageQueue
from crawler.store.records import Page, PageFlag, State
from crawler.store.store import Store
from crawler.web.depth import public_depth
from crawler.web.families import family_of
from crawler.web.outcome import Outcome
from crawler.web.scope import site_names
from crawler.web.urls import split

_NEVER_HELD_BACK = PageFlag.SEED | PageFlag.REQUEST | PageFlag.ASSET
_APPLIED = "steered_families"


def steered_families(store: Store) -> dict[str, dict[str, str]]:
    """`Steering.families`, as the store's last run applied them."""
    return dict(store.catalog.get(_APPLIED, {}))


class Learner:
    """Asks the policy about each page before it is leased, and teaches its site's model afterwards."""

    def __init__(self, store: Store, config: FrontierConfig, queue: PageQueue, discovery: Discovery) -> None:
        self.models = StoredModels(store.catalog)
        self._store = store
        self._queue = queue
        self._discovery = discovery
        self._policy = YieldPolicy(config)
        self._policy.steered = steered_families(store)
        store.before_commit.append(self.models.save_oldest)

    def steer(self, families: dict[str, dict[str, str]]) -> None:
        old = self._policy.steered
        if hosts := [host for host in sorted({*old, *families}) if old.get(host) != families.get(host)]:
            names = [name for host in hosts for name in site_names(host)]
            for site_id in filter(None, map(self._store.index.site_id, names)):
                self.reconsider(site_id)
            self._store.catalog.set(_APPLIED, families)
            self._policy.steered = families

    def reconsider(self, site_id: int) -> None:
        """Have a site's URLs judged again that robots.txt or their family's record keeps out."""
        self._discovery.reconsider_listed(site_id)
        if self._store.sites[site_id].excluded:
            self.models.forget_excluded(self._store.index.site_name(site_id))

    def save_if_done(self, site_id: int) -> None:
        """A site without work gets no further event that would have its model saved."""
        if not self._store.sites[site_id].queued:
            self.models.save(self._store.index.site_name(site_id))

    def holds_back(self, page: Page, url: str) -> bool:
        """Move the page at the head of its queue down, or set it aside. Return whether it did either."""
        if page.state != State.QUEUED or page.visits or page.flags & _NEVER_HELD_BACK:
            return False
        site, path = split(url)
        if (verdict := self._policy.overrule(site, path)) is None:
            depth, is_listed = public_depth(page.depth), page.needs_no_link
            verdict = self._policy.judge(self.models[site], path, depth, page.discount, is_listed)
        if isinstance(verdict, SetAside):
            self.models.apply(site, verdict)
            self._discovery.exclude(page, verdict.rule)
            self.save_if_done(page.site_id)
        elif verdict != page.discount:
            page.discount = verdict
            self._store.pages.dirty.add(page)
            self._queue.moved.add(page)
            self._queue.flush()
        else:
            return False
        return True

    def sample_bytes(self, lease: Lease) -> int | None:
        """As `scoring.sample_bytes`, or None if nothing will be learned from the page's content."""
        if lease.revisit or not lease.is_page:
            return None
        return sample_bytes(self.models[lease.site], family_of(split(lease.url)[1]))

    def learn(self, page: Page, lease: Lease, outcome: Outcome) -> None:
        """Call before the outcome's links are followed."""
        if page.flags & (PageFlag.REQUEST | PageFlag.ASSET):
            return
        if lease.revisit and not self._may_correct(lease, outcome):
            return
        model = self.models[lease.site]
        if visit := self._visit(model, page, lease, outcome):
            if revives(model, visit):
                self.reconsider(page.site_id)
            self.models.apply(lease.site, visit)

    def _may_correct(self, lease: Lease, outcome: Outcome) -> bool:
        """Whether a page has come to show something else, in a family that was judged during an outage."""
        if not outcome.changed or (lease.copy_size and not lease.check):
            return False
        model, family = self.models[lease.site], family_of(split(lease.url)[1])
        return any(model.stats[one].set_aside for one in patterns_of(family) if one in model.stats)

    def _visit(self, model: SiteModel, page: Page, lease: Lease, outcome: Outcome) -> Visit | None:
        unread = outcome.packed if not outcome.body and not outcome.content else None
        if unread and is_sampled(lease.url, outcome, sample_bytes(model, family_of(split(lease.url)[1]))):
            outcome.body = self._store.contents.unpack(unread)  # its family was trusted when it was leased
        return score_visit(model, lease.url, outcome, self._referrers(page))

    def _referrers(self, page: Page) -> list[str]:
        """The paths that led to the page. What a sitemap lists would have been found without them."""
        paths: list[str] = []
        site_id = page.site_id
        while len(paths) < CREDITED_REFERRERS and page.referrer and not page.listed:
            if (page := self._store.pages[page.referrer]).site_id != site_id:
                break
            paths.append(split(self._store.index.url(page))[1])
        return paths
