"""The embedded frontier and a one-partition swarm crawl the same random web, and must agree at every step."""

from collections import Counter
from dataclasses import replace
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from crawler.frontier.leases import Kind
from crawler.frontier.recrawl.freshness import Intervals
from crawler.web.outcome import Outcome, Result
from crawler.web.sitemaps import Entry
from crawler.web.urls import MAX_URL_LENGTH
from tests.frontier.rig import START, A, B, C, EmbeddedRig, WorkerRig, fetched, redirect

URLS = [f"{A}/", f"{A}/a", f"{A}/b", f"{A}/dir/c", f"{B}/", f"{B}/dir/d", f"{C}/"]
TOO_LONG = f"{A}/{'x' * MAX_URL_LENGTH}"
# Only one site has sitemaps: between two sites' sitemaps, which have equal ranks, either may go first.
SITEMAPS = [f"{A}/map.xml", f"{A}/maps/given.xml", f"{A}/sitemap.xml"]
HOUR = 3600
IDLE_SECONDS = 700  # longer than any backoff

FAILURES = [
    Outcome(Result.FAILED, "http_404", status=404),
    Outcome(Result.FAILED, "http_403", status=403),
    Outcome(Result.RETRY, "http_500", status=500),
    Outcome(Result.THROTTLED, "http_429", status=429),
    Outcome(Result.THROTTLED, "http_503", status=503, retry_after=30),
    Outcome(Result.UNREACHABLE, "timeout"),
    Outcome(Result.REFUSED, "private_address"),
]
ROBOTS_FILES = [b"", b"User-agent: *\nDisallow: /dir/", b"User-agent: *\nCrawl-delay: 5\nDisallow: /a"]
OPTIONS = {
    "order": ["opic", "opic", "opic", "bfs", "dfs", "location"],
    "damping": [0.85, 0.5, 1],
    "scope": ["web", "web", "host", "domain", "prefix"],
    "obey_robots": [False, True],
    "max_depth": [20, 20, 2, 1],
    "max_redirects": [20, 20, 1],
    "max_site_pages": [None, None, None, 3],
    "retries": [2, 0],
    "concurrency": [1, 2],
    # Each frontier draws its own random numbers, so a share between these two would not give one order.
    "revisit_share": [0, 1],
    "revisit_budget": [None, None, 2],
}


class Scenario:
    """A random web and the options to crawl it with. Each URL gives its answers in turn, and then again."""

    def __init__(self, chance):
        self.chance = chance
        self.options = {name: chance.choice(values) for name, values in OPTIONS.items()}
        self.seeds = chance.sample(URLS, chance.randint(1, 3))
        self.leases_at_once = chance.choice([1, 1, 3])
        self.first_steps = chance.choice([20, 20, 3])  # a short first run leaves pages queued
        self.has_weights = chance.random() < 0.2
        makers = dict.fromkeys(URLS, self.page) | dict.fromkeys(SITEMAPS, self.sitemap)
        makers |= {f"{site}/robots.txt": self.robots for site in (A, B, C)}
        self.web = {url: [make() for _ in range(chance.randint(1, 3))] for url, make in makers.items()}
        self.seeds += SITEMAPS[1:2] * (chance.random() < 0.3)

    def page(self):
        chance = self.chance
        links = chance.sample([*URLS, TOO_LONG], chance.randint(0, 4))
        text = chance.choice(["one", "two", "three", "four", "five"])  # few, so that duplicates are common
        content = fetched(
            *links,
            head=f'HTTP/1.1 200 OK\r\nContent-Type: text/html\r\nETag: "{text}"\r\n'.encode(),
            body=f"<p>{text}</p>".encode(),
            weights=chance.choices([0.0, 0.25, 1.0, 3.0], k=len(links)) if self.has_weights else None,
            noindex=chance.random() < 0.1,
            items=chance.choice([0, 0, 1]),
        )
        kinds = {
            content: 10,
            redirect(chance.choice([*URLS, TOO_LONG]), has_cookies=chance.random() < 0.5): 5,
            chance.choice(FAILURES): 3,
            Outcome(Result.UNWANTED, "media_type", status=200, links=links[:2]): 1,
            Outcome(Result.UNCHANGED, "http_304", status=304): 1,
        }
        return chance.choices(list(kinds), kinds.values())[0]

    def robots(self):
        return self.chance.choice(
            [*(fetched(body=body) for body in ROBOTS_FILES), self.chance.choice(FAILURES)]
        )

    def sitemap(self):
        chance = self.chance
        entries = [
            Entry(url, chance.choice([None, START + 9 * HOUR]), False) for url in chance.sample(URLS, 2)
        ]
        entries += [Entry(url, None, True) for url in chance.sample(SITEMAPS, chance.randint(0, 2))]
        return chance.choice([entries, entries, chance.choice(FAILURES), redirect(chance.choice(SITEMAPS))])


