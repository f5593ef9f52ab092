"""A wall costs no copy, and real changes and removals go through: the frontier, against a simulated site."""

import random
import zlib
from collections import Counter

import pytest

from crawler.analysis.content_changes import apply_rules
from crawler.frontier.config import FrontierConfig
from crawler.frontier.embedded import EmbeddedFrontier
from crawler.frontier.politeness import Politeness
from crawler.frontier.protocol import Kind
from crawler.frontier.recording import record
from crawler.frontier.steering import Steering
from crawler.maintenance.verify import verify
from crawler.store import changes
from crawler.store.records import State
from crawler.store.store import Store
from crawler.web.links import media_type, parse_page
from crawler.web.outcome import Outcome, Result
from crawler.web.prose import raw_title
from crawler.web.seeds import Seed
from crawler.web.walls import sign_of
from practice import words
from tests.support import Reply, page, redirect
from tests.support.pdfs import pdf

SITE = "http://site.test"
MENU = '<nav><a href="/">Home</a> Notes from the village, since long ago</nav>'
CONSENT = '<form method="post"><input type="hidden" name="to" value="{}"><button>Zustimmen</button></form>'
PNG = b"\x89PNG\r\n\x1a\n%b IEND\xaeB`\x82"


def prose(key, sentences=8):
    chance = random.Random(str(key))
    return " ".join(words.sentence(chance) for _ in range(sentences))


def article(key, *links, menu=MENU):
    return page(*links, text=f"{menu}</p><p>{prose(key)}", title="Notes")


def in_few_words(key, sentences=12):
    """Prose of which any two texts share many phrases."""
    pick, nouns = random.Random(key).choice, prose(0, 5).lower().replace(".", "").split()[:30]
    sentence = "A {} lies by the {}, and those from the {} go round the far {} to reach the {}."
    return page(
        text=" ".join(sentence.format(*map(pick, [nouns] * 5)) for _ in range(sentences)), title="Notes"
    )


def typed(body, kind):
    return Reply(body, headers={"Content-Type": kind})


def some_words(count, key=None):
    return " ".join(random.Random(key).choices(prose(0, 50).split(), k=count))


WALLS = {
    "the same text": lambda path: page(text="Ei pääsyä tänään", title="Huolto"),
    "as long as a page": lambda path: article("wall"),
    "far longer": lambda path: page(text=prose("terms", 200), title="Bedingungen"),
    "in the template": lambda path: page(text=f"{MENU} Die Datenbank antwortet nicht.", title="Notes"),
    "echoing its path": lambda path: page(text=f"Нет доступа к {path}", title="Notes"),
    "without spaces": lambda path: page(text=f"本站暂时关闭{random.random()}请稍后再来", title="通知"),
    "some rotating words": lambda path: page(text=f"Related: {some_words(5)}", title="For sale"),
    "mostly rotating words": lambda path: page(text=f"Related: {some_words(150)}", title="For sale"),
    "words by path": lambda path: page(text=f"Related: {some_words(15, path)}", title="For sale"),
    "a teaser": lambda path: page(text=f"{MENU} {prose(path, 1)} Subscribe to read on.", title="Notes"),
    "a consent form": lambda path: page(text=CONSENT.format(path), title="Bevor Sie fortfahren"),
    "plain text": lambda path: typed(f"no healthy upstream {random.random()}", "text/plain"),
    "JSON": lambda path: typed('{"error": 1}', "application/json"),
    "a picture": lambda path: typed(PNG % b"closed", "image/png"),
    "a shell": lambda path: "<html><body><div id=app></div><script src=/app.js></script>",
    "nothing": lambda path: "",
    "404": lambda path: None,
    "410": lambda path: Reply(status=410),
    "a redirect": lambda path: redirect(f"/portti?to={path}"),
    "a redirect with its path": lambda path: redirect(f"http://parking.test{path}", 301),
    "parked at home": lambda path: page(text="For sale", title="Sale") if path == "/" else None,
}


