"""The JSON documents of the console's `GET /api/` routes. Each function blocks."""

from collections.abc import Mapping
from dataclasses import asdict

from crawler.analysis.results import Results
from crawler.config.values import whole
from crawler.errors import OpicError, UsageError
from crawler.export.rows import Row, iso_time
from crawler.service import controls, families, history
from crawler.service.backend import Target
from crawler.service.listing import PageFilter, count_changes
from crawler.service.lookup import candidate_urls, known_page, since_when
from crawler.service.pages import main_text
from crawler.service.rankings import condition
from crawler.service.search import search
from crawler.store.problems import Progress
from crawler.swarm.marker import WORKER
from crawler.web.scope import host_key
from crawler.web.urls import split

Query = Mapping[str, str]

_BEST_PAGES, _BEST_SITES = 15, 50
_LONGEST_TITLE = 200
_LONGEST_TEXT = 200_000
_MOST_PASSAGES = 300


def status(target: Target) -> Row:
    with target.open() as crawl:
        return crawl.dashboard()


def site_causes(target: Target) -> Row:
    with target.open() as crawl:
        return {"site_causes": crawl.site_table().causes()}


def best(target: Target) -> Row:
    with target.open() as crawl:
        rows = crawl.top(_BEST_PAGES, "quick_value", lambda *_: None)[0]
    return {
        "pages": [
            {
                "url": row["url"],
                "title": (row["title"] or "")[:_LONGEST_TITLE],
                "importance": row["importance"],
                "value": row.get("value"),
            }
            for row in rows
        ]
    }


def best_sites(target: Target) -> Row:
    with target.open() as crawl:
        return {"sites": list(map(_site, crawl.sites(_BEST_SITES)[0]))}


def kinds(target: Target) -> Row:
    if target.find_swarm():
        return {"kinds": None}
    with target.open_store() as store, Results(store) as results:
        return {"kinds": (results.summary() or {}).get("kinds", {})}


def explain(target: Target, query: Query) -> Row:
    with target.open() as crawl:
        found = crawl.explain(query.get("url", ""))
    site = found.site and found.site["site"]
    return {"lines": found.lines(), "url": found.url, "state": found.state, "site": site}


def pages(target: Target, query: Query) -> Row:
    wanted = PageFilter.parse({name: text for name, text in query.items() if name not in ("after", "limit")})
    with target.open() as crawl:
        return crawl.list_pages(
            wanted, query.get("after", ""), _number(query, "limit", 50, 1, 1000)
        )._asdict()


def count(target: Target, query: Query) -> Row:
    with target.open() as crawl:
        return {"count": crawl.count_pages(PageFilter.parse(query))}


def sites(target: Target, query: Query) -> Row:
    start, limit = _number(query, "start", 0), _number(query, "limit", 50, 1, 1000)
    with target.open() as crawl:
        found = crawl.site_table().page(query.get("group", "scope"), start, limit)
    return found | {"sites": list(map(_site, found["sites"]))}


def site(target: Target, query: Query) -> Row:
    names = [split(url)[0] for url in candidate_urls(query.get("site", ""))]
    with target.open() as crawl:
        if not (row := next(filter(None, map(crawl.site, names)), None)):
            raise OpicError(f"the crawl has not met the site {names[-1]}")
        chosen = crawl.steering.read().families.get(host_key(row["site"]), {})
        return _site(row) | {"families": families.family_rows(crawl.site_model(row["site"]), chosen)}


def block_warning(target: Target, query: Query) -> Row:
    return {"warning": controls.block_warning(target, query.get("site", ""))}


def text(target: Target, query: Query) -> Row:
    with target.open_store() as store:
        found = main_text(store, query.get("url", ""))
    return found | {"text": found["text"][:_LONGEST_TEXT], "cut": len(found["text"]) > _LONGEST_TEXT}


def versions(target: Target, query: Query) -> Row:
    with target.open_store() as store:
        _, copies = store.read_copies(known_page(store, query.get("url", ""))[1])
    return {"versions": list(map(history.copy_row, copies))}


def diff(target: Target, query: Query) -> Row:
    """Between two versions by their places in the list, or without them, over the last run."""
    with target.open_store() as store:
        if "old" in query:
            url, copies = history.copies_of(store, query.get("url", ""))
            old, new = (copies[_number(query, name, 0, 0, len(copies) - 1)] for name in ("old", "new"))
            found = history.diff(store, url, old, new)
        else:
            page = known_page(store, query.get("url", ""))[1]
            found = history.diff_since(store, page, since_when(store, "last"))
    passages = found["passages"]
    return found | {"passages": passages[:_MOST_PASSAGES], "more": max(len(passages) - _MOST_PASSAGES, 0)}


def changes(target: Target, query: Query) -> Row:
    if target.find_swarm():
        raise UsageError("changes need the pages' content, which a swarm has in one store once it is merged")
    with target.open_store() as store:
        return {"since": iso_time(since_when(store, "last")), "counts": count_changes(store)}


def hits(target: Target, query: Query, progress: Progress) -> Row:
    site, language, kind = (query.get(name) or None for name in ("site", "language", "kind"))
    limit = _number(query, "limit", 20, 1, 1000)
    with target.open_store() as store:
        found = search(
            store, query.get("q", ""), limit, site=site, language=language, kind=kind, progress=progress
        )
        return {"hits": list(map(asdict, found)), "worker": (store.catalog.get(WORKER) or {}).get("name")}


def _site(row: Row) -> Row:
    return row | {"condition": condition(row)}


def _number(query: Query, name: str, default: int, least: int = 0, most: int = 2**31 - 1) -> int:
    try:
        return whole(least, most)(query.get(name, default))
    except ValueError as error:
        raise UsageError(f"bad value for {name}: {error}") from None
