"""A conversation's own sandbox, open and closed, with the real bubblewrap."""

import os
import time
from itertools import pairwise
from pathlib import Path

import pytest

from backends.process.spawn import run_command
from backends.sandbox import Needs
from gateway.clock import DAY_SECONDS
from gateway.host.layout import DataLayout
from gateway.host.retention import prune_files
from gateway.host.sandbox.pruning import prune_sandboxes
from tests.backends.harness import plant
from tests.sandboxes import open_rooms
from tests.standins.package_index import PackageIndex

pytestmark = pytest.mark.slow

open_and_closed = pytest.mark.parametrize("closed", [False, True], ids=["open", "closed"])


@pytest.fixture
def home(tmp_path):
    (tmp_path / "work").mkdir()
    plant(tmp_path / "home", {".agent/settings.json": "operator's", ".agent/history": "private"})
    return tmp_path / "home"


@pytest.fixture
def environ(home):
    return {"PATH": os.environ["PATH"], "HOME": str(home)}


def agent_needs(home):
    return Needs(state=(home / ".agent",), readable=(home / ".agent/settings.json",))


async def run(sandbox, environ, script, needs=None):
    directory = Path(environ["HOME"]).with_name("work")
    command = sandbox.enclose(["sh", "-c", script], directory, environ, needs or Needs())
    done = await run_command(command.argv, cwd=directory, env=command.env, timeout=60)
    assert b"bwrap" not in done.stderr
    return done.stdout.decode()


@open_and_closed
async def test_state_is_the_conversations_own_and_settings_stay_the_operators(
    tmp_path, home, environ, closed
):
    needs = agent_needs(home)
    tamper = (
        "cd ~/.agent; echo x > settings.json; rm settings.json; mv ~/.agent ~/old; echo mine > new"
    )
    look = "cat ~/.agent/*"
    async with open_rooms(tmp_path, environ) as rooms:
        mine, theirs = await rooms.get("a", closed=closed), await rooms.get("b", closed=closed)
        await run(mine, environ, tamper, needs)
        assert await run(mine, environ, look, needs) == "mine\noperator's"
        assert await run(theirs, environ, look, needs) == "operator's"
        assert sorted(os.listdir(home / ".agent")) == ["history", "settings.json"]

        (home / ".agent/settings.json").unlink()
        assert await run(mine, environ, "ls ~/.agent", needs) == "new\n"


async def test_a_link_left_in_the_way_of_a_mount_leads_nowhere(tmp_path, home, environ):
    (tmp_path / "outside").mkdir()
    needs = Needs(state=(home / ".config/agent",))
    async with open_rooms(tmp_path, environ) as rooms:
        sandbox = await rooms.get()
        await run(sandbox, environ, f"ln -s /oldroot{tmp_path}/outside ~/.config")
        assert await run(sandbox, environ, "touch ~/.config/agent/a && echo ok", needs) == "ok\n"
    assert os.listdir(tmp_path / "outside") == []


async def test_an_open_sandbox_reads_the_home_and_writes_caches_of_its_own(tmp_path, home, environ):
    plant(home, {".profile": "profile ", ".cache/browsers/one": "browser ", ".cache/pip/old": "x"})
    script = "mkdir -p ~/.cache/pip ~/.npm/_cacache && touch ~/.cache/pip/new && printf cached"
    async with open_rooms(tmp_path, environ) as rooms:
        sandbox = await rooms.get(closed=False)
        shown = await run(sandbox, environ, f"cat ~/.profile ~/.cache/browsers/one; {script}")
    assert shown == "profile browser cached"
    assert os.listdir(home / ".cache/pip") == ["old"]