class Crawl:
    """Each run goes on until nothing is left to lease. `answer` maps a path to a reply."""

    def __init__(self, directory, size=12):
        self.directory, self.now, self.asked = directory, 1e9, []
        self.paths = ["/", *(f"/p{n}" for n in range(size - 1))]
        self.seeds = ["/"]

    def good(self, path):
        return article(path, *self.paths * (path == "/")) if path in self.paths else None

    def run(self, answer, mode="refresh", at_once=1, accepted=None):
        self.now += 86400
        self.asked = []
        config = FrontierConfig(politeness=Politeness(0, 0, at_once, obey_robots=False), mode=mode)
        with Store(self.directory, create=True) as store:
            apply_rules(store, config.rules)
            frontier = EmbeddedFrontier(store, config, lambda: self.now)
            frontier.add([Seed(SITE + path, None, None) for path in self.seeds])
            frontier.steer(Steering(accepted={"site.test": accepted} if accepted else {}))
            while (leases := frontier.lease(at_once)) or self._is_due(frontier.next_wake()):
                for lease in leases:
                    outcome = lease.kept or self._fetch(lease, answer)
                    judged = frontier.judge(lease, outcome) if lease.kind is Kind.PAGE else outcome
                    record(store, frontier, lease, judged)
                assert len(self.asked) < 20 * len(self.paths) + 100
            frontier.close()
            return list(frontier.walls.known.met.values())

    def _is_due(self, wake):
        return wake is not None and wake <= self.now

    def _fetch(self, lease, answer):
        path = lease.url.removeprefix(SITE)
        if lease.kind is Kind.SITEMAP:
            return Outcome(Result.FAILED, "http_404", 404)
        self.asked.append(path)
        reply = Reply(status=404) if (reply := answer(path)) is None else reply
        reply = reply if isinstance(reply, Reply) else Reply(reply)
        if location := reply.headers.get("Location"):
            target = SITE + location if location[0] == "/" else location
            return Outcome(Result.REDIRECTED, "", reply.status, location=target, sign="")
        if reply.status != 200:
            return Outcome(Result.FAILED, f"http_{reply.status}", reply.status, sign="")
        body = reply.body.encode() if isinstance(reply.body, str) else reply.body
        kind = reply.headers.get("Content-Type", "text/html; charset=utf-8")
        head = f"HTTP/1.1 200 OK\r\nContent-Type: {kind}\r\n\r\n".encode()
        outcome = Outcome(Result.FETCHED, "", 200, head, body, media_type(kind, body))
        outcome.links = parse_page(body, lease.url, kind).links
        outcome.sign = sign_of(lease.url, outcome, bool(lease.copy_size))
        outcome.title = zlib.crc32(raw_title(body))
        return outcome

    def copies(self):
        assert not verify(self.directory, lambda *_: None)
        with Store(self.directory) as store:
            pages = store.pages.many(range(1, store.pages.count + 1))
            return {
                store.index.url(one).removeprefix(SITE): store.contents.body(one)
                for one in pages
                if one.state == State.FETCHED
            }

    def changes(self):
        with Store(self.directory) as store:
            return len(list(changes.since(store.catalog, self.now)))


def after(count, first, then):
    asked = iter(range(10**6))
    return lambda path: (first if next(asked) < count else then)(path)


def started(tmp_path, size=12):
    crawl = Crawl(tmp_path / "store", size)
    crawl.run(crawl.good, "discover")
    before = crawl.copies()
    assert len(before) == size
    return crawl, before


@pytest.mark.parametrize("kind", WALLS)
def test_a_wall_replaces_nothing_whenever_it_begins_and_however_long_it_lasts(tmp_path, kind):
    random.seed(kind)
    crawl, before = started(tmp_path, 30)
    for healthy, at_once in ((0, 1), (0, 4), (1, 1), (17, 4), (28, 1), (29, 1)):
        assert crawl.run(after(healthy, crawl.good, WALLS[kind]), at_once=at_once)
        assert crawl.copies() == before and not crawl.changes()
    assert not crawl.run(crawl.good) and Counter(crawl.asked) == Counter(crawl.paths)


