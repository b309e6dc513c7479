"""The team's servers as processes: they start, fail, hang and come back."""

import asyncio
import json
import subprocess
import sys

import psutil
import pytest
from structlog.testing import capture_logs

from backends.process.descendants import running
from backends.tools.calls import ToolError
from gateway.host.readiness import find_server_problems
from gateway.host.tools import servers, stdio
from gateway.model.trouble import TroubleKind
from tests.mcp_servers import scripted
from tests.standins.chat import until
from tests.standins.mcp_server import NAMES, listing

SECRET = "k3y-of-the-tracker-771"


def recorded(team, *arguments, **more):
    return scripted("--record", str(team.record), *arguments) | more


async def test_every_page_of_tools_is_listed_and_one_process_serves_all_calls(team):
    team.open(tracker=recorded(team))
    tools = await team.tools()
    assert list(tools) == [f"tracker__{name}" for name in sorted(NAMES)]
    calls = [team.call("tracker__echo", message=str(n)) for n in range(20)]
    assert [each.text for each in await asyncio.gather(*calls)] == [f"Echo: {n}" for n in range(20)]
    (started,) = team.received("initialize")
    process = psutil.Process(started["pid"])
    await team.servers.close()
    assert not running(process)


async def test_a_closing_that_is_cancelled_still_ends_every_server(team):
    team.open(tracker=recorded(team), missing={"command": "no-such-program"})
    await team.tools()
    (started,) = team.received("initialize")
    process = psutil.Process(started["pid"])
    closing = asyncio.create_task(team.servers.close())
    await asyncio.sleep(0)  # lets it begin
    closing.cancel()
    with pytest.raises(asyncio.CancelledError):
        await closing
    assert not running(process)


async def test_a_server_gets_only_the_basics_and_its_own_variables(team):
    environ = {"KEY": SECRET, "SLACK_BOT_TOKEN": "xoxb-1", "ANTHROPIC_API_KEY": "sk-1"}
    team.open(environ=environ, tracker=scripted(LOGIN="${KEY}", MODE="production"))
    seen = json.loads((await team.call("tracker__get_env")).text)
    assert (seen["LOGIN"], seen["MODE"], seen["PWD"]) == (
        "[secret]",
        "production",
        str(team.folder),
    )
    assert "PATH" in seen and not seen.keys() & environ.keys()


async def test_a_changed_list_is_taken_up(team):
    team.open(tracker=scripted())
    await team.call("tracker__add_tool", name="new")
    server = await team.server()
    await until(lambda: len(server.tools) == len(NAMES) + 1)
    assert (await team.call("tracker__new", message="hi")).text == "Echo: hi"


@pytest.mark.parametrize(
    ("method", "params"),
    [
        ("roots/list", {}),
        ("sampling/createMessage", {"messages": [], "maxTokens": 1}),
        ("elicitation/create", {"message": "?", "requestedSchema": {"type": "object"}}),
    ],
)
async def test_what_a_server_asks_of_us_is_declined(team, method, params):
    team.open(tracker=scripted())
    response = await team.call("tracker__ask", method=method, params=params)
    assert "error" in json.loads(response.text)


async def test_a_crash_is_quoted_and_the_call_is_not_repeated(team):
    team.open(tracker=recorded(team, env={"API_KEY": SECRET}))
    told = []
    crash = (await team.tools(tell=told.append))["tracker__crash"]
    with pytest.raises(ToolError, match=r"code 1\. It wrote: bad \[secret\]\n.*may have taken"):
        await crash.run({"message": f"bad {SECRET}"})
    assert len(told) == 1 and told[0].startswith("The tool server `tracker` gave no result.")
    assert (await team.call("tracker__echo", message="back")).text == "Echo: back"
    assert [call["params"]["name"] for call in team.received("tools/call")] == ["crash", "echo"]


async def test_a_server_that_is_down_keeps_its_tools_is_told_once_and_comes_back(team):
    broken = team.folder / "broken"
    team.open(tracker=scripted("--fail-if", str(broken)))
    before = await team.offer()
    broken.write_text("*no* database " + "x" * 50_000)
    with pytest.raises(ToolError):
        await team.call("tracker__crash", message="")
    await team.problem()

    offer = await team.offer(conversation="a")
    assert offer.tools == before.tools
    (problem,) = offer.problems
    assert "`tracker` is down" in problem and r"\*no\* database" in problem and len(problem) < 1000
    assert not (await team.offer(conversation="a")).problems
    assert (await team.offer(conversation="b")).problems
    (trouble,) = await find_server_problems(team.servers)
    assert (trouble.kind, trouble.subject) == (TroubleKind.TOOL_SERVER, "tracker")
    with pytest.raises(ToolError, match="tracker is down, and was not called"):
        await team.call("tracker__echo")

    broken.unlink()
    server = await team.server()
    await until(lambda: not server.problem)
    assert (await team.call("tracker__echo", message="back")).text == "Echo: back"
    assert not await find_server_problems(team.servers)


def offer_without_waiting(team):
    with pytest.raises(StopIteration) as finished:
        team.servers.tools_of(team.servers.names).send(None)
    return finished.value.value


