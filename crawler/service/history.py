"""A page's copies over time, and what changed between them."""

from collections.abc import Iterator, Sequence
from contextlib import closing

from crawler.analysis.page import Content
from crawler.analysis.word_diff import passages
from crawler.errors import OpicError
from crawler.export.rows import Row, iso_time
from crawler.service.lookup import known_page, lacking, since_when
from crawler.store import changes
from crawler.store.reading import along_redirects, page_at
from crawler.store.records import STATE_NAMES, Page, PageFlag, State
from crawler.store.store import Store
from crawler.store.versions import Copy
from crawler.web.headers import header_value

_NOTHING = Content("", [], [], [])
_TEXT_TYPES = ("json", "xml", "javascript")


def copies_of(store: Store, text: str) -> tuple[str, list[Copy]]:
    """A URL's copies, newest first. A redirect that never had one of its own is followed."""
    (url, first), chain = known_page(store, text), []
    for page in along_redirects(store, first):
        page, copies = store.read_copies(page)
        if copies:
            return store.index.url(page), copies
        chain.append(page)
    raise lacking(store, url, chain, "stored copy")


def moment_in(store: Store, moment: float | str) -> float:
    """Resolve a time that the user gave. `last` is just before the last run."""
    return since_when(store, moment) if moment == "last" else end_of(float(moment))


def end_of(moment: float) -> float:
    """Times are printed to the second, so a whole second stands for its end."""
    return moment + 0.999_999 if moment == int(moment) else moment


def copy_at(url: str, copies: Sequence[Copy], moment: float) -> Copy:
    """The copy that the store held at a time."""
    copy = copy_before(copies, moment)
    if copy is None:
        raise OpicError(f"{url} has no copy that old: the oldest is from {iso_time(copies[-1].first_seen)}")
    if copy.had_lapsed(moment):
        raise OpicError(
            f"{url} was {STATE_NAMES[copy.next_state]} by then;"
            f" its last copy before that is from {iso_time(copy.first_seen)}"
        )
    if 0 < copy.ended <= moment:
        raise OpicError(f"the copy of {url} from that time is no longer kept")
    return copy


def copy_before(copies: Sequence[Copy], moment: float) -> Copy | None:
    return next((copy for copy in copies if copy.first_seen <= moment), None)


def copy_row(copy: Copy) -> Row:
    """One entry of `opic history --json`."""
    return {
        "time": iso_time(copy.first_seen),
        "last_seen": iso_time(copy.last_seen),
        "until": iso_time(copy.ended),
        "then": None if not copy.ended else _ending(copy),
        "status": copy.status,
        "content_type": content_type(copy) or None,
        "length": len(copy.body),
        "digest": copy.digest.hex(),
    }


def content_type(copy: Copy) -> str:
    return header_value(copy.head, "content-type")


def pair_between(
    url: str, copies: Sequence[Copy], start: float | None = None, end: float | None = None
) -> tuple[Copy, Copy | None]:
    """The copies at two times; by default, the sides of the last change. A page that is gone has no newer."""
    new = copy_at(url, copies, end) if end is not None else None if copies[0].ended else copies[0]
    if start is not None:
        return copy_at(url, copies, start), new
    return copies[min(copies.index(new) + 1, len(copies) - 1) if new else 0], new


def diff(store: Store, url: str, old: Copy | None, new: Copy | None) -> Row:
    """The document of `opic diff --json`."""
    read = [_content(store, url, copy) if copy else _NOTHING for copy in (old, new)]
    before, after = (content or _NOTHING for content in read)
    row: Row = {
        "url": url,
        "title": after.title or before.title or None,
        "from": old and iso_time(old.first_seen),
        "to": iso_time(new.first_seen if new else old.ended if old else 0),
        "passages": list(passages(_lines(before, after), _lines(after, before))),
        "links": _added_and_removed(before.links, after.links),
        "images": _added_and_removed(before.images, after.images),
        "note": None,
    }
    if old is new:
        row["note"] = "There is only one copy to compare"
    elif old and not new:
        row["note"] = f"The page is {_ending(old)}"
    elif old and new and None in read:
        row["note"] = (
            f"The file has no text to compare; it had {len(old.body):,} bytes and has {len(new.body):,}"
        )
    elif not (row["passages"] or any(row["links"].values()) or any(row["images"].values())):
        is_same = before.formatting == after.formatting
        row["note"] = "The main content is the same" if is_same else "Only the formatting has changed"
    return row


def changes_since(store: Store, since: float, with_diffs: bool = False) -> Iterator[Row]:
    """The rows of `opic changes`. Only a changed page has a diff."""
    for doc_id, at in changes.since(store.catalog, since):
        page = page_at(store, doc_id)
        if page.flags & PageFlag.ASSET:
            continue
        kind = changes.kind_since(store.catalog, page, since)
        row: Row = {"url": store.index.url(page), "change": kind, "time": iso_time(at)}
        if with_diffs:
            row["diff"] = diff_since(store, page, since) if kind == "changed" else None
        yield row


def diff_since(store: Store, page: Page, since: float) -> Row:
    """All that changed in a page since a time, as far as its versions reach."""
    url, (page, copies) = store.index.url(page), store.read_copies(page)
    if len(copies) < 2 and page.body_at:
        return diff(store, url, copies[0], copies[0]) | {"note": "No earlier copy is kept"}
    old = copy_before(copies, since)
    row = diff(store, url, old or (copies[-1] if copies else None), copies[0] if page.body_at else None)
    return row if old or row["note"] else row | {"note": f"Copies from before {row['from']} are not kept"}


def _ending(copy: Copy) -> str:
    return "changed" if copy.next_state == State.FETCHED else STATE_NAMES[copy.next_state]


def _lines(content: Content, other: Content) -> list[str]:
    """The title is a line too, unless both copies' headings say the same."""
    is_repeated = all(one.lines[:1] == [one.title] or not one.title for one in (content, other))
    return content.lines if is_repeated or not content.title else [content.title, *content.lines]


def _added_and_removed(old: Sequence[str], new: Sequence[str]) -> Row:
    return {"added": sorted({*new} - {*old}), "removed": sorted({*old} - {*new})}


def analysis_of(store: Store, url: str, copy: Copy) -> Row:
    """Of any copy, with the store's selectors. Nothing is saved."""
    from crawler.analysis import selectors
    from crawler.analysis.pool import Pool

    chosen = selectors.of_url(selectors.stored(store.catalog), url)
    with closing(Pool(1)) as pool:
        return pool.submit(copy.body, content_type(copy), url, *chosen).result()


def _content(store: Store, url: str, copy: Copy) -> Content | None:
    """What a copy is compared by, or None if it has no text."""
    from crawler.analysis.content_changes import rule_of
    from crawler.analysis.pool import Pool
    from crawler.web.decoding import decode
    from crawler.web.documents import TYPES
    from crawler.web.links import is_html, media_type

    declared, rule = content_type(copy), rule_of(store, store.catalog.get("rules", {}).get("changes"))
    media = media_type(declared, copy.body, url)
    if is_html(media) and (content := rule.read(url, copy.body, declared)):
        return content
    if is_html(media) or (media in TYPES and not media.startswith("text/")):
        with closing(Pool(1)) as pool:  # under its limits of time and memory
            found = pool.submit(copy.body, declared, url).result()
        return (
            None if found["analysis_error"] else Content(found["title"], found["text"].splitlines(), [], [])
        )
    if media.startswith("text/") or media.endswith(_TEXT_TYPES):
        return Content("", decode(copy.body, declared).splitlines(), [], [])
    return None