@pytest.mark.parametrize("sentences", [3, 12, 20, 30, 50, 300])
def test_a_wall_in_the_words_of_the_site_is_seen(tmp_path, sentences):
    crawl = Crawl(tmp_path / "store")
    links = "".join(f'<a href="{path}">More</a>' for path in crawl.paths)
    crawl.run(lambda path: in_few_words(path) + links, "discover")
    before = crawl.copies()
    assert crawl.run(lambda _: in_few_words("wall", sentences) + links) and crawl.copies() == before
    assert not crawl.run(lambda path: in_few_words(path + "2") + links)
    assert not crawl.copies().items() & before.items()


@pytest.mark.parametrize("kind", WALLS)
def test_two_pages_are_enough_to_see_a_wall(tmp_path, kind):
    random.seed(kind)
    crawl, before = started(tmp_path, 2)
    assert crawl.run(WALLS[kind]) and crawl.copies() == before


@pytest.mark.parametrize("kind", ["the same text", "in the template", "404", "a redirect", "plain text"])
def test_a_large_site_is_left_alone_even_if_its_home_page_is_well(tmp_path, kind):
    crawl, before = started(tmp_path, 150)
    assert crawl.run(lambda path: crawl.good(path) if path == "/" else WALLS[kind](path))
    assert crawl.copies() == before and len(crawl.asked) < 30


@pytest.mark.parametrize("kind", ["the same text", "as long as a page", "a consent form", "a teaser"])
def test_a_wall_before_some_pages_holds_only_those(tmp_path, kind):
    crawl, before = started(tmp_path, 30)
    shut = set(crawl.paths[1::2])
    for night in range(2):
        added = f"<p>Night {'one' if night else 'two'}"
        assert crawl.run(lambda path: WALLS[kind](path) if path in shut else crawl.good(path) + added)  # noqa: B023
        assert {path for path, body in crawl.copies().items() if body == before[path]} == shut


@pytest.mark.parametrize("kind", ["the same text", "404", "a redirect", "plain text", "a consent form"])
def test_an_accepted_state_goes_through_and_a_later_wall_is_held_again(tmp_path, kind):
    crawl, before = started(tmp_path)
    assert crawl.run(WALLS[kind])
    accepted = crawl.now + 60
    assert not crawl.run(WALLS[kind], accepted=accepted)
    assert not before.items() & crawl.copies().items()
    assert not crawl.run(crawl.good, accepted=accepted) or kind == "plain text"
    assert crawl.copies() == before
    assert crawl.run(WALLS["410"], accepted=accepted) and crawl.copies() == before


@pytest.mark.parametrize("size", [1, 2, 3, 12, 40])
@pytest.mark.parametrize("change", ["redesign", "rewritten", "both", "new at every request"])
def test_real_changes_go_through(tmp_path, change, size):
    random.seed(size)
    crawl, before = started(tmp_path, size)
    menu = (
        MENU if change in ("rewritten", "new at every request") else f"<header>{prose('menu', 20)}</header>"
    )

    def answer(path):
        key = {"redesign": path, "new at every request": random.random()}.get(change, path + "2")
        return article(key, *crawl.paths * (path == "/"), menu=menu)

    assert not crawl.run(answer)
    now = crawl.copies()
    assert len(now) == size and not before.items() & now.items()
    assert len(crawl.asked) <= (2 * size if menu != MENU else size) + 2


@pytest.mark.parametrize(("size", "removed"), [(1, 1), (2, 1), (4, 3), (12, 1), (12, 8), (100, 50)])
@pytest.mark.parametrize("answer", [None, redirect("/")], ids=["404", "redirect"])
def test_real_removals_go_through(tmp_path, size, removed, answer):
    crawl, before = started(tmp_path, size)
    gone = set(crawl.paths[-removed:])
    assert not crawl.run(lambda path: (answer if size > 1 else None) if path in gone else crawl.good(path))
    assert crawl.copies().keys() == before.keys() - gone


