"""A small crawl of a made-up web, run on the real frontier and store."""

import random

from crawler.frontier.config import FrontierConfig
from crawler.frontier.frontier import Frontier
from crawler.frontier.leases import Kind
from crawler.frontier.politeness import Politeness
from crawler.maintenance.verify import verify
from crawler.store.index import fingerprint
from crawler.store.records import State
from crawler.store.store import Store
from crawler.store.visits import Visits
from crawler.web.links import media_type
from crawler.web.outcome import Outcome, Result
from crawler.web.seeds import Seed

SITE = "http://a.test"
PAGES = 90


def quiet(step, done, total):
    assert 0 <= done <= total


def problems(directory):
    return verify(directory, quiet)


def answer(lease):
    if lease.kind is not Kind.PAGE:
        return Outcome(Result.FETCHED, status=200, body=b"User-agent: *\nDisallow: /private\n")
    number = int(lease.url.rpartition("/")[2])
    head = f"HTTP/1.1 200 OK\r\nETag: {number}\r\n".encode()
    if number == 50:
        return Outcome(Result.REDIRECTED, status=301, head=head, location=f"{SITE}/{PAGES}")
    if number == 51:
        return Outcome(Result.FAILED, "http_404", status=404, head=head)
    text = random.Random(10 if 10 <= number < 14 else number).choices(
        ["cash", "page", "site", "lease"], k=300
    )
    links = [f"{SITE}/{target}" for target in (2 * number + 1, 2 * number + 2, 0) if target < PAGES]
    body = " ".join(text).encode()
    return Outcome(Result.FETCHED, status=200, head=head, body=body, media_type="text/html", links=links)


def crawl(directory, limit=1000):
    """Return the URLs fetched."""
    fetched = []
    with Store(directory, create=True) as store:
        frontier = Frontier(store, FrontierConfig(politeness=Politeness(delay=0)))
        frontier.add([Seed(f"{SITE}/0", None, None)])
        while len(fetched) < limit and (leases := frontier.lease(1)):
            frontier.record(leases[0], answer(leases[0]))
            fetched += [leases[0].url] * (leases[0].kind is Kind.PAGE)
            if store.commit_due:
                store.commit()
        frontier.close()
    return fetched


def read_all(store):
    pages = (store.pages[doc_id] for doc_id in range(1, store.pages.count + 1))
    return {
        store.index.url(page): (page.state, *store.read_content(page)[1:])
        for page in pages
        if store.labels[page.reason] != "lost"
    }


def snapshot(directory):
    with Store(directory) as store:
        return read_all(store)


def page_named(store, name):
    url = f"{SITE}/{name}"
    if doc_id := store.index.find(url):
        return store.pages[doc_id]
    return store.add_page(store.site_named(SITE).id, fingerprint(url), f"/{name}")


def edition(number, comment=0):
    """A page with one word that tells its edition, and a comment that is no change."""
    words = [str(random.Random(at).random()) for at in range(200)]
    words[number] = "edited"
    return f"<!doctype html><!-- {comment} --><p>{' '.join(words)}".encode()


def visit(store, name, body, now):
    """Record a visit without a frontier; None is a 404."""
    page = page_named(store, name)
    if body is None:
        Visits(store).without_body(page, State.GONE, Outcome(Result.FAILED, "http_404", status=404), now)
    else:
        head = f"HTTP/1.1 200 OK\r\nETag: {now}\r\n".encode()
        outcome = Outcome(Result.FETCHED, status=200, head=head, body=body, media_type=media_type("", body))
        Visits(store).write_page(page, f"{SITE}/{name}", outcome, now)


def histories(store):
    """The bodies of each page that has any, newest first."""
    found = (store.read_copies(store.pages[doc_id]) for doc_id in range(1, store.pages.count + 1))
    return {
        store.index.url(page).removeprefix(f"{SITE}/"): [copy.body for copy in copies]
        for page, copies in found
        if copies
    }


def put(store, name, body):
    """Store a body without a frontier; None deletes it."""
    page = page_named(store, name)
    if body is None:
        store.contents.drop_body(page)
    else:
        store.contents.put_body(page, body)
    store.contents.put_headers(page, (body or b"")[:20])
    store.set_state(page, State.GONE if body is None else State.FETCHED)


def bodies(store):
    return {url.rpartition("/")[2]: body for url, (_, _, body) in read_all(store).items() if body is not None}


def flip(path, offset, mask=0xFF):
    with path.open("r+b") as file:
        file.seek(offset)
        (byte,) = file.read(1)
        file.seek(offset)
        file.write(bytes([byte ^ mask]))


def files(directory):
    """SQLite's index of its log is scratch space, which readers write too."""
    paths = [path for path in directory.iterdir() if path.stat().st_size and not path.name.endswith("-shm")]
    return {path.name: path.read_bytes() for path in paths}
