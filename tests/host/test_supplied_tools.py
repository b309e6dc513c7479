"""Which of our own and the team's tools a run is offered, and who lets each call run."""

import asyncio
import json
from dataclasses import replace

import pytest

from backends.toolbox import SuppliedTool, ToolListing, ToolOutput
from backends.tools.calls import ToolCall
from backends.tools.executor import ToolExecutor
from backends.types import (
    Access,
    BackendAdapterConfig,
    Decision,
    PermissionOption,
    ToolKind,
    ToolState,
)
from gateway.host.permissions.judge import Rules
from gateway.host.permissions.supply import Supply
from gateway.host.tools.servers import ServerTools
from gateway.host.tools.toolbox import MAX_CHAT_CALLS
from gateway.model.runner import AgentSession, Job, Outcome, ToolOffer
from tests.host.scripted import ALLOW, CAPABLE, DENY, Scripted, finish, outcome_of, spec, until

TAKES_TOOLS = replace(CAPABLE, supplied_tools=True, fetch=True, search=True)
OURS = ["read_chat", "schedule"]
TEAMS = ["jira__get_issue", "jira__delete_issue", "sentry__get_event"]


def listing(name):
    return ToolListing(name=name, description="", schema={"type": "object"})


EVERYTHING = ToolOffer(servers=None, chat_tools=tuple(map(listing, OURS)))


class Servers:
    """In place of the team's servers. It notes which were started, and which tools ran."""

    names = ("jira", "sentry")

    def __init__(self):
        self.started, self.ran = set(), []

    async def tools_of(self, names, *, may_run, conversation, tell):
        self.started.update(names)
        tools = [self._tool(name) for name in TEAMS if name.partition("__")[0] in names]
        return ServerTools(tuple(filter(may_run, tools)))

    async def close(self):
        pass

    def _tool(self, name):
        async def run(arguments):
            self.ran.append(name)
            return ToolOutput(f"{name} ran")

        return SuppliedTool(listing=listing(name), full_name=f"mcp__{name}", run=run)


@pytest.fixture(autouse=True)
def servers(monkeypatch):
    servers = Servers()
    monkeypatch.setattr("gateway.host.host.TeamServers", lambda *arguments, **more: servers)
    return servers


def calling(*names, **arguments):
    """An agent that calls these tools, and answers with their results."""

    async def step(request, on_event, authorize):
        executor = ToolExecutor(BackendAdapterConfig(), request, on_event, authorize, built_in=())
        calls = [ToolCall(str(n), name, json.dumps(arguments)) for n, name in enumerate(names)]
        return "\n".join([(await executor.run(call)).text for call in calls])

    return Scripted(step, capabilities=TAKES_TOOLS)


def asking(*tool_calls):
    """An agent that asks about tools of its own."""

    async def step(request, on_event, authorize):
        for tool_call in tool_calls:
            await authorize(tool_call)
        return "done"

    return Scripted(step, capabilities=TAKES_TOOLS)


async def with_hub(runner, turn):
    """Follow the turn as a hub would, and answer each call to a tool of the chat."""
    await runner.start(turn)
    async for update in runner.watch(turn.run_id):
        if isinstance(update, Outcome):
            return update
        assert not update.requests
        for request in update.chat_requests:
            await runner.answer(turn.run_id, request.id, replace(ALLOW, text="from the hub"))
    raise AssertionError("the run ended without an outcome")


def verdicts(outcome):
    return [(record.verdict, record.by) for record in outcome.tools]


@pytest.mark.parametrize(
    ("access", "settings", "offer", "expected"),
    [
        (Access.ASK, {}, {}, OURS + TEAMS),
        (Access.FULL, {}, {}, OURS + TEAMS),
        (Access.NONE, {"allow_rules": "mcp__jira"}, {}, []),
        (Access.READ_ONLY, {}, {}, OURS),
        (Access.READ_ONLY, {"allow_rules": "mcp__jira__get_*"}, {}, [*OURS, "jira__get_issue"]),
        (Access.READ_ONLY, {"allow_rules": "mcp__j*"}, {}, OURS + TEAMS[:2]),
        (Access.READ_ONLY, {"allowed_tools": "Read,mcp__jira"}, {}, []),
        (Access.ASK, {}, {"servers": ("sentry",)}, OURS + TEAMS[2:]),
        (Access.FULL, {"deny_rules": "mcp__Jira,mcp__threadhand"}, {}, TEAMS[2:]),
        (Access.ASK, {"deny_rules": "mcp__jira__delete_*"}, {}, OURS + TEAMS[::2]),
        (
            Access.ASK,
            {"allowed_tools": "Read,mcp__sentry,mcp__threadhand__read_chat"},
            {},
            ["read_chat", "sentry__get_event"],
        ),
        (Access.FULL, {"allow_rules": "mcp__jira"}, {"only": ()}, []),
        (Access.READ_ONLY, {"allow_rules": "mcp__jira"}, {"only": ("mcp__sentry",)}, TEAMS[2:]),
        (Access.READ_ONLY, {}, {"only": ("mcp__threadhand__read_chat",)}, ["read_chat"]),
        (Access.READ_ONLY, {"deny_rules": "mcp__sentry"}, {"only": ("mcp__sentry",)}, []),
    ],
)
async def test_only_what_might_run_is_offered(host, servers, access, settings, offer, expected):
    agent = calling()
    runner = await host(agent, **settings)
    await finish(runner, spec(access=access, tools=replace(EVERYTHING, **offer)))
    assert [tool.listing.name for tool in agent.requests[0].tools] == expected
    assert servers.started == {name.partition("__")[0] for name in expected if name in TEAMS}


