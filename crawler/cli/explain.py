"""Say why a URL was or was not fetched. It need not be in the store."""

import argparse
import time
from typing import Any

from crawler.cli.arguments import Parser
from crawler.cli.lookup import find_page, find_site, has_other_scheme, opened
from crawler.cli.rules import describe
from crawler.cli.sites import condition, site_row
from crawler.cli.terminal import labelled, say, say_json
from crawler.console.boards import Place, swarm_board
from crawler.export.rows import Row, iso_time, page_at, page_row
from crawler.formatting import plural
from crawler.frontier.admission import StoredRoots
from crawler.frontier.robots_cache import stored_robots
from crawler.frontier.steering import SteeringFiles
from crawler.store.records import Page, PageFlag, Site
from crawler.store.schema import sort_key
from crawler.store.store import Store
from crawler.web.robots import RobotsRules
from crawler.web.scope import Rules, Scope, host_key
from crawler.web.urls import redact, split

_SHOWN_REFERRERS = 12


def configure(parser: Parser) -> None:
    parser.add_url()
    parser.add_swarm()
    parser.add_json()


def run(args: argparse.Namespace) -> None:
    if notice := (crawl := Place(args.store, args.swarm)).notice():
        with swarm_board(crawl, notice) as swarm:
            found = swarm.explain(args.url)
    else:
        with opened(args.store) as store:
            found = explain(store, args.url)
    if args.json:
        say_json(found)
    else:
        say(labelled(pairs_of(found)))


def explain(store: Store, text: str) -> dict[str, Any]:
    rules = Rules(**store.catalog.get("rules", {}))
    found: dict[str, Any] = {"url": redact(text), "state": "unseen", "referrers": []}
    found |= dict.fromkeys(["verdict", "rule", "remedy", "robots", "queue", "retry_at", "page", "site"])
    if has_other_scheme(text):
        return found | refused("It would not be fetched", "scheme", rules)
    url, page = find_page(store, text)
    site = find_site(store, split(url)[0])
    files = SteeringFiles(store.directory)
    steering = files.read()
    found |= {"url": url, "robots": _robots(store, site, url)}
    found["site"] = site and site_row(store, site, steering)
    if page:
        row = page_row(store, page, url)
        due = store.catalog.value("SELECT due FROM postponed WHERE doc_id = ?", (page.id,))
        found |= {"page": row, "state": row["state"], "referrers": _referrers(store, page)}
        found |= {"queue": _place_in_queue(store, page), "retry_at": iso_time(due or 0)}
        if row["state"] == "excluded":
            return found | refused("Excluded", row["reason"], rules)
        if row["state"] != "queued":
            return found | {"verdict": _outcome(row)}
    elif any(url in (seed.url, seed.fallback) for seed in files.waiting()):
        return found | {"verdict": "Added as a seed, and waiting for a crawl to take it up."}
    if rule := _rule_ahead(store, rules, url, page, site) or (found["robots"] == "disallowed" and "robots"):
        return found | refused(
            "Queued, but due to be excluded" if page else "Never seen, and it would be excluded", rule, rules
        )
    if (host := host_key(split(url)[0])) in steering.blocked:
        verdict = f"{'Queued, but' if page else 'Never seen, and'} its site is blocked."
        return found | {"verdict": verdict, "remedy": f"opic set --site {host} blocked=false"}
    if page is None:
        verdict = "Never seen: no rule bars it, but no link that the crawl followed leads to it."
        return found | {"verdict": verdict, "remedy": "give it as a seed"}
    tried = f"after {plural(page.attempts, 'failed attempt')}" if page.attempts else "not fetched yet"
    if steering.paused:
        return found | {"verdict": f"Queued, {tried}; the crawl is paused.", "remedy": "opic resume"}
    return found | {"verdict": f"Queued, {tried}."}


def refused(opening: str, rule: str, rules: Rules) -> dict[str, Any]:
    meaning, remedy = describe(rule, rules)
    return {"verdict": f"{opening} by the rule {rule}: {meaning}.", "rule": rule, "remedy": remedy}


def _rule_ahead(store: Store, rules: Rules, url: str, page: Page | None, site: Site | None) -> str | None:
    """The rule that would refuse the URL when its turn came, under the arguments of the latest run."""
    if not (page and page.flags & PageFlag.SEED):
        scope = Scope(rules, StoredRoots(store.catalog), time.gmtime().tm_year)
        if rule := scope.refusal(url, *split(url), from_seed=page is not None and page.depth == 0):
            return rule
    if (page.depth if page else 1) > rules.max_depth:
        return "max_depth"
    full = site and rules.max_site_pages is not None and site.visited >= rules.max_site_pages
    return "max_site_pages" if full else None


def _outcome(row: Row) -> str:
    details = ", ".join(filter(None, [row["status"] and f"status {row['status']}", row["reason"]]))
    verdict = f"{row['state'].capitalize()} at {row['last_visit']}{f' ({details})' if details else ''}."
    if row["redirect_to"]:
        return f"{verdict} It leads to {row['redirect_to']}"
    if row["duplicate_of"]:
        return f"{verdict} Only `export --all` lists it, as it is a duplicate of {row['duplicate_of']}"
    return f"{verdict} Only `export --all` lists it, as it says noindex." if row["noindex"] else verdict


def _robots(store: Store, site: Site | None, url: str) -> str:
    body = stored_robots(store.catalog, site.id) if site else None
    if body is None:
        return "unknown"
    return "allowed" if RobotsRules(body, store.catalog.get("agent", "opic")).allows(url) else "disallowed"


def _referrers(store: Store, page: Page) -> list[str]:
    """The pages that lead here, nearest first."""
    chain, passed = [], {page.id}
    while page.referrer and page.referrer not in passed:
        page = page_at(store, page.referrer)
        passed.add(page.id)
        chain.append(store.index.url(page))
    return chain


def _place_in_queue(store: Store, page: Page) -> dict[str, int] | None:
    if not page.flags & PageFlag.IN_QUEUE:
        return None
    query = "SELECT total(place > ?), count(*) FROM queue WHERE site_id = ?"
    ahead, length = store.catalog.execute(query, (sort_key(page.rank, page.id), page.site_id)).fetchone()
    return {"place": int(ahead) + 1, "of": length}


def pairs_of(found: dict[str, Any]) -> list[tuple[str, str]]:
    pairs = [("URL", found["url"]), ("Verdict", found["verdict"])]
    if found["remedy"]:
        pairs.append(("To fetch it", found["remedy"]))
    if queue := found["queue"]:
        pairs.append(("Queue", f"place {queue['place']:,} of {queue['of']:,} on its site"))
    if found["retry_at"]:
        pairs.append(("Next try", f"not before {found['retry_at']}"))
    if row := found["page"]:
        pairs.append(("Depth", f"{plural(row['depth'], 'link')} from a seed"))
        chain = found["referrers"] or ["a sitemap" if row["depth"] else "the seeds"]
        if len(chain) > _SHOWN_REFERRERS:
            chain = [*chain[: _SHOWN_REFERRERS - 2], "...", chain[-1]]
        pairs += [("  from" if step else "Found in", url) for step, url in enumerate(chain)]
    if found["robots"]:
        pairs.append(("robots.txt", "not fetched" if found["robots"] == "unknown" else found["robots"]))
    if found["site"] and (trouble := condition(found["site"])):
        pairs.append(("Site", trouble))
    return pairs
