import pytest

from gateway.host.network.admission import Destination
from gateway.host.network.transport.messages import RequestFailed
from gateway.host.network.transport.upstream_proxy import upstream_proxy

EXAMPLE = Destination("example.com", 443)


def test_the_most_particular_variable_names_the_proxy():
    environ = {"ALL_PROXY": "all:1", "HTTPS_PROXY": "http://upper", "https_proxy": "https://lower"}
    assert str(upstream_proxy(environ, "https", EXAMPLE)) == "https://lower"
    assert str(upstream_proxy(environ, "http", EXAMPLE)) == "http://all:1"
    assert upstream_proxy({"HTTP_PROXY": "http://plain"}, "https", EXAMPLE) is None


def test_no_proxy_and_the_loopback_go_direct():
    environ = {"ALL_PROXY": "proxy:1", "NO_PROXY": "A.test, *.b.test,c.test:8443,10.0.0.0/8,.1"}
    direct = ["a.test", "x.a.test", "x.b.test", "10.1.2.3", "localhost", "127.0.0.2", "::1"]
    hosts = [*direct, "xa.test", "c.test", "192.0.2.1"]
    found = [host for host in hosts if not upstream_proxy(environ, "https", Destination(host, 443))]
    assert found == direct
    assert upstream_proxy(environ, "https", Destination("c.test", 8443)) is None
    assert upstream_proxy({**environ, "NO_PROXY": "*"}, "https", EXAMPLE) is None


@pytest.mark.parametrize("url", ["socks5://alice:secret@proxy:1080", "http://alice:secret@proxy:x"])
def test_another_kind_of_proxy_is_an_error_that_keeps_its_password(url):
    with pytest.raises(RequestFailed, match="ALL_PROXY is not an http://") as failure:
        upstream_proxy({"ALL_PROXY": url}, "https", EXAMPLE)
    assert "secret" not in str(failure.value)
