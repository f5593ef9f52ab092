"""Stores made by the real frontier from a table of answers, without a network."""

from crawler.frontier.config import FrontierConfig
from crawler.frontier.frontier import Frontier
from crawler.frontier.leases import Kind
from crawler.frontier.politeness import Politeness
from crawler.store.store import Store
from crawler.web.outcome import Outcome, Result
from crawler.web.scope import Rules
from crawler.web.seeds import Seed

A, B, DEAD = "http://a.test", "https://b.test", "http://dead.test"
BINARY = bytes(range(256)) * 3
HOSTILE_TITLE = "Bad \x1b[2J [bold]title"
ROBOTS = b"User-agent: *\nDisallow: /private\n"


def page(body, links=(), **more):
    head = b"HTTP/1.1 200 OK\r\nContent-Type: text/html; charset=utf-8\r\nX-Note: \x1b[31m\r\n"
    body = body if isinstance(body, bytes) else f"<title>{body}</title>".encode()
    more = {"media_type": "text/html", "address": "192.0.2.1", **more}
    return Outcome(Result.FETCHED, status=200, head=head, body=body, links=links, **more)


def build(directory, seeds, answers, rules=None):
    """A page without an answer stays queued. The clock runs in the past, a minute for each look."""
    now = [1_700_000_000.0]
    config = FrontierConfig(rules or Rules(), Politeness(delay=0, concurrency=100))
    with Store(directory, create=True) as store:
        frontier = Frontier(store, config, lambda: now[0])
        frontier.add([Seed(url, None, None) for url in seeds])
        for _ in range(12):
            while leases := frontier.lease(1):
                lease = leases[0]
                if lease.site == DEAD:
                    frontier.record(lease, Outcome(Result.UNREACHABLE, "connection_refused"))
                elif lease.kind is Kind.ROBOTS:
                    frontier.record(lease, Outcome(Result.FETCHED, status=200, body=ROBOTS))
                elif lease.kind is Kind.SITEMAP:
                    frontier.record(lease, Outcome(Result.FAILED, "http_404", status=404))
                elif not lease.robots.allows(lease.url):
                    frontier.record(lease, Outcome(Result.REFUSED, "robots"))
                elif lease.url in answers:
                    frontier.record(lease, answers[lease.url])
            now[0] += 60
        frontier.close()
    return directory


def build_sample(directory):
    paths = "hub copy old missing hidden binary private/x denied waiting later odd".split()  # noqa: SIM905
    answers = {
        f"{A}/": page("Home", [*(f"{A}/{path}" for path in paths), "http://outside.test/"]),
        f"{A}/hub": page("Hub", [f"{A}/", f"{A}/deep", f"{A}/later"]),
        f"{A}/copy": page("Home"),
        f"{A}/old": Outcome(Result.REDIRECTED, status=301, location=f"{A}/hub"),
        f"{A}/missing": Outcome(Result.FAILED, "http_404", status=404),
        f"{A}/hidden": page("Hidden", noindex=True),
        f"{A}/binary": page(BINARY),
        f"{A}/odd": page(HOSTILE_TITLE, media_type="=cmd|'/c calc'!a1", dropped={"links_per_page": 7}),
        f"{A}/deep": page("Deep", [f"{A}/deeper"]),
        f"{B}/": page("Other", [f"{A}/hub"]),
    }
    return build(directory, [f"{A}/", f"{B}/", f"{DEAD}/"], answers, Rules(deny="denied", max_depth=2))


def flip(path, offset):
    data = bytearray(path.read_bytes())
    data[offset] ^= 1
    path.write_bytes(data)
