"""The lines shown at the end of a crawl."""

import time
from collections import Counter
from collections.abc import Mapping
from datetime import timedelta
from typing import Any

import numpy as np

from crawler.analysis.value import quick_best_pages, values_of
from crawler.formatting import plural, size, summary_rows
from crawler.frontier.learning.forecast import likely_new
from crawler.run.session import Session
from crawler.service import families
from crawler.service.dead_ends import dead_end_lines
from crawler.service.verdict import BUDGETS, failed_seed_lines
from crawler.store import changes
from crawler.store.records import Page, PageFlag
from crawler.store.store import Store
from crawler.web.outcome import Result
from crawler.web.text import printable

_SHOWN = 5
_SITES_SHOWN = 3


def summary(session: Session, stats: Mapping[str, Any]) -> list[str]:
    store, run, totals = session.store, session.stats, session.store.totals
    seconds = time.time() - run.started
    blocked, verdict = session.steering.blocked, session.verdict()
    duplicates = plural(totals.duplicates, "duplicate")
    bad_lines = session.seeding.bad_lines
    rows = [
        (
            "fetched",
            f"{totals.count('fetched'):,} ({duplicates}), {size(totals.body_bytes)}",
        ),
        ("redirected", _causes(totals.reasons("redirected"))),
        ("failed", _causes(totals.reasons("failed"))),
        ("gone", _causes(totals.reasons("gone"))),
        ("excluded", _causes(totals.reasons("excluded"))),
        ("cut off", _causes(totals.dropped)),
        ("bad seeds", f"{plural(bad_lines, 'line')} skipped" if bad_lines else ""),
        ("queued", f"{totals.count('queued'):,}"),
        ("assets", _causes(totals.assets())),
        *_waiting_sites(store, run.started),
        ("blocked", ", ".join(blocked[:_SITES_SHOWN]) + _more(len(blocked) - _SITES_SHOWN)),
    ]
    lines = [
        f"{verdict.word}: {plural(run.pages, 'page')} requested in "
        f"{timedelta(seconds=round(seconds))} ({run.pages / seconds:,.1f} a second). The store holds:",
        *summary_rows(rows),
        *failed_seed_lines(run.tally),
        *verdict.lines(),
        *_forecast(session),
        *dead_end_lines(session.totals),
    ]
    items, errors = stats.get("item_scraped_count", 0), stats.get("opic/extract_errors", 0)
    if session.spider_name != "opic":
        lines.append(
            f"The spider gave {plural(items, 'item')}"
            + (f" and {plural(errors, 'error')} (see the log)." if errors else ".")
        )
    lines += families.summary_lines(store)
    if run.mode != "discover":
        lines.append(_revisits(session))
    if best := quick_best_pages(store, _SHOWN):
        lines.append("Best pages, by value:")
        lines += [f"  {values_of(store).of(page):>9.2f}  {store.index.url(page)}" for page in best]
    flag = session.store_flag
    lines += [
        "Next:",
        f"  opic {'top --by value' if run.mode == 'discover' else 'changes'}{flag}",
        f"  opic export -o pages.jsonl{flag}",
    ]
    if totals.count("queued") and run.mode == "refresh":
        lines.append("  or crawl without --mode refresh to fetch what is queued")
    return [printable(line) for line in (*lines, *session.closing_lines())]


def _forecast(session: Session) -> list[str]:
    """What a larger budget would bring."""
    queued = session.totals.count("queued")
    if (
        session.stats.record().get("finish_reason") not in BUDGETS
        or not queued
        or session.stats.mode == "refresh"
    ):
        return []
    if (likely := likely_new(session.store, session.frontier.learner.models, queued)) is None:
        return []
    return [f"  About {likely:,} of the {plural(queued, 'queued URL')} are likely to bring new text."]


def _revisits(session: Session) -> str:
    store, counts = session.store, session.stats.revisits
    since = changes.last(store.catalog) if session.stats.pages else time.time()
    pages = (store.pages.read(doc_id) or Page(doc_id) for doc_id, _ in changes.since(store.catalog, since))
    kinds = Counter(
        changes.kind_since(store.catalog, page, since) for page in pages if not page.flags & PageFlag.ASSET
    )
    return (
        f"Changes: {kinds['new']:,} new, {kinds['changed']:,} changed, {kinds['gone']:,} gone. "
        f"Of the revisits, {counts[Result.UNCHANGED]:,} needed no body and "
        f"{counts[Result.REFUSED]:,} were refused."
    )


def _causes(counts: Mapping[str, int]) -> str:
    causes = ", ".join(
        f"{cause} {count:,}" for cause, count in Counter(counts).most_common() if cause and count
    )
    total = sum(counts.values())
    return "" if not total else f"{total:,} ({causes})" if causes else f"{total:,}"


def _waiting_sites(store: Store, started: float) -> list[tuple[str, str]]:
    now = time.time()
    aside: list[int] = []
    paused: list[int] = []
    for first, block in store.sites.scan():
        is_aside = block["suspended_at"] >= started
        has_work = block["queued"] > 0
        aside += (np.flatnonzero(has_work & is_aside) + first).tolist()
        paused += (np.flatnonzero(has_work & ~is_aside & (block["ready_at"] > now + 60)) + first).tolist()

    def describe(site_id: int) -> str:
        site = store.sites[site_id]
        cause = store.labels[site.reason] or "its delay"
        wait = (
            ""
            if site.suspended_at >= started
            else f", for {timedelta(seconds=int(site.ready_at - now))} more"
        )
        return f"{store.index.site_name(site_id)} ({cause}{wait})"

    return [
        (label, ", ".join(map(describe, ids[:_SITES_SHOWN])) + _more(len(ids) - _SITES_SHOWN))
        for label, ids in (("set aside", aside), ("paused", paused))
    ]


def _more(count: int) -> str:
    return f" and {count:,} more: see `opic sites`" if count > 0 else ""
