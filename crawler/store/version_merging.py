"""Joining the copies that two stores hold of one page into one history."""

from collections.abc import Iterable
from dataclasses import replace

from crawler.store.records import Page, PageFlag, State
from crawler.store.store import Store
from crawler.store.versions import Copy
from crawler.web.headers import header_value


def add_copies(store: Store, page: Page, url: str, others: Iterable[Copy]) -> None:
    """Keep those of another store's copies that are older than the page's last visit. It can be repeated."""
    own = store.versions.copies(page)[::-1]
    current = own.pop() if page.body_at else None
    both = sorted([*own, *others], key=lambda copy: (-copy.first_seen, copy.ended))
    earlier = {(copy.last_seen, copy.digest): copy for copy in both}.values()
    in_order = sorted(earlier, key=lambda copy: (copy.last_seen, copy.first_seen))
    history: list[Copy] = []
    for copy in [one for one in in_order if one.last_seen <= page.last_visit] + [*filter(None, [current])]:
        if history:
            before = history.pop()
            lapsed = before.had_lapsed(copy.last_seen + 1)
            if not lapsed and _are_alike(store, url, before, copy):
                flags = copy.flags if copy.digest == before.digest else copy.flags & ~PageFlag.AS_FIRST_SEEN
                copy = replace(copy, first_seen=min(before.first_seen, copy.first_seen), flags=flags)
            else:
                # A store that did not see the copies in between dates its own too early.
                copy = (
                    copy if copy.first_seen >= before.last_seen else replace(copy, first_seen=copy.last_seen)
                )
                history.append(before if lapsed else replace(before, ended=0.0, next_state=State.FETCHED))
        history.append(copy)
    ends = [copy.first_seen for copy in history[1:]]
    if not current and history:
        ends.append(history[-1].ended or page.last_visit)
        history[-1] = replace(history[-1], next_state=page.state)
    versions = [replace(copy, ended=copy.ended or end) for copy, end in zip(history, ends, strict=False)]
    store.versions.rewrite(page, versions[::-1])


def _are_alike(store: Store, url: str, old: Copy, new: Copy) -> bool:
    old_type, new_type = (header_value(copy.head, "content-type") for copy in (old, new))
    same_noindex = not (old.flags ^ new.flags) & PageFlag.NOINDEX
    return same_noindex and store.change_rule.compare(url, old.body, old_type, new.body, new_type).is_none
