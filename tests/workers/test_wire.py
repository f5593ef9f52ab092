"""What crosses between an owner and its workers arrives as it left."""

from dataclasses import dataclass, fields, replace
from datetime import date
from pathlib import Path

import msgpack
import pytest
from hypothesis import given
from hypothesis import strategies as st

from crawler.config.options import Options
from crawler.frontier.leases import Kind, Lease
from crawler.run import wire
from crawler.store.records import SiteFlag
from crawler.web.outcome import Outcome, PackedBody, Result
from crawler.web.robots import RobotsRules
from crawler.web.scope import Rules
from crawler.web.sitemaps import Entry

KEYS = st.none() | st.integers(-(2**63), 2**63) | st.binary() | st.text(st.characters(exclude_categories=()))
VALUES = st.recursive(
    KEYS | st.booleans() | st.floats(allow_nan=False) | st.sampled_from([*Result, Path("a/b")]),
    lambda inner: st.lists(inner) | st.tuples(inner, inner) | st.dictionaries(KEYS, inner) | st.sets(KEYS),
    max_leaves=8,
)


def crossed(value):
    [copy] = wire.Decoder().decode(wire.Encoder().encode(value))
    return copy


@given(st.lists(VALUES, max_size=3), st.integers(1, 40))
def test_messages_arrive_whole_however_the_stream_is_cut(messages, size):
    encoder, decoder = wire.Encoder(), wire.Decoder()
    data = b"".join(map(encoder.encode, messages))
    assert [
        one for at in range(0, len(data), size) for one in decoder.decode(data[at : at + size])
    ] == messages


def test_every_field_of_the_dataclasses_crosses():
    outcome = Outcome(Result.FETCHED, **{field.name: f"the {field.name}" for field in fields(Outcome)[1:]})
    outcome.packed = PackedBody(b"digest", 9, 3, b"data")
    lease = Lease(Kind.PAGE, "http://a/", "http://a", 1, site_flags=SiteFlag.SEED, proxy=("p", None))
    config = Options(autothrottle_enabled=True).frontier_config(Rules())
    for value in (outcome, lease, Options(), config, [Entry("http://a/", 1.5, True)]):
        assert repr(crossed(value)) == repr(value)


def test_robots_rules_are_sent_once_in_bounded_memory(monkeypatch):
    monkeypatch.setattr(wire, "_ROBOTS_BYTES", 500)
    encoder, decoder = wire.Encoder(), wire.Decoder()
    files = [RobotsRules(b"User-agent: *\nDisallow: /%d" % number, "opic") for number in range(6)]
    lease, with_text = Lease(Kind.PAGE, "http://a/", "http://a", 1), []
    for number in (0, 1, 0, 2, 3, 1, 3, 4, 5, 0):
        data = encoder.encode(replace(lease, robots=files[number]))
        with_text.append(b"Disallow" in data)
        rules = decoder.decode(data)[0].robots
        assert [other for other in range(6) if not rules.allows(f"http://a/{other}")] == [number]
    assert with_text == [True, True, False, True, True, True, False, True, True, True]


def test_only_the_crawlers_own_classes_can_be_named():
    @dataclass
    class Foreign:
        value: int

    assert not any(map(wire.can_send, [Foreign(1), date.today(), print, {"a": [object()]}, 2**70]))
    for name in ("os:getcwd", "crawler.run.wire:Path", "crawler.run.wire:Decoder"):
        with pytest.raises(TypeError):
            wire.Decoder().decode(msgpack.packb([msgpack.ExtType(0, b""), name]))
