"""Learned yield: barren families go last and are set aside, and no real page is lost to that."""

import random
from datetime import date, timedelta
from itertools import product

import pytest

from crawler.frontier.learning.forecast import promising_share
from crawler.frontier.steering import Steering
from crawler.web.outcome import Outcome, Result
from tests.frontier.rig import A, fetched, prose

CALENDARS = {
    "path": lambda n: f"/calendar/{day(n):%Y/%m/%d}",
    "month": lambda n: f"/view?month={n % 12 + 1}&year={2020 + n // 12}",
    "opaque": lambda n: f"/c?d={n}",
    "opaque path": lambda n: f"/c/{n}/",
}


def day(n):
    return date(2000, 1, 1) + timedelta(n % 2_000_000)


def page(text, links=(), **details):
    anchors = "".join(f'<a href="{link}">more</a>' for link in links)
    body = f"<html><title>Parish</title><p>{text}</p>{anchors}<footer>Run by the parish council</footer>"
    return fetched(*(A + link for link in links), body=body.encode(), **details)


def crawl(rig, web, limit=3000, **options):
    """The paths in the order of their fetches. `web` maps a path to its outcome."""
    rig.open(f"{A}/", **options)
    answer = web if callable(web) else web.__getitem__
    return [url.removeprefix(A) for url in rig.crawl(lambda url: answer(url.removeprefix(A)), limit=limit)]


def articles(count, extra=lambda n: ()):
    """A site of real pages in a tree, each with the links that `extra` gives."""
    paths = ["/", *(f"/page/{n}" for n in range(1, count))]
    return {
        path: page(prose(path), [*paths[n * 4 + 1 : n * 4 + 5], *extra(n)]) for n, path in enumerate(paths)
    }


@pytest.mark.parametrize("branches", [1, 20])
@pytest.mark.parametrize("style", CALENDARS.values(), ids=CALENDARS)
def test_an_endless_calendar_goes_last_and_ends(rig, style, branches):
    real, days = articles(60, lambda n: [style(0)]), {style(0): 0}

    def web(path):
        if path in real:
            return real[path]
        n = days[path]
        following = {style(m): m for m in range(n * branches + 1, n * branches + branches + 1)}
        days.update(following)
        return page(f"Events on {day(n):%A, %d %B %Y}: none. Made in 0.{n % 97} seconds.", following)

    order = crawl(rig, web, max_calendar_pages=40)
    assert set(real) <= set(order[:75]) and len(order) < 60 + 80


def test_a_sparse_calendar_is_followed_as_far_as_its_events(rig):
    def web(path):
        n = 0 if path == "/" else (date.fromisoformat(path[5:]) - day(0)).days
        event = prose(n)[:30] if n % 30 == 0 and n <= 150 else ""
        return page(f"{day(n)}</p><p>{event}", [f"/day/{day(n + 1)}"])

    order = crawl(rig, web, max_calendar_pages=40)
    assert f"/day/{day(150)}" in order and len(order) < 150 + 60
    assert rig.fate(f"{A}/day/{day(len(order))}") == ("excluded", "calendar")
    assert len(crawl(rig, web, max_calendar_pages=50)) == 10  # a higher limit lifts it


def test_a_family_is_split_by_the_value_that_tells_good_from_bad(rig):
    def links(n):
        return [f"/w?do={action}&id={m}" for m in (2 * n + 1, 2 * n + 2) if m < 100 for action in ACTIONS]

    def web(path):
        action, _, n = path.removeprefix("/w?do=").partition("&id=")
        if path == "/" or action == "view":
            return page(prose(path), links(int(n or 0)))
        return page(f"You may not {action} page {n}. Please sign in first.")

    ACTIONS = ["edit", "history", "view", "print"]
    order = crawl(rig, web)
    assert sum("do=view" in path for path in order[:130]) == 99 and len(order) < 250  # of 397
    fates = {rig.fate(f"{A}/w?do={action}&id={n}") for n in range(1, 100) for action in ("edit", "print")}
    assert fates == {("fetched", ""), ("excluded", "barren")}


