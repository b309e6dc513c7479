import pytest

from gateway.host.network.transport.messages import RequestFailed
from gateway.host.network.transport.targets import tunnel_target, url_target


def test_a_destination_has_one_spelling():
    spellings = {
        "Example.COM.:443": "example.com:443",
        "1password.example:0443": "1password.example:443",
        "192.0.2.1.:80": "192.0.2.1:80",
        "[2001:DB8:0::1]:22": "[2001:db8::1]:22",
        "[::ffff:c000:201]:80": "192.0.2.1:80",
    }
    assert {target: str(tunnel_target(target)) for target in spellings} == spellings


def test_what_could_be_read_in_two_ways_is_refused():
    hosts = ["0x7f.1", "2130706433", "127.1", "0177.0.0.1", "1.2.3.0x4", "::1", "[fe80::1%eth0]"]
    hosts += ["", "a..b", "a.b..", "a@b", "a%2eb", "a\\b", "*.a", "a" * 64, "a." * 127 + "a"]
    for target in [*(f"{host}:80" for host in hosts), "a", "a:0", "a:65536", "a:80/"]:
        with pytest.raises(RequestFailed):
            tunnel_target(target)


def test_a_url_gives_its_destination_and_its_path():
    destination, path = url_target("HTTP://Example.com?to=a@b/%2e")
    assert (str(destination), path) == ("example.com:80", "/?to=a@b/%2e")
    for target in ("/index", "https://example.com/", "http://a@b/", "http://a#@b/"):
        with pytest.raises(RequestFailed):
            url_target(target)
