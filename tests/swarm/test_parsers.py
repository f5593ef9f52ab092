from contextlib import suppress
from urllib.parse import quote

import pytest
from hypothesis import given
from hypothesis import strategies as st

from crawler.errors import UsageError
from crawler.swarm.redis.address import Address
from crawler.swarm.redis.keys import KEY_SIZE, page_key
from crawler.swarm.redis.records import PageRecord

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
def test_a_domain_lies_in_one_partition(domain):
    starts = "http://", "https://www.", "https://a.b."
    assert len({page_key(f"{start}{domain}{port}/")[0] for start in starts for port in ("", ":81")}) == 1


small = st.integers(0, 255)


@given(
    st.builds(
        PageRecord,
        *(
            st.integers(0, 2**53),
            st.floats(0, 2.0**99, width=32),
            small,
            small,
            small,
            small,
            small,
            small,
            small,
        ),
        st.binary(min_size=KEY_SIZE, max_size=KEY_SIZE),
        st.text("abc_"),
        st.text(),
    )
)
def test_an_entry_survives_its_bytes(entry):
    assert PageRecord.unpack(entry.pack()) == entry