def test_faceted_search_ends(rig):
    facets = {
        name: [f"{name[0]}{letter}" for letter in "abcdef"] for name in ("brand", "colour", "fit", "size")
    }
    real = articles(30, lambda n: ["/shop?brand=ba"])

    def web(path):
        if path in real:
            return real[path]
        chosen = dict(pair.split("=") for pair in path[6:].split("&"))
        queries = [sorted((chosen | {name: value}).items()) for name in facets for value in facets[name]]
        links = ["/shop?" + "&".join(map("=".join, query)) for query in queries]
        return page(f"Showing {' '.join(chosen.values())} products", [*links, f"/page/{len(path) % 29 + 1}"])

    order = crawl(rig, web)
    assert set(real) <= set(order[:60]) and len(order) < 250  # of 2,058 combinations


@pytest.mark.parametrize("options", [{}, {"order": "bfs"}, {"damping": 1}], ids=str)
def test_lists_that_say_nothing_but_lead_to_content_are_all_fetched(rig, options):
    lists = [f"/list?kind=news&month={a}x&part={b}" for a, b in product(range(8), range(8))]
    real = articles(5, lambda n: lists if n == 4 else ())
    web = real | {path: page("Choose one", [f"/story/{n}"]) for n, path in enumerate(lists)}
    web |= {f"/story/{n}": page(prose(n)) for n in range(len(lists))}
    assert set(crawl(rig, web, max_calendar_pages=10, **options)) == set(web)


@pytest.mark.parametrize(
    ("text", "details", "is_real"),
    [
        (lambda n: f"<table><tr><td>Level</td><td>{random.Random(n).random() * 100:.2f} m</td>", {}, True),
        (lambda n: f'<img src="/photos/{n}.jpg">', {}, True),
        (lambda n: f"<script>show('{'x' * n}')</script>", {"items": 1}, True),
        (lambda n: f'<script type="application/json">["{prose(n)}"]</script>', {}, True),
        (lambda n: f"Station {n}, as of {day(n)} 12:{n % 60:02}", {}, False),
        (prose, {"noindex": True}, False),
    ],
    ids=["figures", "pictures", "items", "json", "echo", "noindex"],
)
def test_what_counts_as_content(rig, text, details, is_real):
    paths = [f"/station?id={n}" for n in range(80)]
    web = articles(5, lambda n: paths) | {path: page(text(n), **details) for n, path in enumerate(paths)}
    assert (set(crawl(rig, web)) == set(web)) == is_real


def test_a_plain_url_is_fetched_though_its_text_was_first_seen_with_a_query(rig):
    old, plain = [f"/tree/{n}?at=old" for n in range(90)], [f"/tree/{n}" for n in range(90)]
    web = {"/": page(prose("home"), old + plain)} | {
        path: page(prose(n % 90)) for n, path in enumerate(old + plain)
    }
    assert set(plain) <= set(crawl(rig, web, order="bfs"))


def test_a_post_goes_before_the_lists_that_quote_it(rig):
    posts, tags = [f"/post-{n}.html" for n in range(60)], [f"/tag/{n}.html" for n in range(30)]

    def excerpts(paths):
        return "".join(f'<h2><a href="{path}">Read on</a></h2><p>{prose(path)}</p>' for path in paths)

    web = {"/": page(excerpts(posts[:3]), [*tags, *posts[:3]])}
    web |= {
        tag: page(excerpts(posts[2 * n : 2 * n + 2]), [*tags, *posts[2 * n : 2 * n + 2]])
        for n, tag in enumerate(tags)
    }
    web |= {post: page(prose(post), [*tags, *posts[n + 1 : n + 3]]) for n, post in enumerate(posts)}
    order = crawl(rig, web)
    assert set(posts) <= set(order[:70]) and set(order) == set(web)