def test_a_site_that_moves_its_pages_is_followed(tmp_path):
    crawl, before = started(tmp_path)

    def moved(path):
        if path.startswith("/v2"):
            return crawl.good(path.removeprefix("/v2"))
        return crawl.good(path) if path == "/" else redirect("/v2" + path, 301)

    assert not crawl.run(moved) and set(crawl.copies().values()) == set(before.values())


def test_one_bad_reply_among_good_ones_costs_nothing(tmp_path):
    for kind in ("the same text", "404", "a redirect"):
        crawl, before = started(tmp_path / kind)
        assert not crawl.run(after(5, crawl.good, after(1, WALLS[kind], crawl.good)))
        assert crawl.copies() == before


def test_a_page_that_was_gone_does_not_come_back_as_the_wall(tmp_path):
    crawl, _ = started(tmp_path, 4)
    crawl.run(lambda path: None if path == "/p1" else crawl.good(path))
    before = crawl.copies()
    assert "/p1" not in before
    assert crawl.run(after(3, crawl.good, WALLS["the same text"])) and crawl.copies() == before


REPORT, PICTURE = pdf([("Harbour accounts", 700)]), PNG % b"harbour"


@pytest.mark.parametrize(
    ("path", "old", "new", "is_kept"),
    [
        ("/a.pdf", (REPORT, "application/pdf"), (b"Storage is offline", "application/pdf"), True),
        ("/a.pdf", (REPORT, "application/pdf"), (REPORT[:200], "application/pdf"), True),
        ("/a", (REPORT, "application/pdf"), (article("error").encode(), "text/html"), True),
        ("/a", (PICTURE, "image/png"), (b"\0\1\2" * 50, "image/png"), True),
        ("/a", (PICTURE, "image/png"), (b"", "image/png"), True),
        ("/a", (b'{"a": 1}', "application/json"), (b"<html>Oops", "application/json"), True),
        ("/a.txt", (b"Read me", "text/plain"), (article("error").encode(), "text/html"), True),
        ("/a", (article("a").encode(), "text/html"), (b"no healthy upstream", "text/plain"), True),
        ("/a.pdf", (REPORT, "application/pdf"), (pdf([("Other accounts", 700)]), "application/pdf"), False),
        ("/a", (PICTURE, "image/png"), (b"RIFF\0\0\0\0WEBPVP8 ", "image/webp"), False),
        ("/a.pdf", (b"Storage is offline", "application/pdf"), (REPORT, "application/pdf"), False),
        ("/a.pdf", (article("error").encode(), "text/html"), (REPORT, "application/pdf"), False),
        ("/a", (b"no healthy upstream", "text/plain"), (article("a").encode(), "text/html"), False),
    ],
    ids=range(13),
)
def test_another_kind_of_reply_never_replaces_a_good_copy(tmp_path, path, old, new, is_kept):
    crawl = Crawl(tmp_path / "store", 4)
    home = article("/", *crawl.paths, path)
    for (body, kind), mode in ((old, "discover"), (new, "refresh"), (new, "refresh")):
        routes = {"/": home, path: typed(body, kind)}
        met = crawl.run(lambda asked: routes.get(asked) or crawl.good(asked), mode)  # noqa: B023
    assert crawl.copies()[path] == (old if is_kept else new)[0] and bool(met) == is_kept


@pytest.mark.parametrize("healthy", [1, 20])
@pytest.mark.parametrize(
    "kind",
    [
        "the same text",
        "far longer",
        "some rotating words",
        "a consent form",
        "plain text",
        "404",
        "a redirect",
    ],
)
def test_a_wall_in_a_first_crawl_is_not_stored_and_teaches_nothing(tmp_path, kind, healthy):
    crawl = Crawl(tmp_path / "store", 120)
    crawl.paths[1:] = [f"/item?id={n}" for n in range(119)]
    assert crawl.run(after(healthy, crawl.good, WALLS[kind]), "discover")
    assert all(body == crawl.good(path).encode() for path, body in crawl.copies().items())
    assert len(crawl.asked) < healthy + 25
    crawl.run(crawl.good, "discover")
    assert crawl.copies() == {path: crawl.good(path).encode() for path in crawl.paths}


