"""The verdict on a run: whether its work is complete, what is left and why, and its exit status.

The summary, the exit status and `opic status` all take it from here, from the run's record and the totals.
"""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from crawler.formatting import plural
from crawler.frontier.steering import Steering
from crawler.service.dead_ends import on_pages
from crawler.store.tally import Tally, total_tally
from crawler.store.totals import Totals
from crawler.web import outcome
from crawler.web.outcome import LIST_LIMIT, SIGN_IN_FAILED
from crawler.web.routes import ROUTE
from crawler.web.sitemaps import MAX_SITEMAP_BYTES

BUDGETS = ("max_pages", "max_time")
ENDINGS = ("finished", *BUDGETS)  # of a run that was not cut short
FAILED_STATUS, ABOVE_LIMIT_STATUS = 1, 3
REFRESH_LIMIT = 0.2  # of the pages that were due, unless OPIC_FAIL_ABOVE is set
_SHOWN = 3
WALLS = {
    outcome.WALL_SIGN_IN: "asks to sign in",
    outcome.WALL_CHALLENGE: "shows a bot challenge, which the crawler does not try to pass",
    outcome.WALL_MAINTENANCE: "is closed for maintenance",
    outcome.WALL_CONSENT: "shows a consent form in place of its pages",
    outcome.WALL_SAME_PAGE: "gives the same page for many URLs, which may be a wall",
    outcome.WALL_GONE: "says that all its pages are gone",
    outcome.WALL_REDIRECT: "redirects all its pages",
    outcome.OTHER_KIND: "sends another kind of file in place of a stored one",
    outcome.EMPTY_BODY: "sends nothing in place of a stored page",
}
HELD_REASONS = WALLS | {SIGN_IN_FAILED: "could not be signed in to; check its credentials in the crawl file"}


@dataclass
class Verdict:
    """The fields are the keys of `verdict` in `opic status --json`."""

    word: str
    complete: bool = False
    exit_status: int = 0
    failed_share: float = 0.0
    problems: list[str] = field(default_factory=list)  # what is left, and why
    remedies: list[str] = field(default_factory=list)

    def lines(self) -> list[str]:
        return [*self.problems, *(f"  {remedy}" for remedy in self.remedies)]


def verdict_on(run: Mapping[str, Any], totals: Totals, steering: Steering, store_flag: str = "") -> Verdict:
    """For a run that has ended, or was killed."""
    tally, ending = total_tally([run]), run.get("finish_reason")
    limit, has_ended = run.get("fail_above"), ending in ENDINGS
    share = tally.failed / tally.pages if tally.pages else 0.0
    if run["mode"] == "refresh":
        stale = tally.failed_revisits / tally.revisits if tally.revisits else 0.0
        # Unless a limit was asked for, a few broken links among new ones do not fail a refresh.
        share = stale if limit is None else max(share, stale)
        limit = REFRESH_LIMIT if limit is None and has_ended else limit
    found = Verdict("Finished", failed_share=share)
    _note_what_is_left(found, run["mode"], tally, totals, steering, store_flag)
    _note_what_was_not_reached(found, tally, totals)
    causes = _causes(tally)
    if SIGN_IN_FAILED in tally.held_sites.values():
        found.word, found.exit_status = "Failed", FAILED_STATUS
    elif has_ended and (what := _total_failure(run, tally, totals)):
        found.word, found.exit_status = "Failed", FAILED_STATUS
        found.problems.insert(0, f"Every {what} failed{f' ({causes})' if causes else ''}.")
    elif limit is not None and found.failed_share > limit:
        found.word, found.exit_status = "Failed", ABOVE_LIMIT_STATUS
        failed = f"{share:.1%} of the pages failed ({causes})"
        found.problems.insert(0, f"{failed}, and OPIC_FAIL_ABOVE allows {limit:.1%}.")
    elif ending in BUDGETS:
        found.word = f"Reached {ending}"
    elif ending != "finished":
        found.word = {"shutdown": "Stopped", None: "Cut short"}.get(ending, f"Stopped ({ending})")
    elif found.problems:
        found.word = "Incomplete"
    if found.exit_status and totals.count("failed"):
        found.remedies.append(f"`opic retry{store_flag}` queues the failed pages for the next crawl.")
    found.complete = found.word == "Finished"
    return found


