"""Real programs in a real sandbox, whose only way out is the bridge."""

import asyncio
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import psutil
import pytest
from aiohttp import web

from backends.sandbox import ModelRoute
from gateway.host.errors import HostError
from gateway.host.network.transport import switchboard
from gateway.host.network.transport.switchboard import Switchboard
from tests.host.network.wires import OUTSIDE, Doorman, hello, web_server
from tests.programs import program
from tests.standins.chat import until

pytestmark = pytest.mark.slow


@pytest.fixture
async def board():
    board = await Switchboard.open({})
    yield board
    await board.close()


@pytest.fixture
def doorman():
    return Doorman()


@pytest.fixture
def line(board, doorman):
    return board.line(doorman)


async def start(bridge):
    argv = [program("bwrap"), "--unshare-all", "--die-with-parent", "--cap-drop", "ALL"]
    argv += ["--dev", "/dev", "--proc", "/proc", "--tmpfs", "/tmp", "--chdir", "/tmp"]
    for path in ("/usr", "/bin", "/lib", "/lib64", "/etc", *bridge.readable):
        argv += ["--ro-bind-try", str(path), str(path)]
    env = {"PATH": "/usr/bin:/bin", **bridge.env}
    pipes = dict.fromkeys(("stdin", "stdout"), subprocess.PIPE)
    return await asyncio.create_subprocess_exec(
        *argv, "--", *bridge.argv, env=env, stderr=subprocess.STDOUT, **pipes
    )


async def run(bridge):
    process = await start(bridge)
    output, _ = await process.communicate()
    return process.returncode, output.decode()


def shell(script):
    program("curl")
    return ["sh", "-ec", script]


async def test_curl_gets_out_only_through_the_proxy(line, doorman):
    async with web_server(hello) as port, web_server(hello) as refused:
        doorman.refused_ports.add(refused)
        script = f"""
            curl -s http://{OUTSIDE}:{port}; echo
            curl -s --proxytunnel http://{OUTSIDE}:{port}; echo
            curl -s http://{OUTSIDE}:{refused}
            curl -s --noproxy '*' http://{OUTSIDE}:{port} || echo no way round
        """
        result = await run(line.bridge(shell(script)))
    assert result == (0, "hello\nhello\nNobody allowed it.\nno way round\n")
    assert doorman.asked == [f"{OUTSIDE}:{each}" for each in (port, port, refused)]


