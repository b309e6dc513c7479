import pytest

from backends.cli.confined.model_server import ModelServer, model_server
from backends.errors import CallError

PATHS = ("/chat/completions",)


def test_a_key_stays_behind_the_relay():
    server = model_server("mine", "https://models.example/v1/", "real-key", PATHS)
    [route] = server.routes
    assert (route.url, route.key, route.paths) == ("https://models.example/v1", "real-key", PATHS)
    assert server == ModelServer(url=route.relay_url, key=route.placeholder, routes=(route,))


@pytest.mark.parametrize(
    ("url", "way"),
    [
        ("http://localhost:11434/v1", {"ports": (11434,)}),
        ("https://Models.example/v1", {"hosts": ("models.example:443",)}),
        ("http://[fd00::5]:8000", {"hosts": ("[fd00::5]:8000",)}),
    ],
)
def test_a_server_without_a_key_is_reached_directly(url, way):
    assert model_server("mine", url, "", PATHS) == ModelServer(url=url, **way)


@pytest.mark.parametrize(
    "url", ["https://me:password@models.example", "http://localhost", "http://[::1]:8000"]
)
def test_the_relay_also_serves_a_url_with_a_password_and_a_port_that_cannot_be_forwarded(url):
    server = model_server("mine", url, "", PATHS)
    assert (server.url, server.key) == (server.routes[0].relay_url, "")


@pytest.mark.parametrize("url", ["models.example", "ftp://models.example", "http://a:port", ""])
def test_a_bad_url_is_refused(url):
    with pytest.raises(CallError, match="base URL for mine"):
        model_server("mine", url, "key", PATHS)
