import pytest

from gateway.cli.doctor.repository_checks import check_repositories
from gateway.settings import load_settings
from tests.forge.rigs import ACCOUNT, OWNER, git
from tests.programs import free_port


async def checked(tmp_path, repositories, runs_agents=True, **environ):
    lines = [f"  {name}: {{{section}}}" for name, section in repositories.items()]
    if lines:
        (tmp_path / "config.yaml").write_text("\n".join(["repositories:", *lines]))
        environ["CONFIG_FILE"] = str(tmp_path / "config.yaml")
    (tmp_path / ".env").touch()
    basics = {"PATH": "/usr/bin:/bin", "HOME": str(tmp_path), "DATA_DIR": str(tmp_path / "data")}
    settings = load_settings(tmp_path / ".env", basics | environ)
    checks = await check_repositories(settings, runs_agents=runs_agents)
    return {check.name: check for check in checks}


@pytest.mark.slow
async def test_each_remote_and_forge_is_tried(gitea, tmp_path):
    good, read_only, no_pulls = (gitea.new_project() for _ in range(3))
    gitea.call(OWNER, "PATCH", no_pulls, "", {"has_pull_requests": False})
    gitea.call(OWNER, "PUT", read_only, f"collaborators/{ACCOUNT}", {"permission": "read"})
    repositories = {
        "good": f"url: '{gitea.remote_url(good)}', base: main",
        "branch": f"url: '{gitea.remote_url(good)}', base: trunk",
        "reader": f"url: '{gitea.remote_url(read_only)}'",
        "gone": f"url: '{good.server}/{OWNER}/gone.git'",
        "no-pulls": f"url: '{gitea.remote_url(no_pulls)}'",
        "port": f"url: 'http://127.0.0.1:{free_port()}/{good.path}.git'",
    }
    checks = await checked(tmp_path, repositories, **gitea.environ)
    assert f"not under GITEA_URL ({good.server})" in checks.pop("Forge port").detail
    assert "takes no pull requests" in checks.pop("Forge no-pulls").detail
    failed = {name: check for name, check in checks.items() if check.state != "ok"}
    assert set(failed) == {
        "Remote branch",
        "Forge reader",
        "Remote gone",
        "Forge gone",
        "Remote port",
    }
    assert "not found" in failed["Forge gone"].detail
    assert "no branch trunk" in failed["Remote branch"].detail
    assert f"{ACCOUNT} may not push" in failed["Forge reader"].detail
    assert f"as {ACCOUNT}" in checks["Forge good"].detail

    wrong = gitea.environ | {"GITEA_TOKEN": "a-wrong-token"}
    on_a_hub = await checked(tmp_path, {"good": repositories["good"]}, runs_agents=False, **wrong)
    assert list(on_a_hub) == ["Forge good"]
    assert "does not know GITEA_TOKEN" in on_a_hub["Forge good"].detail


async def test_a_plain_workspace_only_warns_and_shows_no_password(tmp_path):
    workspace = tmp_path / "workspace"
    git(tmp_path, "init", "--quiet", str(workspace))
    git(workspace, "remote", "add", "origin", f"http://bot:hunter2@127.0.0.1:{free_port()}/a/b.git")
    checks = await checked(tmp_path, {}, WORKSPACE_DIR=str(workspace))
    assert {name: check.state for name, check in checks.items()} == {
        "Remote WORKSPACE_DIR": "warn",
        "Forge WORKSPACE_DIR": "warn",
    }
    assert "hunter2" not in repr(checks)