@pytest.mark.parametrize("seeds", [3, 4, 40])
@pytest.mark.parametrize(
    "wall",
    [
        *(WALLS[kind] for kind in ("the same text", "far longer", "JSON")),
        lambda path: page("/lander", "/terms", text=f"For sale<!-- {path} -->", title="Sale"),
    ],
    ids=["short", "long", "JSON", "with links"],
)
def test_a_wall_that_is_up_before_the_first_request_is_not_stored(tmp_path, wall, seeds):
    crawl = Crawl(tmp_path / "store", 60)
    crawl.seeds = crawl.paths[:seeds]
    for _ in range(2):
        assert crawl.run(wall, "discover") and not crawl.copies()
    assert not crawl.run(crawl.good, "discover")
    assert crawl.copies() == {path: crawl.good(path).encode() for path in crawl.paths}


def test_a_site_that_has_only_ever_shown_one_text_can_be_accepted(tmp_path):
    crawl = Crawl(tmp_path / "store")
    crawl.seeds = crawl.paths
    assert crawl.run(WALLS["the same text"], "discover")
    assert not crawl.run(WALLS["the same text"], "discover", accepted=crawl.now + 60)
    assert len(crawl.copies()) == len(crawl.paths)


@pytest.mark.parametrize("site", ["one page", "a home page with many names", "a shell", "small pages"])
def test_pages_that_are_alike_from_the_start_may_be_real(tmp_path, site):
    crawl = Crawl(tmp_path / "store")
    names = ["/", "/index.html", "/home", "/en"]
    crawl.seeds, answer = {
        "one page": (["/"], lambda _: crawl.good("/")),
        "a home page with many names": (names, lambda path: crawl.good("/" if path in names else path)),
        "a shell": (
            crawl.paths,
            lambda path: "<title>The notes of our village</title>" + WALLS["a shell"](path),
        ),
        "small pages": (crawl.paths, lambda path: page(text=f"{prose('menu')} Item {path}", title="Shop")),
    }[site]
    assert not crawl.run(answer, "discover") and crawl.copies().keys() >= set(crawl.paths)


@pytest.mark.parametrize("kind", ["the same text", "404"])
def test_a_family_that_was_set_aside_during_an_unseen_outage_comes_back(tmp_path, kind):
    crawl = Crawl(tmp_path / "store", 120)
    crawl.paths[5:] = [f"/item?id={n}" for n in range(115)]
    crawl.run(lambda path: WALLS[kind](path) if "item" in path else crawl.good(path), "discover")
    assert len(set(crawl.asked)) < 100
    crawl.run(crawl.good)
    crawl.run(crawl.good, "discover")
    assert crawl.copies() == {path: crawl.good(path).encode() for path in crawl.paths}


def test_a_consent_form_at_new_addresses_is_a_wall_and_small_pages_with_a_button_are_not(tmp_path):
    form = page(text=CONSENT.format(""), title="Bevor Sie fortfahren")
    crawl = Crawl(tmp_path / "shut")
    assert crawl.run(lambda path: crawl.good(path) if path == "/" else form, "discover")
    assert list(crawl.copies()) == ["/"]
    crawl = Crawl(tmp_path / "shop")
    crawl.paths += [f"/p0?sort={n}" for n in range(4)]

    def shop(path):
        product = page(text=f"{prose('menu')} Item {path.partition('?')[0]} {CONSENT}", title="Shop")
        return crawl.good(path) if path == "/" else product

    assert not crawl.run(shop, "discover") and len(crawl.copies()) == len(crawl.paths)
