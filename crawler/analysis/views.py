"""Tells a page from the lists and views of it, by where its passages are at home."""

import re
from collections.abc import Mapping
from html import unescape
from typing import Any
from weakref import WeakKeyDictionary

from crawler.analysis.homes import Standing
from crawler.analysis.value import values_of
from crawler.errors import StoreDamagedError
from crawler.store.canonicals import original_of
from crawler.store.passages import may_be_home
from crawler.store.records import Page
from crawler.store.store import Store
from crawler.web.decoding import decode
from crawler.web.families import family_of
from crawler.web.headers import header_value
from crawler.web.prose import TAG, UNSEEN
from crawler.web.urls import split

Result = Mapping[str, Any]

_LIST_SHARE = 0.5  # of a page's passages, that are at home elsewhere
_VIEW_SHARE = 0.8
_LIST_HOMES, _MANY_HOMES = 3, 6
_ARTICLE_WORTH = 0.6
_FEW_PASSAGES = 8  # about two sentences
_ENTRY_SHARE = 0.7  # of a list's text, that is in lines which are mostly links
_LEAST_ENTRY, _LONGEST_LABEL = 8, 50  # characters of a line
_MOST_LINES, _MOST_LINKS = 50, 500
_SIBLINGS = 3
_CACHED_SITES = 200
_DIGIT = re.compile(r"\d")
_WORD = re.compile(r"\w+")

# By site, family and main home: the doc id of a page that borrows from that home.
_siblings: WeakKeyDictionary[Store, dict[int, dict[str, dict[int, int]]]] = WeakKeyDictionary()


def kind_of(store: Store, page: Page, result: Result) -> str | None:
    """The page's kind among its site's pages. `result` has the kind that it seems to be by itself."""
    alone: str | None = result["kind"]
    if alone not in ("content", "list") or not may_be_home(page):
        return alone
    page = _original(store, page)
    standing = values_of(store).homes.standing(page)
    if _lists_passages(store, page, standing) or (
        standing.own <= _FEW_PASSAGES
        and not standing.lent
        and _lists_links(store.index.site_name(page.site_id), result)
    ):
        return "list"
    if alone == "list" and standing.own > _FEW_PASSAGES and values_of(store).worth(page) >= _ARTICLE_WORTH:
        return "content"
    return "view" if alone == "content" and shown_page(store, page, result) else alone


def repeats(store: Store, page: Page) -> bool:
    """Whether nearly all of the page's prose is at home on other pages."""
    standing = values_of(store).homes.standing(page)
    return standing.borrowed > _VIEW_SHARE * standing.passages and not standing.lent


def shown_page(store: Store, page: Page, result: Result) -> int:
    """The doc id of the page that this one mainly shows again, or 0 if it has anything of its own.

    A page with the text of only a few others may share a template with them, so its figures are compared too.
    """
    standing = values_of(store).homes.standing(page)
    if repeats(store, page):
        home = store.pages[standing.main_home]
        is_list = standing.own <= _FEW_PASSAGES and _lists_passages(store, page, standing)
        is_view = is_list or standing.homes >= _MANY_HOMES or _adds_nothing(store, page, result, home)
        return home.id if is_view else 0
    # Such as a folder's listing in another order.
    if (
        standing.own
        or not (plain := _without_query(store, page))
        or not _adds_nothing(store, page, result, plain)
    ):
        return 0
    return plain.id if _words(_source(store, plain)) <= _words(_source(store, page)) else 0


def _lists_passages(store: Store, page: Page, standing: Standing) -> bool:
    is_mostly_others = standing.borrowed + standing.own_quoted > _LIST_SHARE * standing.passages
    if not is_mostly_others or not standing.borrowed or standing.lent:
        return False
    if 2 * standing.borrowed_quoted > standing.borrowed:
        return True
    if not _links_to(store, page, standing.main_home):
        return False
    # A filter may leave only an entry or two.
    whole = page if standing.homes >= _LIST_HOMES else _without_query(store, page)
    return whole is not None and values_of(store).homes.standing(whole).homes >= _LIST_HOMES


def _lists_links(site: str, result: Result) -> bool:
    """Whether the main text is lines that each have a link, as those of a folder or a log do."""
    anchors = {anchor for link in result["links"][:_MOST_LINKS] if len(anchor := link["anchor"]) > 5}
    entries, rest = [], 0
    for line in result["text"].splitlines()[:_MOST_LINES]:
        if 4 * sum(len(anchor) for anchor in anchors if anchor in line) > len(line) > _LEAST_ENTRY:
            entries.append(len(line))
        elif len(line) > _LONGEST_LABEL or _DIGIT.search(line):
            rest += len(line)
    pictures = result["markdown"].count("![") - result["markdown"].count(f")]({site}/)")  # but for a logo
    least = 5 if pictures > 0 else 2  # a picture may stand between links to its neighbours
    return len(entries) >= least and sum(entries) >= _ENTRY_SHARE * (sum(entries) + rest)


def _adds_nothing(store: Store, page: Page, result: Result, other: Page) -> bool:
    """Whether the other page has every word, figure and picture of this one, but for its family's labels."""
    source = _source(store, other)
    names = (image["url"].partition("?")[0].rpartition("/")[2].lower() for image in result["images"])
    if not result["text"] or not all(name in source for name in names):
        return False
    added = set(_WORD.findall(result["text"].lower())) - _words(source)
    return not added or (all(word.isalpha() for word in added) and added <= _labels(store, page, other))


def _labels(store: Store, page: Page, home: Page) -> set[str]:
    """The words that two pages of the same family add to other homes, such as those of a form."""
    cache = _siblings.setdefault(store, {})
    if page.site_id not in cache:
        if len(cache) >= _CACHED_SITES:
            cache.clear()
        families = cache[page.site_id] = dict[str, dict[int, int]]()
        for doc_id, main_home in values_of(store).homes.borrowers(page.site_id):
            if len(found := families.setdefault(_family(store, store.pages[doc_id]), {})) < _SIBLINGS:
                found.setdefault(main_home, doc_id)
    found = cache[page.site_id].get(_family(store, page), {})
    others = [store.pages[doc_id] for main_home, doc_id in found.items() if main_home != home.id][:2]
    return set.intersection(*(_words(_source(store, one)) for one in others)) if len(others) == 2 else set()


def _family(store: Store, page: Page) -> str:
    return family_of(split(store.index.url(page))[1]).pattern


def _source(store: Store, page: Page) -> str:
    try:
        _, head, body = store.read_content(page)
    except StoreDamagedError:
        return ""
    return decode(body or b"", header_value(head, "content-type")).lower()


def _words(source: str) -> set[str]:
    return set(
        _WORD.findall(unescape(TAG.sub(b" ", UNSEEN.sub(b" ", source.encode(errors="replace"))).decode()))
    )


def _without_query(store: Store, page: Page) -> Page | None:
    plain, _, query = store.index.url(page).partition("?")
    doc_id = store.index.find(plain) if query else None
    if not doc_id or doc_id > store.pages.count or not may_be_home(found := store.pages[doc_id]):
        return None
    return None if (found := _original(store, found)).id == page.id else found


def _original(store: Store, page: Page) -> Page:
    return store.pages[doc_id] if (doc_id := original_of(store, page)) else page


def _links_to(store: Store, page: Page, doc_id: int) -> bool:
    links = store.index.undamaged_links(page.id)
    return doc_id in links or any(target.points_to == doc_id for target in store.pages.whole(links))
