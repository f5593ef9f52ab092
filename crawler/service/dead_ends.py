"""Why a crawl found little or nothing, and the remedy, for the summary and for `opic explain`."""

from typing import NamedTuple

from crawler.formatting import plural
from crawler.store.totals import Totals
from crawler.web.outcome import GROWING_LIST, LIST_LIMIT, LIST_REFUSED, NEEDS_JAVASCRIPT, NOFOLLOW


class DeadEnd(NamedTuple):
    cause: str
    remedy: str


_RENDER = "crawl with --render auto, and for pages in the store with --mode refresh too"
# By a fetched page's reason. Only a refresh, or a new store, reads a fetched page again.
DEAD_ENDS = {
    NOFOLLOW: DeadEnd(
        "nofollow forbids following the links",
        "give the pages or a sitemap as seeds; "
        "on a site of your own, crawl into a new store with -s ROBOTSTXT_OBEY=0",
    ),
    NEEDS_JAVASCRIPT: DeadEnd(
        "JavaScript seems to be needed to see the text and links",
        _RENDER,
    ),
    GROWING_LIST: DeadEnd(
        "a list seems to grow by scrolling or with a button, which needs a browser", _RENDER
    ),
    LIST_LIMIT: DeadEnd(
        "a list was still growing when it reached its limit or the page stopped answering",
        "crawl with --mode refresh and a larger -s OPIC_RENDER_ROUNDS=",
    ),
    LIST_REFUSED: DeadEnd(
        "a list may have more entries, but the request for them might act and was not sent",
        "give the entries or a sitemap as seeds",
    ),
}
_UNUSED_SITEMAP = DeadEnd(
    "A seed is a sitemap or a feed, but it led to no page.",
    "crawl with --sitemaps, a --max-depth above 0 and a --scope that holds the pages in it",
)


def dead_ends(totals: Totals) -> list[DeadEnd]:
    """What has kept the crawl from going further, in whole sentences."""
    reasons, fetched = totals.reasons("fetched"), totals.count("fetched")
    found = []
    if seeds := reasons.get(NOFOLLOW):
        found.append(on_pages(NOFOLLOW, plural(seeds, "seed")))
    # A few empty pages among many others are not what ended the crawl.
    if (pages := reasons.get(NEEDS_JAVASCRIPT, 0)) and 2 * pages >= fetched:
        found.append(on_pages(NEEDS_JAVASCRIPT, plural(pages, "page")))
    found += [
        on_pages(one, plural(reasons[one], "page"))
        for one in (GROWING_LIST, LIST_REFUSED)
        if reasons.get(one)
    ]
    unused = not fetched and not totals.count("queued") and not totals.count("failed")
    if unused and totals.reasons("excluded").get("sitemap"):
        found.append(_UNUSED_SITEMAP)
    return found


def dead_end_lines(totals: Totals) -> list[str]:
    return [line for end in dead_ends(totals) for line in (end.cause, f"  To find more, {end.remedy}")]


def on_pages(reason: str, pages: str) -> DeadEnd:
    cause, remedy = DEAD_ENDS[reason]
    return DeadEnd(f"On {pages}, {cause}.", remedy)