@pytest.mark.parametrize("access", [Access.READ_ONLY, Access.ASK, Access.FULL])
async def test_our_own_tools_run_unasked(host, access):
    outcome = await with_hub(await host(calling(*OURS)), spec(access=access, tools=EVERYTHING))
    assert outcome.text == "from the hub\nfrom the hub"
    assert verdicts(outcome) == [("allowed", "the gateway's own tool")] * 2


async def test_our_own_tools_never_count_as_changing_something_but_the_teams_do(host):
    runner = await host(calling("read_chat", "jira__get_issue"))
    turn = spec(tools=EVERYTHING)
    acting = set()
    await runner.start(turn)
    async for update in runner.watch(turn.run_id):
        if not isinstance(update, Outcome):
            acting |= {record.call.name for record in update.tools if record.may_be_acting}
            for request in update.chat_requests:
                await runner.answer(turn.run_id, request.id, ALLOW)
    assert acting == {"mcp__jira__get_issue"}


@pytest.mark.parametrize(
    ("offer", "tool_call"),
    [
        (ToolOffer(), ToolState(id="1", name="mcp__threadhand__read_chat")),
        (EVERYTHING, ToolState(id="1", name="mcp__threadhand__read_chat__x")),
        (EVERYTHING, ToolState(id="1", name="mcp__Threadhand__read_chat")),
        (EVERYTHING, ToolState(id="1", name="read_chat")),
        (
            EVERYTHING,
            ToolState(id="1", name="mcp__threadhand__schedule", kind=ToolKind.EDIT, paths=("a",)),
        ),
    ],
)
async def test_nothing_else_passes_for_our_own_tools(host, offer, tool_call):
    outcome = await finish(
        await host(asking(tool_call)), spec(access=Access.ASK, tools=offer), DENY
    )
    assert verdicts(outcome) == [("denied", "bob")]
    assert not outcome.tools[0].harmless


async def test_a_team_tool_asks_once_and_a_grant_covers_that_tool_alone(host, servers):
    runner = await host(calling("jira__get_issue", "jira__get_issue", "jira__delete_issue"))
    turn = spec(access=Access.ASK, tools=EVERYTHING)
    await runner.start(turn)
    (card,) = (await until(runner, turn, lambda progress: progress.requests)).requests
    assert (card.grant, servers.ran) == ("use mcp__jira__get_issue", [])
    await runner.answer(
        turn.run_id, card.id, Decision(PermissionOption.ALLOW_CONVERSATION, by="al")
    )
    assert verdicts(await outcome_of(runner, turn, DENY)) == [
        ("allowed", "al"),
        ("allowed", "conversation grant: use mcp__jira__get_issue"),
        ("denied", "bob"),
    ]
    assert servers.ran == ["jira__get_issue"] * 2


async def test_under_read_only_a_rule_allows_the_teams_tool_but_not_the_agents_own(host, servers):
    turn = spec(access=Access.READ_ONLY, tools=EVERYTHING, grants=("use mcp__sentry__get_event",))
    runner = await host(calling("jira__get_issue", "sentry__get_event"), allow_rules="mcp__jira")
    outcome = await finish(runner, turn)
    assert verdicts(outcome)[0] == ("allowed", "allow rule mcp__jira")
    assert servers.ran == ["jira__get_issue"]

    runner = await host(asking(ToolState(id="1", name="mcp__own__get")), allow_rules="mcp__own")
    outcome = await finish(runner, spec(access=Access.READ_ONLY, tools=EVERYTHING))
    assert verdicts(outcome) == [("denied", "read-only access")]


