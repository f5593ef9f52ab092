from contextlib import suppress
from urllib.parse import quote

import pytest
from hypothesis import given
from hypothesis import strategies as st

from crawler.errors import UsageError
from crawler.swarm.entries import DamagedEntryError, Entry, Row
from crawler.swarm.redis.address import Address
from crawler.swarm.slots import slot_of, slots_for

SECRET = "s3cr3t"


@given(st.text(min_size=1, max_size=12), st.sampled_from(["", "user"]))
def test_an_escaped_password_is_used_and_never_shown(password, user):
    address = Address.parse(f"redis://{user}:{quote(SECRET + password, safe='')}@host:7/2?crawl=news")
    assert address.connection["password"] == SECRET + password
    assert address.url == f"redis://{user and 'user@'}host:7/2?crawl=news"
    assert SECRET not in repr(address)


@given(st.text("/?#@:[]&= a1", max_size=4), st.text("/?#@:[]&= a1", max_size=4))
def test_a_password_typed_raw_is_not_shown_either(before, after):
    try:
        shown = Address.parse(f"redis://:{before}{SECRET}{after}@host/0").url
    except UsageError as error:
        shown = str(error)
    assert SECRET not in shown


@given(
    st.sampled_from(["", "redis://", "rediss://h/0?", "unix://", "redis://h?partitions="]),
    st.text(max_size=12),
)
def test_any_text_is_an_address_or_a_usage_error(start, rest):
    with suppress(UsageError):
        address = Address.parse(start + rest)
        assert Address.parse(address.url).crawl == address.crawl


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("localhost:6379", "must start with"),
        ("redis://h/news", "crawl=NAME"),
        ("redis://h?crawl=a{b}", "name is up to"),
        (f"redis://h?password={SECRET}", "only the options"),
        ("redis://h?ssl_ca_certs=x", "needs rediss"),
        ("rediss://h?ssl_ca_certs=/no/such", "no file"),
        ("redis://h?partitions=0", "from 1 to 256"),
    ],
)
def test_a_bad_address_names_its_fault(url, cause):
    with pytest.raises(UsageError, match=cause) as error:
        Address.parse(url)
    assert SECRET not in str(error.value)


@pytest.mark.parametrize("domain", ["example.com", "bbc.de", "example.co.uk"])
def test_a_domain_lies_in_one_slot(domain):
    starts = "http://", "https://www.", "https://a.b."
    assert len({slot_of(f"{start}{domain}{port}", 256) for start in starts for port in ("", ":81")}) == 1


@given(st.sets(st.text("abc", min_size=1), min_size=1, max_size=20), st.integers(1, 70))
def test_every_slot_has_one_owner_and_the_load_is_even(names, slots):
    shares = [slots_for(name, names - {name}, slots) for name in names]
    assert sorted(slot for share in shares for slot in share) == list(range(slots))
    assert max(map(len, shares)) - min(map(len, shares)) <= 1


number, text = st.integers(0, 2**53), st.text(max_size=9)
rows = st.lists(
    st.builds(
        lambda url, cash, name, history: Row(url, 1, cash, member=name, history=history),
        *(text, number, text, st.floats(0, 2.0**99, width=32)),
    ),
    max_size=5,
)


@given(st.builds(Entry, rows, rows, st.lists(st.tuples(text, number), max_size=3)))
def test_an_entry_survives_its_bytes(entry):
    assert Entry.unpack(entry.pack()) == entry


@given(st.integers(0, 60), st.binary(max_size=3))
def test_a_damaged_entry_is_named_or_read_as_it_was(cut, noise):
    data = (entry := Entry([Row("http://a.test/", 1, 5)], [Row("http://b.test/page")])).pack()
    with suppress(DamagedEntryError):
        assert Entry.unpack(data[:cut] + noise + data[cut + len(noise) :]) == entry
