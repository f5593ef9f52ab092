import pytest
from hypothesis import given
from hypothesis import strategies as st

from crawler.errors import UsageError
from crawler.web.addresses import AddressGuard, is_public, pack_address, unpack_address

PRIVATE = (
    "127.0.0.1 10.1.2.3 192.168.0.1 169.254.1.1 100.64.0.1 0.0.0.0 224.0.0.1 :: ::1 fe80::1 fd00::1 fec0::1"
)


@pytest.mark.parametrize("address", PRIVATE.split())
def test_addresses_that_are_not_public_are_refused(address):
    assert not AddressGuard([]).allows(address)


@given(st.ip_addresses(v=4))
def test_an_ipv4_address_is_judged_alike_inside_an_ipv6_one(address):
    digits = address.packed.hex()
    forms = [f"::ffff:{address}", f"64:ff9b::{address}", f"2002:{digits[:4]}:{digits[4:]}::1"]
    assert {is_public(form) for form in forms} == {is_public(str(address))}


@given(st.ip_addresses().filter(lambda address: int(address)))
def test_packing_round_trips(address):
    assert unpack_address(pack_address(str(address))) == str(getattr(address, "ipv4_mapped", None) or address)


def test_public_addresses_seeds_and_named_networks_are_allowed():
    guard = AddressGuard(["10.1.0.0/16"])
    guard.seed_addresses.add("127.0.0.2")
    assert all(map(guard.allows, ["93.184.216.34", "10.1.9.9", "::ffff:10.1.9.9", "127.0.0.2"]))
    assert not any(map(guard.allows, ["10.2.0.1", "127.0.0.3"]))
    with pytest.raises(UsageError, match="'lan' is not a network"):
        AddressGuard(["lan"])
