"""Addresses are only judged here. Nothing connects to them."""

import pytest

from gateway.host.network.hosts.addresses import reach_of
from gateway.model.connections import Reach

EXPECTED = {
    Reach.PUBLIC: "93.184.216.34 2606:4700::1 ::ffff:93.184.216.34 64:ff9b::5db8:d822",
    Reach.PRIVATE: """10.0.0.5 172.16.0.1 192.168.1.1 100.64.0.1 198.18.0.1 fd12::1 fec0::1
        ::ffff:10.0.0.5 64:ff9b::a00:5 2002:a00:5:: 64:ff9b:1::5db8:d822""",
    Reach.LOOPBACK: "127.0.0.1 127.8.9.1 ::1 ::ffff:127.0.0.1 ::127.0.0.1 2002:7f00:1::",
    None: """169.254.169.254 169.254.170.2 fe80::1 fe80::1%eth0 0.0.0.0 0.1.2.3 :: 224.0.0.1 ff02::1
        255.255.255.255 100.100.100.200 168.63.129.16 192.0.0.192 fd00:ec2::254 fd20:ce::254
        ::ffff:169.254.169.254 ::ffff:0:a9fe:a9fe ::ffff:0.0.0.0 64:ff9b::a9fe:a9fe 2002:a9fe:a9fe::
        64:ff9b:1::a9fe:a9fe 2001:0:5db8:d822::5601:5601 no-address""",
}


@pytest.mark.parametrize("reach", EXPECTED)
def test_each_address_has_its_reach(reach):
    addresses = EXPECTED[reach].split()
    assert {text: reach_of([text]) for text in addresses} == dict.fromkeys(addresses, reach)


def test_the_address_furthest_inward_counts():
    assert reach_of(["93.184.216.34", "127.0.0.1", "10.0.0.5"]) is Reach.LOOPBACK
    assert reach_of(["93.184.216.34", "169.254.169.254"]) is None