async def test_git_clones_and_pip_downloads(line, tmp_path):
    git = "git -c user.name=alice -c user.email=alice@example.com"
    setup = f"git init -q . && {git} commit -qm First --allow-empty && git update-server-info"
    subprocess.run(setup, shell=True, cwd=tmp_path, check=True)
    with zipfile.ZipFile(tmp_path / "tiny-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("tiny-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: tiny\nVersion: 1")
        wheel.writestr("tiny-1.dist-info/WHEEL", "Wheel-Version: 1.0")

    async def files(request):
        return web.FileResponse(tmp_path / request.path.lstrip("/"))

    python = Path(sys._base_executable).resolve()
    async with web_server(files) as port:
        url = f"http://{OUTSIDE}:{port}"
        script = f"""
            git clone -q {url}/.git clone && git -C clone log --format=%s
            PIP_CONFIG_FILE=/dev/null {python} -m pip download -qq --no-index --no-cache-dir \
                --disable-pip-version-check {url}/tiny-1-py3-none-any.whl
            ls *.whl
        """
        assert await run(line.bridge(shell(script))) == (0, "First\ntiny-1-py3-none-any.whl\n")


async def test_routes_and_ports_belong_to_one_start(line, doorman):
    async def vendor(request):
        return web.Response(text=str(request.headers["x-api-key"] == "the-real-key"))

    async with web_server(vendor) as outside, web_server(hello, "127.0.0.1") as local:
        url = f"http://{OUTSIDE}:{outside}"
        route = ModelRoute(name="vendor", url=url, key="the-real-key", paths=("/v1/*",))
        script = f"""
            curl -sf -H 'x-api-key: {route.placeholder}' {route.relay_url}/v1/a || echo no route
            curl -s http://localhost:{local} || echo no port
        """
        given = await asyncio.to_thread(
            line.bridge, shell(script), routes=[route], ports=[local, local, 80]
        )
        results = await asyncio.gather(run(given), run(line.bridge(shell(script))))
    assert results == [(0, "Truehello"), (0, "no route\nno port\n")]
    assert "the-real-key" not in repr(given)
    assert doorman.asked == []


async def test_the_program_inherits_nothing_from_the_bridge(line):
    bridge = line.bridge(["env"])
    _, output = await run(bridge)
    assert {each.partition("=")[0] for each in output.splitlines()} == {"PATH", "PWD", *bridge.env}

    assert await run(line.bridge(["ls", "/proc/self/fd"])) == (0, "0\n1\n2\n3\n")  # 3 is ls's own
    _, ignored = await run(line.bridge(["grep", "SigIgn", "/proc/self/status"]))
    assert ignored == subprocess.check_output(["grep", "SigIgn", "/proc/self/status"], text=True)


async def test_a_program_that_cannot_run_is_named(line):
    missing = await run(line.bridge(["no-such-program"]))
    assert missing == (127, "threadhand: no-such-program: not found inside the sandbox\n")
    unfit = await run(line.bridge(["/etc/passwd"]))
    assert unfit == (126, "threadhand: /etc/passwd: cannot be run: Permission denied\n")


async def test_the_socket_is_dead_by_the_time_that_the_program_runs(line):
    bridge = line.bridge([])
    knock = f"import socket; socket.socket(socket.AF_UNIX).connect('{bridge.readable[-1]}')"
    bridge.argv.extend([bridge.argv[0], "-c", knock])
    _, output = await run(bridge)
    assert "ConnectionRefusedError" in output


async def test_a_wrong_token_starts_nothing(line):
    bridge = line.bridge(["echo", "started"])
    bridge.argv[-4] = "0" * 32
    status, output = await run(bridge)
    assert status == 125
    assert "cannot connect the sandbox to its proxy" in output


@pytest.mark.parametrize("ending", ["exit", "exit without pidfd", "line", "board"])
async def test_nothing_is_left_behind(board, line, ending, monkeypatch):
    if ending == "exit without pidfd":
        monkeypatch.delattr(os, "pidfd_open", raising=False)
    requests = []

    async def never(request):
        requests.append(request)
        await asyncio.Event().wait()

    def held():
        return psutil.Process().num_fds(), len(asyncio.all_tasks())

    async with web_server(never) as port:
        before = held()
        bridge = line.bridge(shell(f"curl -s http://{OUTSIDE}:{port} & read word"))
        process = await start(bridge)
        await until(lambda: requests)
        assert line.is_in_use
        if ending == "line":
            line.close()
        elif ending == "board":
            await board.close()
        else:
            process.stdin.close()
        await until(lambda: not line.is_in_use)
        await process.communicate(b"\n" if ending in ("line", "board") else None)
        await until(lambda: held() == before)
    assert not bridge.readable[-1].exists()


async def test_python_installed_into_the_home_does_not_show_the_home(line, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    for prefix in (tmp_path, tmp_path / ".local"):
        (prefix / "lib").mkdir(parents=True)
        monkeypatch.setattr(sys, "base_prefix", str(prefix))
        readable = line.bridge(["true"]).readable
        assert [path for path in readable if path.is_relative_to(tmp_path)] == [prefix / "lib"]


async def test_a_bridge_that_is_never_used_lapses(line, monkeypatch):
    monkeypatch.setattr(switchboard, "START_SECONDS", 0)
    bridge = line.bridge(["true"])
    await until(lambda: not line.is_in_use)
    assert not bridge.readable[-1].exists()
    line.close()
    with pytest.raises(HostError, match="closed"):
        line.bridge(["true"])