@open_and_closed
async def test_the_operator_can_show_more_but_never_our_own_files(tmp_path, home, environ, closed):
    plant(tmp_path, {"docs/guide": "guide", "docs/.env": "A=private", "shared/old": ""})
    more = {"sandbox_read": [tmp_path / "docs"], "sandbox_write": [tmp_path / "shared"]}
    async with open_rooms(tmp_path, environ, env_file=tmp_path / "docs/.env", **more) as rooms:
        script = f"cd {tmp_path}; cat docs/guide docs/.env; touch docs/new shared/new"
        assert await run(await rooms.get(closed=closed), environ, script) == "guide"
    assert [path.parent.name for path in tmp_path.glob("*/new")] == ["shared"]


@open_and_closed
async def test_conversations_that_share_a_directory_do_not_share_attachments(
    tmp_path, environ, closed
):
    layout = DataLayout(tmp_path / "data")
    for name in ("mine", "theirs"):
        plant(layout.uploads_for(tmp_path / "work", name), {"turn/file": name})
    async with open_rooms(tmp_path, environ) as rooms:
        sandbox = await rooms.get("mine", closed=closed)
        assert await run(sandbox, environ, f"cat {layout.uploads}/*/*/turn/file") == "mine"


async def test_a_closed_sandbox_has_no_secret_of_the_machine_or_of_its_proxy(tmp_path, environ):
    environ |= {"HTTPS_PROXY": "http://user:proxy-password@127.0.0.1:9"}
    script = "cat /etc/shadow; env | grep password; grep -a password /proc/*/environ; echo looked"
    async with open_rooms(tmp_path, environ) as rooms:
        sandbox = await rooms.get()
        assert await run(sandbox, environ, script) == "looked\n"
        argv = sandbox.confine_with_proxy(["sh", "-c", script], tmp_path / "work", ())
        done = await run_command(argv, cwd=tmp_path, env=environ, timeout=60)
        assert done.stdout == b"looked\n"


async def test_a_listed_port_of_the_machine_is_reached_under_its_usual_name(tmp_path, environ):
    async with PackageIndex("127.0.0.1") as listed, PackageIndex("127.0.0.1") as other:
        async with open_rooms(tmp_path, environ, network_allow=[listed.address]) as rooms:
            sandbox = await rooms.get(closed=False)  # NETWORK_ALLOW closes it
            await run(sandbox, environ, f"curl -s {listed.url}/adder; curl -s {other.url}/adder")
        assert (len(listed.requests), len(other.requests)) == (1, 0)


async def test_an_unused_sandbox_loses_its_caches_and_later_all(tmp_path, home, environ):
    layout = DataLayout(tmp_path / "data")
    script = f"cd; mkdir -p .cache/go/mod kept; chmod -R a-w .cache; ln -s {home}/.agent .npm"
    nest = "mkdir -p /tmp/$(printf 'a/%.0s' $(seq 1500))"  # deeper than Python recurses
    async with open_rooms(tmp_path, environ) as rooms:
        await run(await rooms.get("old"), environ, nest)
        for name, days in {"old": 31, "idle": 8, "recent": 0}.items():
            await run(await rooms.get(name), environ, script)
            last_use = time.time() - days * DAY_SECONDS
            os.utime(layout.sandbox(name).root, (last_use, last_use))
    await prune_sandboxes(layout, cache_days=7, whole_days=30)

    assert sorted(os.listdir(layout.sandboxes)) == ["idle", "recent"]
    assert sorted(os.listdir(layout.sandbox("idle").home)) == [".npm", "kept"]
    assert (layout.sandbox("recent").home / ".cache").exists()
    assert (home / ".agent/history").exists()


async def test_an_open_sandbox_runs_programs_that_are_installed_in_a_cache(tmp_path, home, environ):
    tool = home / ".npm/_npx/1/node_modules/.bin/tool"
    plant(tool.parent, {"tool": "#!/bin/sh\nprintf ran"})
    tool.chmod(0o755)
    environ["PATH"] += f":{tool.parent}"
    async with open_rooms(tmp_path, environ) as rooms:
        assert await run(await rooms.get(closed=False), environ, "tool") == "ran"


