"""The JSON documents that need the pages' content: text, copies, changes and hits. Each function blocks."""

from collections.abc import Sequence
from zlib import crc32

from crawler.analysis import chunking
from crawler.analysis.search.marking import Marker, Pieces
from crawler.console.query import Query, number
from crawler.errors import OpicError, UsageError
from crawler.export.rows import Row, iso_time
from crawler.frontier.walls.samples import stored_sample
from crawler.service import history, pages
from crawler.service.backend import Target
from crawler.service.listing import count_changes
from crawler.service.lookup import known_page, named_site_ids, typed_since
from crawler.service.search import search
from crawler.store.problems import Progress
from crawler.store.versions import Copy
from crawler.swarm.marker import WORKER

_TEXT_AT_ONCE = 100_000  # characters
_BESIDE_A_WALL = 2000
_MOST_PASSAGES = 300


def text(target: Target, query: Query) -> Row:
    """A part of the text of a page or of its `copy`, with the words of `q` marked, and a hit's `passage`."""
    with target.open_store() as store:
        url, page = known_page(store, query.get("url", ""))
        copy = _copy(store.read_copies(page)[1], query["copy"]) if "copy" in query else None
        found = pages.analysis(store, page, copy) or {}
        media_type = history.content_type(copy).partition(";")[0] if copy else store.labels[page.media_type]
    marker, whole = Marker(query.get("q", ""), found.get("language")), found.get("text", "")
    start = number(query, "start", 0)
    end = start + _TEXT_AT_ONCE
    if end < len(whole):
        end = whole.rfind("\n", start, end) + 1 or end
    row = {name: found.get(name) for name in ("title", "kind", "language", "analysis_error")} | {
        "url": url,
        "content_type": media_type or None,
        "length": len(copy.body) if copy else page.length,
        "seen": copy and iso_time(copy.first_seen),
        "paragraphs": _paragraphs(whole[start:end], marker),
        "next": end if end < len(whole) else None,
    }
    for one in chunking.of_analysis(media_type, found) if found and "passage" in query else ():
        if _passage_id(one.text) == query["passage"]:
            shown = chunking.plain_text(one.text) if chunking.is_markdown(media_type) else one.text
            return row | {"passage": {"headings": one.headings, "paragraphs": _paragraphs(shown, marker)}}
    return row


def versions(target: Target, query: Query) -> Row:
    with target.open_store() as store:
        _, copies = store.read_copies(known_page(store, query.get("url", ""))[1])
    return {"versions": [history.copy_row(copy) | {"id": _id(copy), "ended": copy.ended} for copy in copies]}


def diff(target: Target, query: Query) -> Row:
    """Between the copies `old` and `new`, or without them, `since` a time."""
    with target.open_store() as store:
        if "old" in query:
            url, copies = history.copies_of(store, query.get("url", ""))
            found = history.diff(store, url, *(_copy(copies, query.get(name, "")) for name in ("old", "new")))
        else:
            page = known_page(store, query.get("url", ""))[1]
            found = history.diff_since(store, page, typed_since(store, query.get("since", "")))
    passages = found["passages"]
    return found | {"passages": passages[:_MOST_PASSAGES], "more": max(len(passages) - _MOST_PASSAGES, 0)}


def changes(target: Target, query: Query) -> Row:
    if target.find_swarm():
        raise UsageError("changes need the pages' content, which a swarm has in one store once it is merged")
    with target.open_store() as store:
        since = typed_since(store, query.get("since", ""))
        return {"since": iso_time(max(since, 0)), "counts": count_changes(store, since)}


def wall(target: Target, query: Query) -> Row:
    """What a held site has shown in place of a page, and the text of that page's copy or another's."""
    with target.open_store() as store:
        for site_id in named_site_ids(store, query.get("site", "")):
            if sample := stored_sample(store.catalog, site_id):
                page = known_page(store, sample.url)[1]
                if not page.body_at and (other := store.sites[site_id].last_shown):
                    page = store.pages[other]
                copy = next(iter(store.read_copies(page)[1]), None)
                stored = copy and {
                    "url": store.index.url(page),
                    "seen": iso_time(copy.last_seen),
                    "text": (pages.analysis(store, page, copy) or {}).get("text", "")[:_BESIDE_A_WALL],
                }
                return {"wall": sample._asdict(), "stored": stored}
    return {"wall": None}


def hits(target: Target, query: Query, progress: Progress) -> Row:
    site, language, kind = (query.get(name) or None for name in ("site", "language", "kind"))
    limit, words, rows = number(query, "limit", 20, 1, 1000), query.get("q", ""), []
    with target.open_store() as store:
        found = search(store, words, limit, site=site, language=language, kind=kind, progress=progress)
        for hit in found:
            page = known_page(store, hit.url)[1]
            marker = Marker(words, (pages.analysis(store, page) or {}).get("language"))
            is_markdown = chunking.is_markdown(store.labels[page.media_type])
            shown = chunking.plain_text(hit.passage) if is_markdown else hit.passage
            rows.append(
                {"url": hit.url, "title": hit.title, "headings": hit.heading_path}
                | {"snippet": marker.pieces(hit.snippet), "paragraphs": _paragraphs(shown, marker)}
                | {"passage": _passage_id(hit.passage)}
            )
        return {"hits": rows, "worker": (store.catalog.get(WORKER) or {}).get("name")}


def _paragraphs(text: str, marker: Marker) -> list[Pieces]:
    return [marker.pieces(line) for line in text.split("\n") if line.strip()]


def _passage_id(text: str) -> str:
    return f"{crc32(text.encode(errors='replace')):08x}"


def _id(copy: Copy) -> str:
    """It stays the same when later copies are added, as a place in the list would not."""
    return f"{copy.first_seen:.3f}"


def _copy(copies: Sequence[Copy], name: str) -> Copy:
    for copy in copies:
        if _id(copy) == name:
            return copy
    raise OpicError("that copy is no longer kept")