async def test_a_server_that_is_narrowed_away_cannot_be_called(host, servers):
    turn = spec(tools=ToolOffer(servers=("sentry",)))
    outcome = await finish(await host(calling("jira__get_issue")), turn)
    assert "There is no tool `jira__get_issue`" in outcome.text
    assert not servers.ran


def test_a_repositorys_server_of_the_same_name_does_not_bring_a_team_tool_inside(work):
    (work / ".mcp.json").write_text('{"mcpServers": {"jira": {"command": "jira-server"}}}')
    tool_call = ToolState(id="1", name="mcp__jira__delete_issue")
    assert Rules().judge(tool_call, work, Access.AUTO).by == "inside the sandbox"
    supply = Supply(names=frozenset([tool_call.name]))
    assert Rules().judge(tool_call, work, Access.AUTO, supply=supply) is None


@pytest.mark.parametrize("access", [Access.READ_ONLY, Access.ASK, Access.FULL])
async def test_an_alerts_turn_runs_no_mcp_tool_that_its_watch_does_not_name(host, access):
    names = ["mcp__own__get", "mcp__threadhand__read_chat", "ReadMcpResourceTool"]
    agent = asking(*(ToolState(id=name, name=name) for name in names))
    runner = await host(agent, allow_rules="mcp__own,mcp__threadhand")
    offer = replace(EVERYTHING, only=("mcp__sentry",))
    outcome = await finish(runner, spec(access=access, tools=offer, grants=("use mcp__own__get",)))
    assert verdicts(outcome) == [("denied", "the channel's watch")] * 3


@pytest.mark.parametrize(
    ("access", "verdict"),
    [(Access.READ_ONLY, ("allowed", "the channel's watch")), (Access.ASK, ("denied", "bob"))],
)
async def test_what_a_watch_names_runs_unasked_only_under_read_only(host, access, verdict):
    turn = spec(access=access, tools=replace(EVERYTHING, only=("mcp__sentry__get_*",)))
    assert verdicts(await finish(await host(calling("sentry__get_event")), turn, DENY)) == [verdict]


@pytest.mark.parametrize(("led_by_outsiders", "verdict"), [(False, "allowed"), (True, "denied")])
async def test_outsiders_cannot_lead_a_read_only_turn_to_the_web(host, led_by_outsiders, verdict):
    agent = asking(
        ToolState(id="1", name="WebFetch", kind=ToolKind.FETCH, detail="https://example.com/"),
        ToolState(id="2", name="WebSearch", kind=ToolKind.SEARCH),
    )
    runner = await host(agent, allowed_tools="Read,WebFetch,WebSearch", allow_rules="WebSearch")
    outcome = await finish(runner, spec(access=Access.READ_ONLY, led_by_outsiders=led_by_outsiders))
    assert [record.verdict for record in outcome.tools] == [verdict] * 2
    assert agent.requests[0].withholds_web is led_by_outsiders


async def test_a_backend_that_takes_no_tools_says_so_when_a_conversation_first_uses_it(host):
    runner = await host(Scripted("one", "two", "three", "four"))
    (notice,) = (await finish(runner, spec(tools=EVERYTHING))).notices
    assert "claude cannot be given the team's tools, so it works without `jira`, `sentry`" in notice

    session = (await finish(runner, spec())).session
    assert isinstance(session, AgentSession)
    assert not (await finish(runner, spec(tools=EVERYTHING, sessions=(session,)))).notices
    assert not (await finish(runner, spec(tools=EVERYTHING, access=Access.READ_ONLY))).notices


async def test_a_review_and_a_description_are_written_without_them(host, repo):
    async def edit(request, on_event, authorize):
        (request.directory / "a.py").write_text("1/0")
        return "done"

    agent = Scripted(edit, "No faults.", "A title\n\nA description.", capabilities=TAKES_TOOLS)
    runner = await host(agent)
    for job in (Job.PROMPT, Job.REVIEW, Job.PUBLISH):
        await finish(runner, spec("", job=job, worktree=True, tools=EVERYTHING), DENY)
    assert [bool(request.tools) for request in agent.requests] == [True, False, False]


async def test_the_hub_is_asked_only_so_often_in_one_run(host):
    runner = await host(calling(*["read_chat"] * (MAX_CHAT_CALLS + 1)))
    *answered, last = (await with_hub(runner, spec(tools=EVERYTHING))).text.splitlines()
    assert answered == ["from the hub"] * MAX_CHAT_CALLS
    assert f"{MAX_CHAT_CALLS} times" in last


async def test_the_hub_is_not_sent_huge_arguments(host):
    runner = await host(calling("read_chat", since="1" * 60_000))
    async with asyncio.timeout(10):
        outcome = await finish(runner, spec(tools=EVERYTHING))
    assert outcome.text == "The arguments are longer than 50,000 characters."