# A fixed pool, which Hypothesis exhausts: its own choice of numbers shifts with unrelated code.
EXAMPLES = 20
scenarios = st.sampled_from(range(EXAMPLES)).map(Random).map(Scenario)


def leases_now(rig, limit):
    """An empty answer does not count while the frontier says that it has more to do at once."""
    for _ in range(2):  # the frontiers plan in steps of different sizes, so let them finish
        rig.lease(0)
    for _ in range(20):
        leases = rig.lease(limit)
        if leases or (wake := rig.next_wake()) is None or wake > rig.now:
            return leases
    raise AssertionError("next_wake keeps waking a frontier that has nothing")


def answer(rig, lease, outcome):
    """Settle a lease as a crawl would. Outcomes are copied, since recording writes to them."""
    if lease.robots and lease.kind is Kind.PAGE and not lease.robots.allows(lease.url):
        outcome = Outcome(Result.REFUSED, "robots")
    elif lease.kind is Kind.PAGE and lease.url in SITEMAPS:
        outcome = Outcome(Result.UNWANTED, "sitemap", status=200, is_sitemap=True)
    if isinstance(outcome, list):
        rig.frontier.add_listed(lease, outcome)
        outcome = fetched()
    elif lease.kind is Kind.ROBOTS and (outcome.body or lease.site != A):
        outcome = replace(outcome, body=outcome.body + f"\nSitemap: {SITEMAPS[0]}".encode())
    rig.settle(lease, replace(outcome))
    if isinstance(rig, EmbeddedRig):
        rig.next_wake()  # writes its queue now, as Redis does at each settle


def steps(rig, scenario, modes):
    """Yield each step's leases and then every URL's record, over one run for each mode."""
    asked = Counter()
    for run, mode in enumerate(modes):
        rig.open(*scenario.seeds, mode=mode, intervals=Intervals(HOUR / 2, 2 * HOUR), **scenario.options)
        idle = 0
        for _ in range(20 if run else scenario.first_steps):
            leases = leases_now(rig, scenario.leases_at_once)
            yield mode, [(lease.kind, lease.url, lease.depth, lease.revisit) for lease in leases]
            for lease in leases:
                answers = scenario.web[lease.url]
                answer(rig, lease, answers[asked[lease.url] % len(answers)])
                asked[lease.url] += 1
            rig.now += 1 if leases else IDLE_SECONDS
            idle = 0 if leases else idle + 1
            if idle == 3 and mode != "continuous":
                break
            yield mode, {url: rig.look_up(url) for url in URLS}
        rig.close_and_verify()
        rig.now += 5 * HOUR


@pytest.mark.parametrize(
    "modes", ["discover discover", "discover refresh refresh", "discover continuous", "continuous discover"]
)
@settings(max_examples=EXAMPLES)
@given(scenario=scenarios)
def test_both_frontiers_agree_on_order_states_reasons_cash_and_depth(modes, scenario):
    with (
        TemporaryDirectory() as name,
        EmbeddedRig(Path(name, "a")) as embedded,
        WorkerRig(Path(name, "b")) as worker,
    ):
        both = zip(
            steps(embedded, scenario, modes.split()), steps(worker, scenario, modes.split()), strict=True
        )
        for expected, found in both:
            assert found == expected