def failed_seed_lines(tally: Tally) -> list[str]:
    named = list(tally.first_failed_seeds.items())[:_SHOWN]
    lines = [f"The seed {url} failed ({reason})." for url, reason in named]
    if more := tally.failed_seeds - len(named):
        lines.append(f"So did {plural(more, 'more seed')}: `opic export --broken` lists them.")
    return lines


def wall_remedy(site: str = "SITE", store_flag: str = "") -> str:
    return f"If that is how the site really is now, run `opic accept {site}{store_flag}` and crawl again."


def _causes(tally: Tally) -> str:
    return ", ".join(f"{cause} {count:,}" for cause, count in Counter(tally.causes).most_common(_SHOWN))


def _total_failure(run: Mapping[str, Any], tally: Tally, totals: Totals) -> str | None:
    if run.get("stock_spider"):  # only its own code knows what it wanted
        return None
    tried = tally.failed or tally.held_sites
    if run["mode"] == "refresh" and totals.count("fetched"):
        refused_all = tally.revisits == tally.failed_revisits and (tally.revisits or tally.held_sites)
        return "revisit" if refused_all else None
    kept = totals.count("fetched") + totals.count("gone") + totals.reasons("excluded").get("type", 0)
    return "seed" if tried and not kept else None


def _note_what_is_left(
    found: Verdict, mode: str, tally: Tally, totals: Totals, steering: Steering, store_flag: str
) -> None:
    problems, remedies = found.problems, found.remedies
    if mode != "refresh" and (queued := totals.count("queued")):
        problems.append(f"{plural(queued, 'page')} still queued.")
    if queued := totals.count("asset queued"):
        problems.append(f"{plural(queued, 'asset')} still queued.")
    if tally.failed_revisits:
        due, causes = plural(tally.revisits, "page"), _causes(tally)
        problems.append(f"Not refreshed: {tally.failed_revisits:,} of {due} ({causes}). The copies are kept.")
    if tally.unread_sitemaps:
        problems.append(f"{plural(tally.unread_sitemaps, 'sitemap')} could not be read for now.")
    sites = tally.held_sites | tally.walls
    for site, reason in list(sites.items())[:_SHOWN]:
        problems.append(f"{site} {HELD_REASONS.get(reason, f'is left alone for now ({reason})')}.")
    if (more := len(sites) - _SHOWN) > 0:
        problems.append(f"So are {plural(more, 'more site')}: see `opic sites{store_flag}`.")
    if steering.blocked and (problems or mode == "refresh"):
        problems.append(f"Blocked by `opic set`: {', '.join(steering.blocked[:_SHOWN])}.")
        remedies.append(f"`opic set --site SITE blocked=false{store_flag}` lifts a block.")
    if problems:
        waits = sites or tally.failed_revisits or tally.unread_sitemaps
        remedies.append(
            f"Run the same command again{' once the cause has passed' if waits else ''} to go on."
        )
    if tally.walls:
        remedies.append(wall_remedy(next(iter(tally.walls)) if len(tally.walls) == 1 else "SITE", store_flag))
    if problems and steering.paused:
        remedies.append(f"The next crawl starts paused, until `opic resume{store_flag}`.")


def _note_what_was_not_reached(found: Verdict, tally: Tally, totals: Totals) -> None:
    """What the same command would not reach either."""
    if routes := totals.reasons("excluded").get(ROUTE):
        found.problems.append(
            f"Not followed: {plural(routes, 'route')} after a #, which only a browser shows."
        )
        found.remedies.append("Crawl again with --render auto to fetch them.")
    if pages := totals.reasons("fetched").get(LIST_LIMIT):
        cause, remedy = on_pages(LIST_LIMIT, plural(pages, "page"))
        found.problems.append(cause)
        found.remedies.append(f"To find more, {remedy}.")
    if tally.cut_sitemaps:
        most = f"{MAX_SITEMAP_BYTES >> 20} MB or millions of entries"
        found.problems.append(f"Read only in part: {plural(tally.cut_sitemaps, 'sitemap')} of over {most}.")
        found.remedies.append("Give the rest of its URLs as seeds.")
