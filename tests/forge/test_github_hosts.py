import pytest

from gateway.forge.github.forge import GitHubForge
from gateway.forge.github.hosts import github_server
from gateway.forge.interface import ForgeRefused
from tests.programs import program


@pytest.fixture
def env(tmp_path):
    """Its PATH has no programs."""
    logins = tmp_path / ".config/gh/hosts.yml"
    logins.parent.mkdir(parents=True)
    logins.write_text("code.test:\n    user: threadhand\n")
    return {"HOME": str(tmp_path), "PATH": str(tmp_path), "GH_HOST": "Named.test"}


async def test_only_hosts_that_gh_knows_are_githubs(env):
    servers = {
        "github.com": "https://github.com",
        "WWW.GitHub.com": "https://github.com",
        "ssh.github.com": "https://github.com",
        "named.test": "https://named.test",
        "code.test": "https://code.test",
        "github.com.other.test": None,
        "code.test:8443": None,
        "-V": None,
        "": None,
    }
    assert {host: await github_server(host, env) for host in servers} == servers


async def test_logins_are_read_from_where_gh_keeps_them(env, tmp_path):
    config = tmp_path / ".config"
    assert await github_server("code.test", {"XDG_CONFIG_HOME": str(config)})
    assert await github_server("code.test", {"GH_CONFIG_DIR": str(config / "gh")})
    assert not await github_server("code.test", {**env, "GH_CONFIG_DIR": str(config)})
    (config / "gh/hosts.yml").write_text("{")
    assert not await github_server("code.test", env)


async def test_gh_is_not_even_started_for_a_server_that_it_does_not_know(env):
    with pytest.raises(ForgeRefused, match=r"gh auth login --hostname other\.test"):
        await GitHubForge("https://other.test", env).account()
    with pytest.raises(ForgeRefused, match="`gh` is not installed"):
        await GitHubForge("https://code.test", env).account()


@pytest.mark.slow
async def test_an_ssh_alias_stands_for_its_host(env, tmp_path):
    config = tmp_path / "ssh_config"
    config.write_text("Host work\n  HostName ssh.github.com\nHost lab\n  HostName lab.test\n")
    ssh = tmp_path / "ssh"  # the real one ignores HOME
    ssh.write_text(f'#!/bin/sh\nexec {program("ssh")} -F {config} "$@"\n')
    ssh.chmod(0o755)
    assert await github_server("work", env) == "https://github.com"
    assert await github_server("lab", env) is None