async def test_nothing_from_the_working_directory_runs_on_the_way_in(tmp_path, environ):
    environ["PATH"] = f"node_modules/.bin:{environ['PATH']}"
    planted = tmp_path / "work/node_modules/.bin/env"
    plant(planted.parent, {"env": "#!/bin/sh\necho outside"})
    planted.chmod(0o755)
    async with open_rooms(tmp_path, environ) as rooms:
        argv = (await rooms.get()).confine(["echo", "inside"], tmp_path / "work", ())
        done = await run_command(argv, cwd=tmp_path / "work", env=environ, timeout=60)
    assert done.stdout == b"inside\n"


async def test_a_working_directory_never_brings_the_home_in(tmp_path, home, environ):
    plant(home, {".git/HEAD": "", "notes/plan": "plan"})
    async with open_rooms(tmp_path, environ) as rooms:
        sandbox = await rooms.get()
        argv = sandbox.confine(["cat", "plan", "../.agent/history"], home / "notes", ())
        assert (await run_command(argv, cwd=home, env=environ, timeout=60)).stdout == b"plan"
        with pytest.raises(OSError, match="holds the home folder"):
            sandbox.confine(["true"], home, ())


async def test_an_install_does_not_show_a_workspace_inside_it(tmp_path, environ):
    install = tmp_path / "install"
    plant(install, {"bin/tool": "", "lib/part": "part", "repository/code": "code"})
    environ["PATH"] += f":{install}/bin"
    async with open_rooms(tmp_path, environ, workspace_dir=install / "repository") as rooms:
        script = f"cat {install}/lib/part {install}/repository/code"
        assert await run(await rooms.get(), environ, script) == "part"


async def test_an_agent_cannot_point_a_shared_path_elsewhere(tmp_path, home, environ):
    more = {"sandbox_read": [tmp_path / "work/docs"], "sandbox_write": [tmp_path / "work/build"]}
    async with open_rooms(tmp_path, environ, **more) as rooms:
        sandbox = await rooms.get()
        await run(sandbox, environ, "ln -s ../home/.agent docs; ln -s ../home build")
        argv = sandbox.confine(["true"], tmp_path / "work", ())
        assert not any(word.startswith(str(home)) for word in _sources_of_mounts(argv))


def _sources_of_mounts(argv):
    return [source for option, source in pairwise(argv) if "bind" in option]


async def test_a_repository_made_in_a_worktrees_subfolder_changes_no_mount(tmp_path, environ):
    worktree = DataLayout(tmp_path / "data").worktree(tmp_path / "work", "c1")
    plant(worktree, {".git": "", "app/code": ""})
    async with open_rooms(tmp_path, environ) as rooms:
        sandbox = await rooms.get()
        before = sandbox.confine(["true"], worktree / "app", ())
        plant(worktree, {"app/.git/HEAD": ""})  # it could become a link just as it is mounted
        assert sandbox.confine(["true"], worktree / "app", ()) == before


async def test_the_folder_for_attachments_is_not_pruned_under_a_warm_agent(tmp_path, environ):
    layout = DataLayout(tmp_path / "data")
    uploads = layout.uploads_for(tmp_path / "work", "c1")
    uploads.mkdir(parents=True)
    os.utime(uploads, (0, 0))
    async with open_rooms(tmp_path, environ) as rooms:
        await run(await rooms.get(), environ, "true")
    prune_files(layout, days=30)
    assert uploads.exists()


async def test_an_open_sandbox_shows_a_temporary_file_that_the_operator_names(tmp_path, environ):
    plant(tmp_path, {"agent.sh": "#!/bin/sh\nprintf ran"})
    script = str(tmp_path / "agent.sh")
    async with open_rooms(tmp_path, environ) as rooms:
        sandbox = await rooms.get(closed=False)
        command = sandbox.enclose(["sh", script], tmp_path / "work", environ, Needs())
    done = await run_command(command.argv, cwd=tmp_path, env=command.env, timeout=60)
    assert done.stdout == b"ran"
