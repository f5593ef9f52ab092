import asyncio

import pytest

from crawler.errors import UsageError
from crawler.web.dns import DnsCache


@pytest.fixture
def look_up(nameserver, tmp_path):
    (tmp_path / "hosts").write_text("127.0.0.9 Pinned.test alias # note\n::1 pinned.test\nnonsense x\n")
    now = [0.0]
    cache = DnsCache([nameserver.host], 1.5, tmp_path / "hosts", lambda: now[0])

    async def together(names):
        return await asyncio.gather(*map(cache.resolve, names))

    def resolve(*names, at=0.0):
        now[0] = at
        return runner.run(together(names))

    with asyncio.Runner() as runner:
        yield resolve


def test_an_answer_lasts_for_its_ttl(nameserver, look_up):
    nameserver.set("a.test", "::1", "127.0.0.2", ttl=30)
    assert look_up("a.test", "a.test") == [["127.0.0.2", "::1"]] * 2
    nameserver.set("a.test", "::2")
    assert look_up("a.test", at=29) == [["127.0.0.2", "::1"]]
    assert look_up("a.test", at=31) == [["::2"]]
    assert len(nameserver.queries("a.test")) == 2


def test_failures_are_remembered_for_a_while(nameserver, look_up):
    nameserver.fail("broken.test")
    nameserver.fail("silent.test", None)
    names = ("missing.test", "broken.test", "silent.test")
    assert look_up(*names) == [[]] * 3
    for name in names:
        nameserver.set(name, "127.0.0.2")
    assert look_up(*names, at=4) == [[]] * 3
    assert look_up(*names, at=6) == [[], ["127.0.0.2"], ["127.0.0.2"]]
    assert look_up("missing.test", at=301) == [["127.0.0.2"]]


def test_the_hosts_file_and_addresses_need_no_server(nameserver, look_up):
    assert look_up("pinned.test", "alias", "::1") == [["127.0.0.9", "::1"], ["127.0.0.9"], ["::1"]]
    assert not nameserver.log


def test_an_impossible_name_fails_like_any_other(look_up):
    assert look_up("a..test", "x" * 70 + ".test") == [[], []]


def test_a_bad_server_is_refused():
    with pytest.raises(UsageError, match="OPIC_DNS_SERVERS"):
        DnsCache(["dns.test"])
