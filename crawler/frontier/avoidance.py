"""Recording the links that a signed-in crawl must not follow, such as one that signs out."""

from crawler.frontier.admission import REVERSIBLE, is_named
from crawler.frontier.discovery import Discovery
from crawler.store.records import UNIT, Page, State
from crawler.store.store import Store
from crawler.web.depth import one_deeper
from crawler.web.outcome import NOT_GET, SECRET, Outcome
from crawler.web.urls import MAX_URL_LENGTH


def record_avoided(store: Store, discovery: Discovery, allow: str, page: Page, outcome: Outcome) -> None:
    """Record the URLs that a signed-in crawl does not follow from a page, before it follows any."""
    for url, rule in (outcome.avoided or {}).items():
        if len(url) > MAX_URL_LENGTH:
            discovery.count_dropped("url_length")
            continue
        target, is_new = discovery.seen.find_or_add(url)
        if is_new:
            target.depth, target.referrer = one_deeper(page.depth), page.id
        if rule != SECRET and is_named(store, allow, target, url):
            if is_new:
                discovery.admit_anew(target, url, UNIT)
        elif is_new or (rule != NOT_GET and _may_yet_be_fetched(store, target)):
            discovery.exclude(target, rule)
    for url in filter(None, (*outcome.links, outcome.location)):
        if url not in (outcome.avoided or ()) and (known := discovery.seen.find(url)):
            discovery.note_plain_link(known)


def _may_yet_be_fetched(store: Store, page: Page) -> bool:
    if page.state == State.EXCLUDED:
        return store.labels[page.reason] in (NOT_GET, *REVERSIBLE)
    return page.state == State.QUEUED
