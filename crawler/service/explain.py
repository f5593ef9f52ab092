"""Why a URL was or was not fetched. A backend gathers the facts, and the wording is here."""

import shlex
from dataclasses import dataclass, field
from typing import Self

from crawler.export.rows import Row
from crawler.formatting import plural
from crawler.frontier.admission import STEERED
from crawler.frontier.learning.policy import steered_pattern
from crawler.frontier.learning.site_model import SiteModel
from crawler.frontier.site_health import WITHHELD
from crawler.frontier.steering import Steering
from crawler.service import families
from crawler.service.dead_ends import DEAD_ENDS, dead_ends
from crawler.service.rankings import condition
from crawler.service.verdict import HELD_REASONS
from crawler.store.totals import Totals
from crawler.web.families import family_of
from crawler.web.robots import RobotsRules
from crawler.web.scope import Rules, host_key
from crawler.web.urls import MAX_URL_LENGTH, split

_SHOWN_REFERRERS = 12
_AS_SEED = "give it as a seed"
_BY_NAME = f"{_AS_SEED}, or spell out its last part in --allow"

# Rule: (what it means, how to lift it). Fields of `Rules` may be named in braces.
_RULES = {
    "scheme": ("only http and https are followed", None),
    "scope": ("it lies outside scope={scope}", f"{_AS_SEED}, or crawl again with a wider --scope"),
    "allow": ("it does not match allow={allow}", "crawl again with an --allow that matches it"),
    "deny": ("it matches deny={deny}", "crawl again with a --deny that does not match it"),
    "max_depth": (
        "it lies more than max_depth={max_depth} links from a seed",
        "crawl again with a larger --max-depth",
    ),
    "max_site_pages": (
        "its site has reached max_site_pages={max_site_pages}",
        "crawl again with a larger --max-site-pages",
    ),
    "type": ("its media type is not among types={types}", "crawl again with its type in --types"),
    "sitemap": ("it is a sitemap or a feed, which is read for the pages in it and not stored", None),
    "robots": (
        "its site's robots.txt disallows it",
        "the site's owner can allow it; on a site of your own, crawl with -s ROBOTSTXT_OBEY=0",
    ),
    "private_address": (
        "it leads to a private address that is not a seed's own",
        "crawl again with that network in -s OPIC_ALLOW_NETWORKS=",
    ),
    "sign_out": ("it looks as if it would sign the crawler out of a private site", _BY_NAME),
    "action": ("its link asks for confirmation or carries a token, so it may change the site", _BY_NAME),
    "not_get": ("its link is meant to be sent as a POST, a DELETE or the like", _BY_NAME),
    "secret": ("it would take a secret of a private site to another host", "give the full URL as a seed"),
    "url_length": (f"it is longer than {MAX_URL_LENGTH} characters", None),
    "repeating_path": ("its path repeats itself, as in an endless trap", _AS_SEED),
    "repeating_query": ("its query repeats itself, as in an endless trap", _AS_SEED),
    "route": ("it is a route after a #, which only a browser shows", "crawl again with --render auto"),
    "redirect_chain": ("too many redirects in a row lead to it", None),
    "assets": ("it is an asset of a page, and assets is off", "crawl again with --assets"),
    "asset_chain": ("too many imports and redirects in a row lead to this asset", None),
    "unused": ("it is an asset that no stored copy of a page needs any more", None),
    "other_worker": ("it lies in another worker's slot", "ask the swarm, or merge the workers' stores"),
    "visited_by_other": ("another worker has visited it", "ask the swarm, or merge the workers' stores"),
    "deleted": ("it was removed with `opic delete`", _AS_SEED),
}


