"""rel=canonical: which of several pages with the same text is the one to export.

Of identical pages, the canonical one is made the original. A page whose bytes differ keeps its own body,
and its record only says which page it names and what its text hashes to. Readers compare the hashes, so
the order of fetching does not matter, and a copy comes back as soon as its canonical page changes or goes.
"""

from crawler.errors import StoreDamagedError
from crawler.store import changes
from crawler.store.contents import claim
from crawler.store.records import Page, PageFlag, State
from crawler.store.store import Store
from crawler.web.headers import header_value
from crawler.web.outcome import Outcome
from crawler.web.prose import is_markup, raw_title, text_hash, without_title
from crawler.web.routes import BLANK_END, is_route

_LONGEST_CHAIN = 10


def record(store: Store, page: Page, url: str, outcome: Outcome) -> None:
    """Note what a page that was just fetched names as canonical. Its links must be known already."""
    canonical = outcome.canonical
    named = page.id if canonical == url else (canonical and store.index.find(canonical)) or 0
    if named and store.pages[named].flags & (PageFlag.BARRED | PageFlag.ASSET):
        named = 0
    if page.flags & PageFlag.RENDERED:
        named = _same_page(store, page, url) or named
    if named != page.canonical:
        if page.text_hash:
            changes.touched(store.catalog, page)
        page.canonical = named
    names_another = named not in (0, page.id)
    if page.flags & PageFlag.NAMED or (names_another and _may_agree(store, outcome.body, store.pages[named])):
        _hash_text(store, page)
    if names_another:
        _name(store, store.pages[named])
    _claim_body(store, page)


def redirected(store: Store, page: Page) -> None:
    """A canonical URL that redirects stands for its target."""
    if page.flags & PageFlag.NAMED:
        _name(store, page)


def original_of(store: Store, page: Page) -> int:
    """The doc id of the page that is exported in this one's place, or 0. Pages in a cycle all stay."""
    if page.state != State.FETCHED:
        return 0
    if not page.points_to and not page.text_hash:
        return 0
    chain = _chain(store, page)
    last = chain[0] if _agreeing(store, chain[-1]) else chain[-1]
    return 0 if last.id == page.id else last.id


def affected_since(store: Store, page: Page, moment: float) -> bool:
    """Whether a change to another page may have made this one a copy, or ended that."""
    if not original_of(store, page) and changes.text_lost_at(store.catalog, page.text_hash) >= moment:
        return True
    query = "SELECT 1 FROM changes WHERE doc_id = ? AND touched >= ?"
    chain = _chain(store, page)
    if len(chain) > 1 and (named := store.pages[page.canonical]).state == State.REDIRECTED:
        return named.last_visit + 1 > moment or chain[1].last_visit + 1 > moment
    return any(store.catalog.value(query, (other.id, moment)) for other in chain[1:])


def _same_page(store: Store, page: Page, url: str) -> int:
    """The rendered page with the same text, of which this one is only another route or query; or 0.

    Of several, the one with the shortest URL is the original, whichever was fetched first.
    """
    if page.points_to or _is_blank(store, page):
        return 0
    _hash_text(store, page)
    if not page.text_hash:
        return 0
    key = page.site_id, page.text_hash
    doc_id = store.catalog.value("SELECT doc_id FROM texts WHERE site_id = ? AND hash = ?", key)
    if doc_id and doc_id != page.id and (other := store.pages[doc_id]).text_hash == page.text_hash:
        other_url = store.index.url(other)
        if len(other_url) <= len(url):
            return other.id if _is_variant(url, other_url) else 0
        if _is_variant(other_url, url):
            other.canonical = page.id
            store.pages.dirty.add(other)
            changes.touched(store.catalog, other)
            _name(store, page)
    store.catalog.execute("REPLACE INTO texts VALUES (?, ?, ?)", (*key, page.id))
    return 0


def _is_blank(store: Store, page: Page) -> bool:
    try:
        return store.contents.body(page).endswith(BLANK_END.encode())
    except StoreDamagedError:
        return True


def _is_variant(url: str, other: str) -> bool:
    return is_route(url) or url.partition("?")[0] == other.partition("?")[0]


def _chain(store: Store, page: Page) -> list[Page]:
    """The owner of the page's body, then each canonical page in turn for as long as the text agrees."""
    chain = [_owner(store, page)]
    while len(chain) < _LONGEST_CHAIN and (following := _agreeing(store, chain[-1])):
        chain.append(following)
    return chain


def _agreeing(store: Store, page: Page) -> Page | None:
    if not page.text_hash or page.canonical in (0, page.id) or page.canonical > store.pages.count:
        return None
    named = _after_redirects(store, store.pages[page.canonical])
    if named.state != State.FETCHED or named.text_hash != page.text_hash:
        return None
    named = _owner(store, named)
    exported = named.state == State.FETCHED and not named.flags & PageFlag.NOINDEX
    return named if exported and named.id != page.id else None


def _owner(store: Store, page: Page) -> Page:
    if page.points_to > store.pages.count and not store.writable:
        store.reopen()  # a running crawl has added it
    return store.pages[page.points_to] if page.points_to else page


def _after_redirects(store: Store, page: Page) -> Page:
    for _ in range(_LONGEST_CHAIN):
        if page.state != State.REDIRECTED or not 0 < page.points_to <= store.pages.count:
            break
        page = store.pages[page.points_to]
    return page


def _name(store: Store, page: Page) -> None:
    target = _after_redirects(store, page)
    for named in (page, target):
        named.flags |= PageFlag.NAMED
        store.pages.dirty.add(named)
    if target.state == State.FETCHED:
        _hash_text(store, target)
        _claim_body(store, target)


def _may_agree(store: Store, body: bytes, named: Page) -> bool:
    """A cheap test that spares the hashing on sites where every page names the home page."""
    named = _after_redirects(store, named)
    try:
        return not named.body_at or raw_title(store.contents.body(named)) == raw_title(body)
    except StoreDamagedError:
        return True


def _hash_text(store: Store, page: Page) -> None:
    if page.text_hash or not is_markup(store.labels[page.media_type]):
        return
    try:
        content_type = header_value(store.contents.headers(page), "content-type")
        body = store.contents.body(page)
        page.text_hash = text_hash(
            without_title(body) if page.flags & PageFlag.RENDERED else body, content_type
        )
    except StoreDamagedError:
        return  # without a hash it is nobody's copy
    store.pages.dirty.add(page)


def _claim_body(store: Store, page: Page) -> None:
    if not page.is_duplicate or claim(page) <= claim(former := store.pages[page.points_to]):
        return
    store.contents.make_original(page)
    former.canonical = former.canonical or page.id  # so that an increment reports it as gone
    # The former original has received the cash of all the copies.
    page.history = max(page.history, former.history)
    page.cash, former.cash = page.cash + former.cash, 0