def test_rows_are_new_though_their_table_came_first_and_its_views_end(rig):
    def table(rows):
        return "".join(f"<tr><td>{n}</td><td>{prose(n)}</td></tr>" for n in rows)

    def web(path):
        if path.startswith("/row/"):
            return page(table([int(path[5:])]))
        chance = random.Random(path)
        rows = range(70) if path == "/" else chance.sample(range(70), 8)
        views = [f"/?colour={chance.randrange(10**6)}x&size={letter}" for letter in "abc"]
        return page(
            f"{chance.randrange(10**6)} rows match</p>{table(rows)}", [*views, *(f"/row/{n}" for n in rows)]
        )

    order = crawl(rig, web, limit=400)
    assert {f"/row/{n}" for n in range(70)} <= set(order[:85]) and len(order) < 120


def test_text_that_is_only_wrapped_anew_is_not_new(rig):
    def lines(n, width):
        text = prose(n) + prose(-n - 1)
        return "".join(f"<div>+{text[at : at + width]}</div>" for at in range(0, len(text), width))

    files = [f"/file/{n}" for n in range(20)]
    diffs = {f"/diff/{n}?at=r{width}": page(lines(n, width)) for width in range(60, 75) for n in range(20)}
    web = {"/": page(prose("home"), [*files, *diffs])} | diffs
    web |= {path: page(lines(n, 1000)) for n, path in enumerate(files)}
    assert len(crawl(rig, web)) < 70  # of 321


@pytest.mark.parametrize(
    "own", [lambda n: f"Level {n * 7.31:.2f} m", lambda n: prose(n)[:90]], ids=["figure", "line"]
)
def test_pages_that_share_most_of_their_text_are_all_fetched(rig, own):
    paths = [f"/reading?id={n}" for n in range(200)]
    web = articles(5, lambda n: paths)
    web |= {path: page(f"{prose(f'station {n % 7}')}</p><p>{own(n)}") for n, path in enumerate(paths)}
    assert set(crawl(rig, web)) == set(web)


@pytest.mark.parametrize(("figures", "fetches"), [(1, range(60, 80)), (2, [200])])
def test_a_chain_of_lone_figures_ends_and_one_of_readings_does_not(rig, figures, fetches):
    def web(path):
        n = 0 if path == "/" else int(path[3:])
        text = "</p><p>".join(f"{label} {n * 7919 + 5}" for label in ["Height", "Flow"][:figures])
        return page(text, [f"/c/{n + 1}"])

    assert len(crawl(rig, web, limit=200, max_calendar_pages=20)) in fetches


def test_files_of_an_unwanted_type_are_set_aside_by_their_extension(rig):
    web = articles(120, lambda n: [f"/data/{n}.json", f"/download/{n}"])
    unwanted = Outcome(Result.UNWANTED, "type", status=200, media_type="application/json")
    order = crawl(rig, lambda path: web.get(path, unwanted))
    assert sum("/download/" in path for path in order) == 120 and sum(".json" in path for path in order) < 60


def test_the_forecast_counts_the_queued_urls_of_productive_families(rig):
    real, forms = [f"/page/{n}" for n in range(100)], [f"/edit?id={n}" for n in range(300)]
    web = {"/": page(prose("home"), forms + real)} | {path: page(prose(path)) for path in real}
    left = set(real) - set(crawl(rig, web | {path: page("Sign in") for path in forms}, limit=40))
    share = promising_share(rig.store, rig.frontier.learner.models)
    assert share * rig.queued() == pytest.approx(len(left), rel=0.2)


def test_a_counter_in_the_template_is_not_content(rig):
    real, hits = articles(10, lambda n: ["/c?d=0"]), iter(range(70_000, 90_000, 7))

    def web(path):
        outcome = real[path] if path in real else page("Nothing today", [f"/c?d={int(path[5:]) + 1}"])
        outcome.body += b"<p>You are visitor number %d</p>" % next(hits)
        return outcome

    assert len(crawl(rig, web)) < 50


