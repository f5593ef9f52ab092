"""Opens a store, and finds the pages and sites that the user names."""

import re
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from crawler.errors import OpicError, UsageError
from crawler.store import changes, failed_revisits
from crawler.store.reading import page_at
from crawler.store.records import STATE_NAMES, Page, PageFlag, Site
from crawler.store.store import Store, storage_errors
from crawler.web.routes import page_url
from crawler.web.times import moment_of
from crawler.web.urls import split

_WEB_SCHEME = re.compile(r"https?:", re.IGNORECASE)
_OTHER_SCHEME = re.compile(r"[a-z][a-z0-9+.-]*:/|(?:mailto|javascript|tel|data):", re.IGNORECASE)


@contextmanager
def opened(directory: Path, *, write: bool = False) -> Iterator[Store]:
    with storage_errors(directory), Store(directory, write=write) as store:
        yield store


def disk_bytes(directory: Path) -> int:
    total = 0
    for path in directory.iterdir():
        with suppress(FileNotFoundError):  # a writer's temporary file
            total += path.stat().st_size if path.is_file() else 0
    return total


def has_other_scheme(text: str) -> bool:
    return not _WEB_SCHEME.match(text.strip()) and bool(_OTHER_SCHEME.match(text.strip()))


def candidate_urls(text: str) -> list[str]:
    """The canonical URLs that the text may mean: without a scheme, https and then http."""
    text = text.strip()
    bare = text.removeprefix("//")
    spellings = [text] if _WEB_SCHEME.match(text) else [f"https://{bare}", f"http://{bare}"]
    urls = [url for spelling in spellings if (url := page_url(spelling))]
    if not urls or has_other_scheme(text) or bare.startswith("/"):
        raise UsageError(f"{text[:200]!r} is not an http or https URL")
    return urls


def find_page(store: Store, text: str) -> tuple[str, Page | None]:
    """The candidate URL that the store knows most about, and its record if it has one."""
    urls = candidate_urls(text)
    known = [(url, page_at(store, doc_id)) for url in urls if (doc_id := store.index.find(url))]
    if known:
        return max(known, key=lambda found: (found[1].body_at != 0, found[1].status != 0))
    return max(urls, key=lambda url: bool(store.index.site_id(split(url)[0]))), None


def known_page(store: Store, text: str) -> tuple[str, Page]:
    url, page = find_page(store, text)
    if page is None:
        raise OpicError(f"{url} is not in the store; `opic explain` says why")
    return url, page


def failed_revisit(store: Store, page: Page) -> failed_revisits.Failure | None:
    """A page that is due on a failing site is not even requested, and takes the site's reason."""
    if not page.body_at:
        return None
    if page.flags & PageFlag.REVISIT and (site := store.sites[page.site_id]).reason:
        at = site.suspended_at or store.catalog.get("run", {}).get("updated", 0.0)
        return failed_revisits.Failure(at, store.labels[site.reason])
    return failed_revisits.of(store.catalog, page)


def lacking(store: Store, url: str, chain: Sequence[Page], what: str) -> OpicError:
    """The error for a URL whose redirects end at a page without a body or a copy."""
    page = chain[-1]
    subject = f"{url} redirects to {store.index.url(page)}, which" if len(chain) > 1 else url
    cause = f" ({store.labels[page.reason]})" if page.reason else ""
    return OpicError(f"{subject} has no {what}: its state is {STATE_NAMES[page.state]}{cause}")


def is_site(text: str) -> bool:
    """Whether the text names a site, with no path."""
    return split(candidate_urls(text)[0])[1] == "/"


def site_ids(store: Store, text: str) -> list[int]:
    """The known sites that the text may mean: without a scheme, both https and http."""
    return [site_id for url in candidate_urls(text) if (site_id := store.index.site_id(split(url)[0]))]


def find_site(store: Store, name: str) -> Site | None:
    site_id = store.index.site_id(name)
    if site_id and site_id > store.sites.count:  # a running crawl has just added it
        store.reopen()
    return store.sites[site_id] if site_id else None


def since_when(store: Store, moment: float | str) -> float:
    """Resolve `last`, the start of the last run that requested pages, or of the failed runs before it."""
    return changes.last(store.catalog) if moment == "last" else float(moment)


def typed_since(store: Store, text: str) -> float:
    """A time as for `opic changes --since`. Without one it is `last`."""
    if (moment := "last" if text in ("", "last") else moment_of(text, time.time())) is None:
        raise UsageError(f"{text[:50]!r} is not a time such as 2026-01-31, or an age such as 12h or 7d")
    return since_when(store, moment)


def named_site_ids(store: Store, text: str) -> list[int]:
    """The sites that a --site flag names. It is an error if there is none."""
    if not is_site(text):
        raise UsageError(f"--site takes a site without a path, such as {split(candidate_urls(text)[0])[0]}")
    if not (found := site_ids(store, text)):
        raise OpicError(f"the site {text} is not in the store; `opic sites` lists them")
    return found
