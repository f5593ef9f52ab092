"""Why a crawl found little or nothing, and the remedy, for the summary and for `opic explain`."""

from typing import NamedTuple

from crawler.formatting import plural
from crawler.store.totals import Totals
from crawler.web.outcome import NEEDS_JAVASCRIPT, NOFOLLOW


class DeadEnd(NamedTuple):
    cause: str
    remedy: str


# By a fetched page's reason. A new store is needed because a fetched page is not read again.
DEAD_ENDS = {
    NOFOLLOW: DeadEnd(
        "nofollow forbids following the links",
        "give the pages or a sitemap as seeds; "
        "on a site of your own, crawl into a new store with -s ROBOTSTXT_OBEY=0",
    ),
    NEEDS_JAVASCRIPT: DeadEnd(
        "JavaScript seems to be needed to see the text and links",
        "crawl into a new store with -a render=auto",
    ),
}
_UNUSED_SITEMAP = DeadEnd(
    "A seed is a sitemap or a feed, but it led to no page.",
    "crawl with -a sitemaps=true, a max_depth above 0 and a scope that holds the pages in it",
)


def dead_ends(totals: Totals) -> list[DeadEnd]:
    """What has kept the crawl from going further, in whole sentences."""
    reasons, fetched = totals.reasons("fetched"), totals.count("fetched")
    found = []
    if seeds := reasons.get(NOFOLLOW):
        found.append(_of(NOFOLLOW, plural(seeds, "seed")))
    # A few empty pages among many others are not what ended the crawl.
    if (pages := reasons.get(NEEDS_JAVASCRIPT, 0)) and 2 * pages >= fetched:
        found.append(_of(NEEDS_JAVASCRIPT, plural(pages, "page")))
    unused = not fetched and not totals.count("queued") and not totals.count("failed")
    if unused and totals.reasons("excluded").get("sitemap"):
        found.append(_UNUSED_SITEMAP)
    return found


def dead_end_lines(totals: Totals) -> list[str]:
    return [line for end in dead_ends(totals) for line in (end.cause, f"  To find more, {end.remedy}")]


def _of(reason: str, pages: str) -> DeadEnd:
    cause, remedy = DEAD_ENDS[reason]
    return DeadEnd(f"On {pages}, {cause}.", remedy)
