import ipaddress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gamelobby._guard import _addresses as address


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("host", ("host", 7)),
        ("host:80", ("host", 80)),
        ("::1", ("::1", 7)),
        ("[::1]", ("::1", 7)),
        ("[::1]:80", ("::1", 80)),
    ],
)
def test_host_and_port(text, expected):
    assert address.split_host_port(text, 7) == expected


@pytest.mark.parametrize("text", ["", ":80", "host:", "host:0", "host:65536", "host:²"])
def test_bad_host_and_port(text):
    with pytest.raises(ValueError, match="HOST"):
        address.split_host_port(text, 7)


@pytest.mark.parametrize(
    ("scope", "hosts"),
    [
        ("LOOPBACK", "127.9.9.9 ::1"),
        (
            "PRIVATE",
            "10.0.0.1 172.31.0.1 192.168.0.1 100.64.0.1 169.254.0.1 fd00::1 fe80::1",
        ),
        ("PUBLIC", "172.32.0.1 100.128.0.1 203.0.113.5 198.18.0.1 2001:db8::1 ::2"),
    ],
)
def test_scopes(scope, hosts):
    assert {address.scope_of(h).name for h in hosts.split()} == {scope}


def test_mapped_addresses_are_ipv4_and_zones_are_dropped():
    assert str(address.parse_network("fe80::1%eth0/64")) == "fe80::/64"
    assert address.unmapped("fe80::1%eth0.100") == "fe80::1"
    assert address.parse_host("::FFFF:102:304") == "1.2.3.4"
    assert str(address.parse_network("::ffff:1.2.3.4/120")) == "1.2.3.0/24"


@given(st.ip_addresses(), st.ip_addresses(), st.integers(0, 32))
def test_ranges_agree_with_the_standard_library(host, base, length):
    network = ipaddress.ip_network((base, length), strict=False)
    ranges = address.Ranges([(network, True)])
    for each in (host, base):
        assert bool(ranges.find(address.to_number(str(each)))) == (each in network)
        assert address.within(str(each), network) == (each in network)
