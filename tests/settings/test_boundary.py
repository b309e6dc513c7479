"""The settings of the sandbox's boundary, and the host patterns in them."""

from pathlib import Path

import pytest

from gateway import app
from gateway.model.hosts import HostPattern
from gateway.settings import SettingsError, load_settings


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))


def load(**environ):
    return load_settings(environ=environ)


@pytest.mark.parametrize(
    ("written", "read"),
    [
        (" Pkg.Example.COM. ", "pkg.example.com"),
        ("example.com.:08443", "example.com:8443"),
        ("*.Bücher.example", "*.xn--bcher-kva.example"),
        ("straße.example", "xn--strae-oqa.example"),
        ("*:443", "*:443"),
        ("192.0.2.7:80", "192.0.2.7:80"),
        ("[2001:DB8:0::1]:443", "[2001:db8::1]:443"),
    ],
)
def test_a_host_pattern_has_one_spelling(written, read):
    assert str(HostPattern.parse(written)) == read
    assert HostPattern.parse(read) == HostPattern.parse(written)


@pytest.mark.parametrize(
    ("written", "said"),
    [
        ("https://me:hunter2@Pkg.example.com:8443/simple", "Write pkg.example.com:8443,"),
        ("example.com/simple", "Write example.com,"),
        ("https://example.com/@team/package", "Write example.com,"),
        ("https://me:hunter2/x@example.com", "is not a host"),
        ("10.0.0.0/8", "List each address"),
        ("*.0.2.7", "List each address"),
        ("*example.com", "*.example.com"),
        (".example.com", "write *.example.com"),
        ("2001:db8::1", "in brackets"),
        ("[example.com]", "no IPv6 address"),
        ("example.com:70000", "from 1 to 65535"),
        ("example.com:", "from 1 to 65535"),
        ("0x7f.1", "four numbers"),
        ("a..example", "is not a host"),
        ("", "is not a host"),
    ],
)
def test_what_is_no_host_pattern_is_refused_with_the_fix(written, said):
    with pytest.raises(ValueError) as caught:
        HostPattern.parse(written)
    assert said in str(caught.value) and "hunter2" not in str(caught.value)


@pytest.mark.parametrize(
    ("pattern", "host", "matches"),
    [
        ("example.com", "EXAMPLE.com.", True),
        ("example.com", "www.example.com", False),
        ("example.com:443", "example.com", True),
        ("example.com:80", "example.com", False),
        ("*.example.com", "a.b.example.com", True),
        ("*.example.com", "example.com", False),
        ("*.example.com", "badexample.com", False),
        ("*.example.com", "other.test/.example.com", False),
        ("[2001:db8::1]", "2001:db8:0::1", True),
        ("*", "192.0.2.7", True),
    ],
)
def test_what_a_host_pattern_covers(pattern, host, matches):
    assert HostPattern.parse(pattern).matches(host, 443) is matches
    assert HostPattern.parse(pattern).is_exact is ("*" not in pattern)


@pytest.mark.parametrize(
    ("written", "read"),
    [
        ("A.example, a.example. *.b.example", ("a.example", "*.b.example")),
        ('["a.example", "[::1]:80"]', ("a.example", "[::1]:80")),
        ("[::1]", ("[::1]",)),
        ('""', ()),
    ],
)
def test_lists_of_hosts(written, read):
    assert load(SANDBOX="bubblewrap", NETWORK_ALLOW=written).network_allow == read


def test_lists_of_paths(tmp_path):
    (tmp_path / "my tools").mkdir()
    settings = load(SANDBOX="bubblewrap", SANDBOX_READ="~/my tools, gone", SANDBOX_WRITE='""')
    assert settings.sandbox_read == (tmp_path / "my tools", tmp_path / "gone")
    assert settings.sandbox_write == ()
    (warning,) = settings.warnings
    assert warning.startswith(f"SANDBOX_READ: '{tmp_path}/gone' does not exist")


def test_what_only_a_sandbox_can_keep_is_refused_without_one():
    Path("config.yaml").write_text("channels: {C1: {access: auto}, C2: {}}")
    wanted = {"AGENT_ACCESS": "auto", "NETWORK_ALLOW": "example.com", "CONFIG_FILE": "config.yaml"}
    with pytest.raises(SettingsError) as caught:
        load(**wanted)
    named = [problem.split(":")[0] for problem in caught.value.problems]
    assert named == ["AGENT_ACCESS", "CONFIG_FILE", "NETWORK_ALLOW"]
    assert all("Set SANDBOX=bubblewrap" in problem for problem in caught.value.problems)

    assert load(**wanted, SANDBOX="bubblewrap").sandbox_problems() == []
    assert load(**wanted, TEMPORAL_ADDRESS="localhost:7233").policy().access == "auto"


def test_paths_for_a_sandbox_that_is_off_warn():
    (warning,) = load(SANDBOX_WRITE="~").warnings
    assert warning.startswith("SANDBOX_WRITE: does nothing without a sandbox")


async def test_a_worker_needs_the_sandbox_that_its_hub_does_not(tmp_path):
    settings = load(AGENT_ACCESS="auto", TEMPORAL_ADDRESS="127.0.0.1:1", DATA_DIR=str(tmp_path))
    with pytest.raises(SettingsError, match="Set SANDBOX=bubblewrap"):
        await app.work(settings)
