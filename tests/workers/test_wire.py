"""What crosses between an owner and its workers arrives as it left."""

from dataclasses import dataclass, fields, replace
from datetime import date
from pathlib import Path

import msgpack
import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from crawler.analysis.content_changes import ContentRule
from crawler.config.crawl_file import CrawlFile
from crawler.config.credentials import Login
from crawler.config.options import Options
from crawler.config.sites import SiteOptions
from crawler.frontier.leases import Kind, Lease
from crawler.store.records import SiteFlag
from crawler.web.change_detection import Difference
from crawler.web.content import ContentHashes
from crawler.web.cookie_jar import Cookie
from crawler.web.outcome import Outcome, PackedBody, Result
from crawler.web.passages import Passages
from crawler.web.robots import RobotsRules
from crawler.web.scope import Rules
from crawler.web.sitemaps import SitemapEntry
from crawler.workers import messages, wire

TEXT = st.text(st.characters(exclude_categories=()))
KEYS = st.none() | st.integers(-(2**63), 2**63) | st.binary() | TEXT
VALUES = st.recursive(
    KEYS | st.booleans() | st.floats(allow_nan=False) | st.just(Path("a/b")),
    lambda inner: st.lists(inner) | st.tuples(inner, inner) | st.dictionaries(KEYS, inner) | st.sets(KEYS),
    max_leaves=8,
)
MESSAGES = st.one_of(
    st.builds(messages.Log, TEXT, st.integers(0, 50), TEXT),
    st.builds(messages.Logins, st.dictionaries(TEXT, st.binary())),
    st.builds(messages.Stop),
)


def crossed(message):
    [copy] = wire.Decoder().decode(wire.Encoder().encode(message))
    return copy


def assignment(lease):
    return messages.Assignment(1, lease, False, None, False, True, None)


@given(st.lists(MESSAGES, max_size=3), st.integers(1, 40))
def test_messages_arrive_whole_however_the_stream_is_cut(sent, size):
    encoder, decoder = wire.Encoder(), wire.Decoder()
    data = b"".join(map(encoder.encode, sent))
    assert [one for at in range(0, len(data), size) for one in decoder.decode(data[at : at + size])] == sent


@given(VALUES)
def test_a_plain_value_comes_back_equal(value):
    assert wire.unpack_value(wire.pack_value(value)) == value


def test_every_field_of_the_dataclasses_crosses():
    samples = {str: "text", int: 7, float: 1.5, bool: True, bytes: b"\xff"}
    outcome = Outcome(
        Result.FETCHED,
        **{field.name: samples[field.type] for field in fields(Outcome) if field.type in samples},
        address="192.0.2.1",
        retry_after=2.5,
        sign="",
        parsed="any",
        targets=[3],
        links=["a"],
        weights=[0.5],
        assets=["b"],
        avoided={"c": "d"},
        dropped={"e": 1},
        packed=PackedBody(b"digest", 9, 3, b"data"),
        content=ContentHashes([[1, 2, 3]], [], [], [6], 4, 5),
        passages=Passages(7, 1, b"mark"),
        differences={b"digest": Difference(False, frozenset({6}))},
    )
    assert None not in [getattr(outcome, field.name) for field in fields(Outcome)]
    lease = Lease(Kind.PAGE, "http://a/", "http://a", 1, site_flags=SiteFlag.SEED, proxy=("p", None))
    listed = messages.Listed(1, [SitemapEntry("http://a/", 1.5, True)])
    for message in (messages.Report(1, outcome), assignment(lease), listed):
        assert repr(crossed(message)) == repr(message)
    site = SiteOptions(cookies=[Cookie("a", False, "/", False, 0, "n", "v")], login=Login("u", {"f": "v"}))
    options = Options(store="caf\udce9", autothrottle_enabled=True, dns_servers=("a",), sites={"a": site})
    parts = options, CrawlFile(variables=["A"]), Rules(deny="x"), ContentRule({"content": "p"})
    setup = messages.Setup("spider", b"", {"A": (b"", 1, False)}, [], *parts, {"B": "\udcff"}, (1, 2, 3))
    assert crossed(setup) == setup


def test_robots_rules_are_sent_once_in_bounded_memory(monkeypatch):
    monkeypatch.setattr(wire, "_ROBOTS_BYTES", 500)
    encoder, decoder = wire.Encoder(), wire.Decoder()
    files = [RobotsRules(b"User-agent: *\nDisallow: /%d" % number, "opic") for number in range(6)]
    lease, with_text = Lease(Kind.PAGE, "http://a/", "http://a", 1), []
    for number in (0, 1, 0, 2, 3, 1, 3, 4, 5, 0):
        data = encoder.encode(assignment(replace(lease, robots=files[number])))
        with_text.append(b"Disallow" in data)
        rules = decoder.decode(data)[0].lease.robots
        assert [other for other in range(6) if not rules.allows(f"http://a/{other}")] == [number]
    assert with_text == [True, True, False, True, True, True, False, True, True, True]


def test_only_the_messages_classes_can_be_named():
    @dataclass
    class Foreign:
        value: int

    assert not any(map(wire.pack_value, [Foreign(1), date.today(), print, {"a": [object()]}, 2**70]))
    for name in ("os:getcwd", "Path", "Decoder"):
        with pytest.raises(msgspec.ValidationError):
            wire.Decoder().decode(msgpack.packb([name]))