def test_a_chain_is_followed_to_its_end_unless_max_depth_is_given(rig):
    paths = ["/", *(f"/older/{n}" for n in range(1, 120))]
    web = {path: page(prose(path), paths[n + 1 : n + 2]) for n, path in enumerate(paths)}
    assert crawl(rig, web, max_depth=30) == paths[:31]
    assert crawl(rig, web) == paths[31:]


def test_a_site_without_text_and_its_broken_links_are_crawled_whole(rig):
    paths = ["/", *(f"/p/{n}" for n in range(1, 200))]
    web = {path: page("", [*paths[n * 4 + 1 : n * 4 + 5], f"/gone/{n}"]) for n, path in enumerate(paths)}
    web |= {f"/gone/{n}": Outcome(Result.FAILED, "http_404", status=404) for n in range(200)}
    assert set(crawl(rig, web)) == set(web)


def test_a_sample_that_brings_content_revives_its_family(rig):
    paths = [f"/record?id={n}" for n in range(100)]
    web = articles(5, lambda n: paths if n == 4 else ())
    web |= {path: page(prose(n) if n >= 30 else "Withdrawn") for n, path in enumerate(paths)}
    assert set(crawl(rig, web)) == set(web)


def test_what_was_learned_survives_a_restart(rig):
    web = articles(80, lambda n: [f"/edit?id={n}"]) | {f"/edit?id={n}": page("Sign in") for n in range(80)}
    first = crawl(rig, web, order="bfs", limit=100)
    assert sum("edit" in path for path in first + crawl(rig, web, order="bfs")) < 35


def test_session_ids_stop_multiplying_pages(rig):
    sessions = iter(range(10**9, 10**10, 7919))

    def web(path):
        base, _, session = path.partition("sid=")
        base, session = base.rstrip("?&"), session or f"s{next(sessions)}"
        topics = [f"/topic?t={n}&sid={session}" for n in range(20)] if base == "/" else []
        return page(prose(base), [f"/?sid={session}", *topics, base])

    order = crawl(rig, web, max_barren_pages=1000)
    assert len({path.partition("&")[0] for path in order if "topic" in path}) == 20 and len(order) < 63


def test_a_soft_404_does_not_breed(rig):
    def web(path):
        return page(prose("home"), [path + name for name in ("about/", "news/", "shop/", "help/")])

    assert len(crawl(rig, web)) == 1 + 4 + 16


def test_plain_opic_takes_no_discount(rig):
    barren, real = [f"/edit?id={n}" for n in range(10)], [f"/page/{n}" for n in range(10)]
    web = {"/": page(prose(0), barren + real)} | {path: page(prose(path)) for path in real}
    web |= {path: page(f"<!-- {path} -->") for path in barren}
    assert crawl(rig, web, damping=1) == ["/", *barren, *real]


def test_a_family_can_be_lifted_or_set_aside_by_hand(rig):
    forms = [f"/edit?page={n}" for n in range(120)]
    web = articles(20, lambda n: forms[n * 6 : n * 6 + 6]) | {
        path: page("Sign in to edit.") for path in forms
    }

    def run(**chosen):
        """Each is a new run, which finds the steering changed."""
        rig.open(f"{A}/")
        rig.frontier.steer(Steering(families={"a.test": chosen} if chosen else {}))
        return {url.removeprefix(A) for url in rig.crawl(lambda url: web[url.removeprefix(A)])}

    assert run(**{"/page/*": "never"}) == {"/", *forms[:6]}
    assert rig.fate(f"{A}/page/1") == ("excluded", "steered")
    second = run()
    assert len(second - set(forms)) == 19
    assert len(left := set(forms[6:]) - second) > 40
    assert run(**{"/*?page=*": "never", "/edit?page=*": "always"}) == left
    rig.check_cash()