async def test_one_that_is_slow_to_start_holds_up_only_the_first_turn_and_joins_later(team):
    downloaded = team.folder / "downloaded"
    team.open(
        time_limits={"patience": 0.2}, slow=scripted("--wait-for", str(downloaded)), a=scripted()
    )
    slow, other = await team.servers.survey()
    await until(lambda: other.tools)
    offer = offer_without_waiting(team)
    assert len(offer.tools) == len(NAMES)
    (problem,) = offer.problems
    assert "`slow` is down" in problem and "still starting" in problem

    downloaded.touch()
    await until(lambda: not slow.problem)
    assert len(offer_without_waiting(team).tools) == 2 * len(NAMES)


async def test_a_program_has_longer_to_start_than_to_answer(team):
    entry = scripted()
    slow = {"command": "sh", "args": ["-c", 'sleep 0.7; exec "$@"', "sh", entry["command"]]}
    slow["args"] += entry["args"]
    team.open(time_limits={"answer": 0.5}, slow=slow)
    server = await team.server()
    assert await until(lambda: server.tools)


async def test_a_secret_that_a_cut_of_stderr_goes_through_is_not_logged(team):
    broken = team.folder / "broken"
    broken.write_text(SECRET * 100)
    with capture_logs() as logged:
        team.open(tracker=scripted("--fail-if", str(broken), API_KEY=SECRET))
        await team.server()
    assert "[secret]" in logged[0]["cause"] and "tracker" not in logged[0]["cause"]


async def test_a_cancelled_call_is_cancelled_on_the_server(team):
    team.open(tracker=recorded(team))
    waiting = asyncio.create_task(team.call("tracker__wait"))
    (call,) = await until(lambda: team.received("tools/call"))
    waiting.cancel()
    (cancelled,) = await until(lambda: team.received("notifications/cancelled"))
    assert cancelled["params"]["requestId"] == call["id"]
    assert (await team.call("tracker__echo", message="on")).text == "Echo: on"


@pytest.mark.slow
async def test_a_call_has_a_time_limit_and_a_frozen_server_is_replaced(team):
    team.open(time_limits={"answer": 2}, tracker=recorded(team, timeout=1000))
    with pytest.raises(ToolError, match=r"tracker gave no result. It did not answer in 1.0 s"):
        await team.call("tracker__freeze")
    assert len(offer_without_waiting(team).tools) == len(NAMES)
    frozen = psutil.Process(team.received("tools/call")[0]["pid"])
    server = await team.server()
    await until(lambda: not running(frozen) and not server.problem)
    assert (await team.call("tracker__echo", message="back")).text == "Echo: back"


async def test_a_message_past_the_limit_fails_its_call(team, monkeypatch):
    monkeypatch.setattr(stdio, "MAX_MESSAGE_BYTES", 100_000)
    team.open(tracker=scripted())
    with pytest.raises(ToolError, match="a message of more than"):
        await team.call("tracker__repeat", text="x", times=1_000_000)
    assert (await team.call("tracker__repeat", text="x", times=3)).text == "xxx"


async def test_half_an_emoji_and_a_malformed_result_cost_no_wait(team):
    team.open(tracker=scripted())
    reply = (await team.tools())["tracker__reply"]
    with pytest.raises(ToolError, match="does not follow the MCP protocol"):
        await reply.run({"result": {"content": "text"}})
    line = b'{"jsonrpc": "2.0", "id": 1, "result": {"text": "cut \\ud83d"}}'
    assert stdio._message_in(line).result == {"text": "cut \ufffd"}


async def test_half_an_emoji_in_the_arguments_leaves_the_connection_working(team):
    team.open(tracker=scripted())
    assert (await team.call("tracker__echo", message="cut \ud83d")).text == "Echo: cut \ufffd"


@pytest.mark.parametrize(
    ("entry", "words"),
    [
        ({"command": "no-such-program"}, "no-such-program cannot be started: No such file"),
        ({"command": "sh", "cwd": "gone"}, "gone is not a directory"),
    ],
)
async def test_a_command_that_cannot_start_is_explained(team, entry, words):
    team.open(tracker=entry)
    assert words in (await team.server()).problem


async def test_a_badly_written_tool_does_not_hide_the_others(team):
    odd = {"properties": {"a": True, "b": None}, "required": True}
    listed = [{"name": "bare"}, {"name": "odd", "inputSchema": odd}, {"name": 5}, listing("fine")]
    team.open(tracker=scripted("--tools", json.dumps(listed)))
    assert list(await team.tools()) == ["tracker__bare", "tracker__fine", "tracker__odd"]


async def test_past_the_limit_each_server_keeps_a_share_of_the_tools_that_may_run(
    team, monkeypatch
):
    monkeypatch.setattr(servers, "MAX_TOOLS", 4)
    team.open(big=scripted(), small=scripted("--tools", json.dumps([listing("only")])))
    offer = await team.offer()
    assert [tool.listing.name for tool in offer.tools][2:] == ["big__crash", "small__only"]
    assert "so 6 are left out" in offer.problems[0]
    narrowed = await team.offer(may_run=lambda tool: tool.full_name.endswith("wait"))
    assert [tool.listing.name for tool in narrowed.tools] == ["big__wait"]
    assert not narrowed.problems


async def test_a_server_that_this_host_lacks_is_named(team):
    team.open(off={"command": "sh", "disabled": True})
    (problem,) = (await team.servers.tools_of(["off", "wiki"])).problems
    assert "`wiki` is not in MCP_CONFIG_FILE" in problem


@pytest.mark.slow
def test_a_host_without_servers_does_not_import_the_library():
    program = "import sys, gateway.host.host; print({'mcp', 'jsonschema'} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "set()\n"
