"""What members can and cannot do to each other: many of them in one process, on a simulated web."""

import random
import secrets
import time
from collections import Counter
from dataclasses import replace

import pytest

from benchmarks.simulated_swarm import SimulatedMember, finish, share_slots
from crawler.errors import OpicError, UsageError
from crawler.maintenance.verify import verify
from crawler.store.records import UNIT, State
from crawler.store.store import Store
from crawler.swarm.admin import checkpoint, loading
from crawler.swarm.admin.merge import merge
from crawler.swarm.entries import Entry, Row, replay
from crawler.swarm.redis import logs, registry
from crawler.swarm.redis.address import Address
from crawler.swarm.redis.client import METADATA, SwarmClient
from crawler.swarm.redis.shared_config import SharedConfig
from crawler.web.outcome import Outcome, Result
from crawler.web.scope import root_of
from crawler.web.seeds import Seed
from tests.frontier.rig import config_of, fetched, prose, redirect
from tests.support.needs import shared_redis

SITES = [f"http://site{n}.test" for n in range(12)]
GONE = Outcome(Result.FAILED, "http_404", 404, sign="")


def random_web(seed, size=150):
    """Each URL's links, or where it redirects to, or None. Sites are of uneven size."""
    chance = random.Random(seed)
    urls = [f"{site}/" for site in SITES]
    urls += [
        f"{chance.choices(SITES, range(1, 13))[0]}/{prose(n)[:20].replace(' ', '')}" for n in range(size)
    ]
    web = {url: chance.sample(urls, chance.randrange(1, 6)) for url in urls}
    for url in chance.sample(urls[len(SITES) :], size // 10):
        web[url] = chance.choice([None, chance.choice(urls[: len(SITES)])])
    web[urls[0]] += [*urls[1:4], "http://outside.test/"]
    return web


def answers(web):
    def answer(lease):
        if isinstance(found := web.get(lease.url), list):
            return fetched(*dict.fromkeys(found), body=prose(lease.url).encode(), sign="")
        return redirect(found) if found else replace(GONE)

    return answer


def reachable(web):
    found = [f"{site}/" for site in SITES]
    for url in found:
        links = web[url] if isinstance(web[url], list) else [web[url]]
        found += dict.fromkeys(link for link in links if link in web and link not in found)
    return set(found)


class Swarm:
    def __init__(self, directory):
        self.directory, self.members = directory, []
        self.url = f"{shared_redis().url}?crawl={secrets.token_hex(6)}&partitions=8"
        self.client = SwarmClient(Address.parse(self.url))

    def join(self, name, max_pages=None, lease=30, **options):
        shared = SharedConfig(config_of(**options), max_pages, lease)
        self.members.append(member := SimulatedMember(self.directory / name, self.url, shared))
        return member

    def start(self, names, **options):
        members = [self.join(name, **options) for name in names]
        share_slots(members)
        members[0].frontier.add([Seed(f"{site}/", None, None) for site in SITES])
        return members

    @property
    def requests(self):
        return Counter(url for member in self.members for url in member.fetched)

    def merged(self, names="*"):
        """Each URL's state in the merged store. All the stores must be sound."""
        stores = [path for path in self.directory.glob(names) if path.is_dir() and path.name != "merged"]
        merge(stores, out := self.directory / "merged", lambda *_: None)
        assert not [problem for path in (*stores, out) for problem in verify(path, lambda *_: None)]
        with Store(out) as store:
            return {
                store.index.url(page): page.state
                for page in store.pages.many(range(1, store.pages.count + 1))
            }

    def counts(self):
        return logs.totals(self.client, registry.read_reports(self.client))


@pytest.fixture
def simulated(tmp_path):
    swarm = Swarm(tmp_path)
    with swarm.client:
        yield swarm
    for member in swarm.members:
        member.kill()


def visited(states):
    return {url for url, state in states.items() if state not in (State.QUEUED, State.EXCLUDED)}


@pytest.mark.parametrize("count", [1, 3, 10])
def test_members_ask_once_for_every_page_and_count_them_right(simulated, count):
    web = random_web(count)
    finish(simulated.start([f"m{n}" for n in range(count)]), answers(web), 7, seconds=60)
    assert simulated.requests == Counter(reachable(web))
    states = simulated.merged()
    assert visited(states) == reachable(web) and State.QUEUED not in states.values()
    totals, kinds = simulated.counts(), Counter(State(state).name.lower() for state in states.values())
    assert {name: totals.count(name) for name in ("queued", *kinds)} == {"queued": 0, **kinds}


@pytest.mark.parametrize("seed", range(12))
def test_no_page_is_lost_to_deaths_freezes_returns_and_repeated_messages(simulated, seed):
    chance, web = random.Random(seed), random_web(seed)
    answer, names = answers(web), "abcde"
    living = dict(zip(names, simulated.start(names[:3], lease=0.4), strict=False))
    living["a"].commit()  # which a user would see to, by giving the seeds again
    living["a"].exchange()
    for _ in range(120):
        name, luck = chance.choice(names), chance.random()
        if not (member := living.get(name)):
            if luck < 0.2:
                living[name] = simulated.join(name, lease=0.4)
        elif luck < 0.06:
            member.fetch(answer, 3)
            if luck < 0.03:
                member.commit()
            living.pop(name).kill()
        elif luck < 0.09:
            living.pop(name).leave()
        elif luck < 0.11:
            time.sleep(0.4)
        elif luck < 0.2:
            member.member.note_cut_off()
        else:
            member.turn(answer, chance.randrange(6))
    # A member that died between a commit and telling of it has pages that nobody else knows yet.
    finish([*living.values(), simulated.join("last", lease=0.4)], answer, 5, seconds=60)
    states = simulated.merged()
    assert visited(states) == reachable(web) and State.QUEUED not in states.values()
    assert simulated.requests.total() < 1.5 * len(reachable(web))
    assert simulated.counts().count("queued") == 0


def test_a_link_to_another_slot_is_paid_once_however_often_it_is_sent(simulated):
    members = simulated.start("ab", damping=1, scope="web")
    targets = [f"{site}/linked" for site in SITES]
    for _ in range(3):
        for member in members:
            member.turn(None, 0)
    assert members[0].turn(lambda _: fetched(*targets), 1) == 1
    for _ in range(3):
        for member in members:
            member.member.note_cut_off()
            member.turn(None, 0)
    cash = [
        member.store.pages[doc_id].cash
        for member in members
        for doc_id in filter(None, map(member.store.index.find, targets))
    ]
    assert Counter(filter(None, cash)) == {UNIT + UNIT // len(targets): len(targets)} and 0 in cash


@pytest.mark.parametrize("order", [1, -1], ids=["visit first", "retry first"])
def test_a_retry_outlives_the_visit_that_it_supersedes(simulated, order):
    url = f"{SITES[0]}/broken"
    failed = Row(url, 1, UNIT, member="x", state=State.FAILED, reason="http_500", last_visit=1000)
    entries = [Entry([failed]), Entry(links=[Row(url, 1, UNIT, supersedes=1000)])][::order]
    member = simulated.join("a")
    partition, store = member.member.partition, member.store
    partition.inbox._discovery.add_root(root_of(url))
    for entry in entries:
        list(partition.inbox.apply(entry))
    told = partition.index.row(store.pages[store.index.find(url)])
    assert (told.state, told.supersedes) == (replay(entries, {})[url].state, 1000) == (State.QUEUED, 1000)


def test_a_silent_members_slots_pass_on_and_it_then_asks_for_nothing(simulated):
    web = random_web(0)
    frozen, other = simulated.start("ab", lease=0.3)
    share_slots([frozen, other])
    assert frozen.member.partition.owned
    finish([other], answers(web), 20, seconds=60)
    assert frozen.fetch(answers(web), 9) == 0
    finish([frozen], answers(web), 20, seconds=60)
    assert simulated.requests == Counter(reachable(web))


@pytest.mark.parametrize(("count", "budget"), [(1, 1), (3, 2), (3, 40), (8, 77)])
def test_the_budget_is_exact_and_the_next_run_goes_on(simulated, count, budget):
    web = random_web(budget)
    finish(simulated.start([f"m{n}" for n in range(count)], max_pages=budget), answers(web), 9, seconds=60)
    assert simulated.requests.total() == budget and simulated.counts().count("queued")
    finish([simulated.join("newcomer")], answers(web), 20, seconds=60)
    assert simulated.requests == Counter(reachable(web))


def test_the_budget_goes_to_the_member_with_the_best_pages(simulated):
    """One seed starts a chain, along which its cash stays together. The others spread theirs thin."""

    def answer(lease):
        count = 1 if lease.site == SITES[5] else 50
        return fetched(
            *(f"{lease.url}{prose(n)[:9].replace(' ', '')}" for n in range(count)),
            body=prose(lease.url).encode(),
        )

    finish(simulated.start("abcd", max_pages=40, max_depth=99), answer, 1, seconds=60)
    assert sum(url.startswith(SITES[5]) for url in simulated.requests) >= 20


def test_a_run_begins_only_with_a_lone_member_of_the_last_one(simulated, monkeypatch):
    client, later = simulated.client, [0]
    monkeypatch.setattr(client, "now", lambda: time.time() + later[0])

    def join(name, disk="disk", wait=10, **options):
        later[0] += wait  # after ten seconds no one is alive
        return registry.join(client, name, disk, SharedConfig(config_of(**options), 5)).began_run

    assert [join("one"), join("two"), join("two"), join("one")] == [True, False, True, False]
    assert join("one", delay=3)
    with pytest.raises(UsageError, match=r"scope is 'web' here.*DOWNLOAD_DELAY is 4 here and 3 there"):
        join("two", wait=0, delay=4, scope="web")
    with pytest.raises(UsageError, match="conflicts with the swarm"):
        join("stranger")
    with pytest.raises(UsageError, match="has another store"):
        join("two", "new disk", delay=3)


def test_forgetting_a_member_queues_its_pages_again(simulated):
    web = random_web(1)
    kept, lost = simulated.start(["kept", "lost"])
    with pytest.raises(OpicError, match="stop it first"):
        loading.forget(simulated.client, "lost")
    finish([kept, lost], answers(web), 20, seconds=60)
    assert loading.forget(simulated.client, "lost") == len(lost.fetched) == simulated.counts().count("queued")
    finish([again := simulated.join("kept")], answers(web), 20, seconds=60)
    assert sorted(again.fetched) == sorted(lost.fetched)
    assert visited(simulated.merged("kept")) == reachable(web)


def test_a_checkpoint_brings_back_the_same_crawl(simulated, tmp_path):
    web, client = random_web(2), simulated.client
    finish(simulated.start("ab", max_pages=30), answers(web), 9, seconds=60)
    checkpoint.save(client, file := tmp_path / "saved")
    finish([first := simulated.join("first")], answers(web), 20, seconds=60)
    with pytest.raises(UsageError, match="--replace"):
        checkpoint.restore(client, file, replace=False)
    data = file.read_bytes()
    for damaged in (data[:-3], data[:-2] + bytes([data[-2] ^ 1]) + data[-1:], data[:99], b"", b"text"):
        (bad := tmp_path / "bad").write_bytes(damaged)
        with pytest.raises(UsageError, match="damaged"):
            checkpoint.restore(client, bad, replace=True)
    checkpoint.restore(client, file, replace=True)
    finish([second := simulated.join("second")], answers(web), 20, seconds=60)
    assert len(first.fetched) == len(reachable(web)) - 30 and sorted(second.fetched) == sorted(first.fetched)


def test_nothing_is_added_to_the_logs_while_they_are_being_read(simulated):
    [member] = simulated.start("a")
    with checkpoint.locked(simulated.client):
        member.turn(None, 0)
        assert not simulated.counts().pages
    member.turn(None, 0)
    assert simulated.counts().count("queued") == len(SITES)


def test_a_newer_format_and_a_lost_crawl_are_named(simulated):
    [member] = simulated.start("a")
    simulated.client.update(METADATA, lambda metadata: metadata | {"format": 99})
    with pytest.raises(OpicError, match="upgrade opic"):
        simulated.client.metadata()
    simulated.client.erase()
    with pytest.raises(OpicError, match="no longer holds this crawl"):
        member.exchange()


@pytest.mark.parametrize("wall", ["404", "redirect", "parked"])
def test_a_wall_costs_no_copy_when_another_member_refreshes_the_site(simulated, wall):
    web = random_web(3)
    finish(simulated.start("a"), answers(web), 20, seconds=60)
    before = simulated.merged()
    time.sleep(1)  # visits are dated to the second

    def walled(lease):
        if lease.site != SITES[-1]:
            return answers(web)(lease)
        parked = fetched(body=b"<p>This domain is for sale, so do make us an offer", sign="")
        return {"404": replace(GONE), "redirect": redirect(f"{SITES[0]}/", sign=""), "parked": parked}[wall]

    finish([other := simulated.join("b", mode="refresh")], walled, 20, seconds=60)
    assert other.frontier.walls.known.met
    after = simulated.merged()
    assert all(after[url] == State.FETCHED for url, state in before.items() if state == State.FETCHED)
    with Store(simulated.directory / "merged") as store:
        pages = store.pages.many(range(1, store.pages.count + 1))
        assert not any(b"for sale" in store.contents.body(page) for page in pages if page.body_at)


def test_a_real_removal_goes_through_when_another_member_refreshes_the_site(simulated):
    web = random_web(3)
    finish(simulated.start("a"), answers(web), 20, seconds=60)
    before = simulated.merged()
    time.sleep(1)
    removed = [url for url, state in before.items() if state == State.FETCHED and url.startswith(SITES[-1])][
        :3
    ]
    finish(
        [other := simulated.join("b", mode="refresh")], answers(web | dict.fromkeys(removed)), 20, seconds=60
    )
    assert not other.frontier.walls.known.met
    assert simulated.merged() == before | dict.fromkeys(removed, State.GONE)
