"""The JSON documents about a crawl, its sites and its lists. Each function blocks."""

from crawler.analysis.results import Results
from crawler.console.query import Query, number
from crawler.errors import OpicError
from crawler.export.rows import Row
from crawler.frontier.learning.forecast import likely_new
from crawler.frontier.learning.stored_models import StoredModels
from crawler.service import controls, families
from crawler.service.backend import Target
from crawler.service.listing import PageFilter
from crawler.service.lookup import candidate_urls
from crawler.service.rankings import condition
from crawler.service.verdict import WALLS
from crawler.web.scope import host_key
from crawler.web.urls import split

_BEST_PAGES, _BEST_SITES = 15, 50
_LONGEST_TITLE = 200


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
        return crawl.list_pages(wanted, query.get("after", ""), number(query, "limit", 50, 1, 1000))._asdict()


def count(target: Target, query: Query) -> Row:
    with target.open() as crawl:
        return {"count": crawl.count_pages(PageFilter.parse(query))}


def sites(target: Target, query: Query) -> Row:
    start, limit = number(query, "start", 0), number(query, "limit", 50, 1, 1000)
    with target.open() as crawl:
        found = crawl.site_table().page(query.get("group", "scope"), start, limit)
    return found | {"sites": list(map(_site, found["sites"]))}


def site(target: Target, query: Query) -> Row:
    names = [split(url)[0] for url in candidate_urls(query.get("site", ""))]
    with target.open() as crawl:
        if not (row := next(filter(None, map(crawl.site, names)), None)):
            raise OpicError(f"the crawl has not met the site {names[-1]}")
        steering, host = crawl.steering.read(), host_key(row["site"])
        started = (crawl.dashboard()["run"] or {}).get("started", 0)
        return _site(row) | {
            "families": families.family_rows(crawl.site_model(row["site"]), steering.families.get(host, {})),
            "walls": list(dict.fromkeys(WALLS[reason] for reason in crawl.walls(host))),
            "is_accepted": steering.accepted.get(host, 0) > started,
        }


def warning(target: Target, query: Query) -> Row:
    values = {name: text for name, text in query.items() if name != "site"}
    return {"warning": controls.warning_before(target, values, query.get("site", ""))}


def forecast(target: Target) -> Row:
    """A swarm's members each know only their own sites, so it has none."""
    if target.find_swarm():
        return {"likely": None}
    with target.open_store() as store:
        queued = store.totals.count("queued")
        return {"queued": queued, "likely": likely_new(store, StoredModels(store.catalog), queued)}


def _site(row: Row) -> Row:
    return row | {"condition": condition(row)}