@dataclass
class Explanation:
    """The fields are the keys of `opic explain --json`."""

    url: str
    state: str = "unseen"
    referrers: list[str] = field(default_factory=list)  # nearest first
    unlinked: bool = False  # only a sitemap leads to it
    verdict: str = ""
    rule: str | None = None
    family: str | None = None
    remedy: str | None = None
    robots: str | None = None
    queue: dict[str, int] | None = None
    retry_at: str | None = None
    failed_revisit: Row | None = None  # its `time` and `reason`
    page: Row | None = None
    site: Row | None = None

    def check_robots(self, body: bytes | None, agent: str) -> None:
        self.robots = "unknown"
        if body is not None:
            self.robots = "allowed" if RobotsRules(body, agent).allows(self.url) else "disallowed"

    def conclude(self, verdict: str, remedy: str | None = None) -> Self:
        self.verdict, self.remedy = verdict, remedy
        return self

    def refused(self, rule: str, rules: Rules) -> Self:
        openings = {"excluded": "Excluded", "queued": "Queued, but due to be excluded"}
        unseen = "It would not be fetched" if rule == "scheme" else "Never seen, and it would be excluded"
        meaning, remedy = _RULES.get(rule, ("it was refused", None))
        self.rule = rule
        opening = openings.get(self.state, unseen)
        return self.conclude(f"{opening} by the rule {rule}: {meaning.format_map(vars(rules))}.", remedy)

    def set_aside(self, rule: str, model: SiteModel, steering: Steering) -> Self:
        if rule == STEERED:
            return self._steered(steering)
        self.rule, self.family = rule, families.pattern_of(model, self.url, rule)
        verdict = f"Set aside with the family {self.family} by the rule {rule}: {families.meaning(rule)}."
        return self.conclude(verdict, families.remedy(rule))

    def _steered(self, steering: Steering) -> Self:
        site, path = split(self.url)
        family, chosen = family_of(path), steering.families.get(host := host_key(site), {})
        self.rule, self.family = STEERED, (pattern := steered_pattern(chosen, family) or family.pattern)
        if chosen.get(pattern) == "always":
            return self.conclude(
                f"Set aside with the family {pattern}, which is lifted: a crawl will queue it."
            )
        remedy = f"opic set --site {host} family={shlex.quote(pattern)} fetch=always"
        return self.conclude(f"Set aside with the family {pattern} by `opic set`.", remedy)

    def added(self) -> Self:
        return self.conclude("Added as a seed, and waiting for a crawl to take it up.")

    def queued(self, attempts: int, steering: Steering) -> Self:
        tried = f"after {plural(attempts, 'failed attempt')}" if attempts else "not fetched yet"
        if attempts == WITHHELD:
            tried = "after a wall was shown in its place"
        verdict = f"Queued, {tried}{'; the crawl is paused' if steering.paused else ''}."
        remedy = "opic resume" if steering.paused else None
        if cause := self.site and self.site["reason"]:
            verdict = f"Its site {HELD_REASONS.get(cause, f'fails with {cause}')}. {verdict}"
            remedy = remedy or "check the address and the site; each run tries it again"
        return self.conclude(verdict, remedy)

    def visited(self, when: str | None, status: int | None, reason: str | None, remark: str) -> Self:
        end = DEAD_ENDS.get(reason or "")
        if end:
            remark = f" On this page, {end.cause}.{remark}"
        if failure := self.failed_revisit:
            cause = failure["reason"]
            why = f"{cause}: its site {HELD_REASONS[cause]}" if cause in HELD_REASONS else cause
            remark = f" Its revisit at {failure['time']} failed ({why}), so that copy is kept.{remark}"
        details = ", ".join(filter(None, [f"status {status}" if status else "", reason]))
        return self.conclude(
            f"{self.state.capitalize()} at {when}{f' ({details})' if details else ''}.{remark}",
            end.remedy if end else None,
        )

    def never_seen(self, verdict: str, remedy: str, totals: Totals) -> Self:
        ends = dead_ends(totals)
        return self.conclude(
            " ".join([verdict, *(end.cause for end in ends)]),
            "; or ".join([*(end.remedy for end in ends), remedy]),
        )

    def blocked(self, steering: Steering) -> Self | None:
        """None unless `opic set` has blocked the URL's site."""
        if (host := host_key(split(self.url)[0])) not in steering.blocked:
            return None
        opening = "Queued, but" if self.page else "Never seen, and"
        return self.conclude(f"{opening} its site is blocked.", f"opic set --site {host} blocked=false")

    def lines(self) -> list[tuple[str, str]]:
        """Labels and texts, for the terminal and the console."""
        pairs = [("URL", self.url), ("Verdict", self.verdict)]
        if self.remedy:
            pairs.append(("To find more" if self.state == "fetched" else "To fetch it", self.remedy))
        if queue := self.queue:
            pairs.append(("Queue", f"place {queue['place']:,} of {queue['of']:,} on its site"))
        if self.retry_at:
            pairs.append(("Next try", f"not before {self.retry_at}"))
        if row := self.page:
            depth = f"{plural(row['depth'], 'link')} from a seed"
            pairs.append(("Depth", "no known links lead to it from a seed" if self.unlinked else depth))
            chain = self.referrers or ["a sitemap" if row["depth"] else "the seeds"]
            if len(chain) > _SHOWN_REFERRERS:
                chain = [*chain[: _SHOWN_REFERRERS - 2], "...", chain[-1]]
            pairs += [("  from" if step else "Found in", url) for step, url in enumerate(chain)]
        if self.robots:
            pairs.append(("robots.txt", "not fetched" if self.robots == "unknown" else self.robots))
        if self.site and (site_condition := condition(self.site)):
            pairs.append(("Site", site_condition))
        return pairs
