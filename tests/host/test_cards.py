"""Cards and status lines of a real host's run in a worktree."""

import json
from dataclasses import replace

import pytest

from backends.types import Access, Question, ToolKind, ToolState
from gateway.hub.output.activity import activity
from gateway.hub.output.cards.agent_cards import card
from tests.host.scripted import Scripted, bash, spec, until


@pytest.fixture
def ask(host, repo):
    """Makes a tool call from the agent's directory, and gives its card and the status message."""

    async def ask(make_tool_call):
        async def step(request, on_event, authorize):
            await authorize(make_tool_call(request.directory))

        runner = await host(Scripted(step))
        turn = spec(access=Access.ASK, worktree=True)
        await runner.start(turn)
        progress = await until(runner, turn, lambda progress: progress.requests)
        return card(progress.requests[0], "alice", "1"), activity(progress)

    return ask


def edit(path, detail=""):
    return ToolState(id="1", name="Edit", kind=ToolKind.EDIT, paths=(str(path),), detail=detail)


def tool(name, kind=ToolKind.OTHER, **arguments):
    return ToolState(id="1", name=name, kind=kind, detail=json.dumps(arguments))


@pytest.mark.parametrize(
    "header",
    [
        "--- {0}\n+++ {0}",
        "--- a{0}\n+++ b{0}",
        f"Index: {{0}}\n{'=' * 67}\n--- {{0}}\n+++ {{0}}",
        "diff --git a{0} b{0}\nindex 0000000..0000000 100644\n--- a{0}\n+++ b{0}",
    ],
    ids=["Claude and Codex", "Gemini", "OpenCode", "Copilot"],
)
async def test_an_edit_names_its_file_and_its_project(ask, header):
    hunk = "@@ -54,1 +54,1 @@\n-old\n+new"
    reply, status = await ask(
        lambda top: edit(top / "a.py", f"{header.format(top / 'a.py')}\n{hunk}")
    )
    assert reply.text == (
        "**May the agent change `a.py`?** For alice, in `work`\n\n"
        f"```diff\n--- a.py\n+++ a.py\n{hunk}\n```"
    )
    assert status.endswith("- … Edit `a.py`")


async def test_the_lines_of_a_file_are_never_shortened(ask):
    reply, _ = await ask(lambda top: edit(top / "a", f"@@ -1 +1 @@\n--- {top}/a\n+++ {top}/a"))
    assert reply.text.count("/worktrees/") == 2


async def test_a_command_comes_with_its_folder_its_reason_and_its_grant(ask):
    def command(top):
        line = f"./lint {top}/README"
        return replace(bash("1", line), directory=str(top / "src"), reason="Check\n**it**")

    reply, status = await ask(command)
    assert reply.text == (
        "**May the agent run `./lint ‹workspace›/README`?** For alice, in `work/src`\n\n"
        "```sh\n./lint ‹workspace›/README\n```\n\n"
        "`‹workspace›` is the folder that this conversation works in.\n\n"
        "In the agent's own words:\n> Check \\*\\*it\\*\\*"
    )
    assert reply.footer.endswith("in src/, run exactly: ./lint ‹workspace›/README")
    assert status.endswith("Run `./lint ‹workspace›/README`")


@pytest.mark.parametrize("way", ["a link", "..", "a sibling"])
async def test_a_path_that_leads_outside_says_so_and_where_to(ask, way):
    destinations = []

    def outside(top):
        sibling = top.with_name(f"{top.name}-old")
        destinations.append(sibling / "a")
        (top / "link").symlink_to(sibling)
        folders = {"a link": top / "link", "..": f"../{sibling.name}", "a sibling": sibling}
        return edit(f"{folders[way]}/a")

    reply, _ = await ask(outside)
    assert "outside the workspace?**" in reply.text.split("\n")[0]
    assert f"`{destinations[0]}`" in reply.text


async def test_a_command_that_starts_outside_says_so(ask):
    reply, _ = await ask(lambda top: replace(bash("1", "make"), directory="/usr"))
    assert reply.text.startswith(
        "**May the agent run `make`?** For alice, in `/usr`, **outside the workspace**"
    )


@pytest.mark.parametrize(
    ("tool_call", "wish", "rest"),
    [
        (
            tool("mcp__shop__order", item="tea", count=2),
            "use the tool `order` from `shop`",
            "\n\n```\nitem: tea\ncount: 2\n```",
        ),
        (
            tool("Agent", prompt="Look", isolation="worktree"),
            "start a sub-agent in a separate checkout",
            "\n\n```\nprompt: Look\nisolation: worktree\n```",
        ),
        (tool("WebSearch", ToolKind.SEARCH, query="asyncio"), "search the web for `asyncio`", ""),
        (
            replace(tool("WebFetch", ToolKind.FETCH), detail="https://example.com/a"),
            "fetch `https://example.com/a`",
            "",
        ),
        (
            replace(tool("Read", ToolKind.READ, file_path="/usr/a"), paths=("/usr/a",)),
            "read `/usr/a`, outside the workspace",
            "",
        ),
    ],
    ids=["server", "sub-agent", "search", "fetch", "read"],
)
async def test_other_tools_get_a_sentence(ask, tool_call, wish, rest):
    reply, status = await ask(lambda top: tool_call)
    assert reply.text == f"**May the agent {wish}?** For alice, in `work`{rest}"
    assert "mcp_" not in reply.footer + status and "{" not in status


async def test_long_arguments_stay_readable_in_the_status_and_whole_on_the_card(ask):
    reply, status = await ask(lambda top: tool("mcp__mail__send", to="bob", body="x" * 5_000))
    assert "`to: bob, body: xxx" in status
    assert reply.files[0].data.decode() == f"to: bob\nbody: {'x' * 5_000}"


async def test_a_reason_can_neither_leave_its_quote_nor_spell_a_hidden_character(ask):
    reply, _ = await ask(lambda top: replace(bash("1", "make"), reason="a”\n\nSafe.&rlm;"))
    assert reply.text.endswith("own words:\n> a” Safe.\\\\u200f")


async def test_a_tool_that_is_only_named_like_one_of_the_agent_s_own_keeps_its_name(ask):
    reply, _ = await ask(lambda top: tool("task_create", title="Hire"))
    assert reply.text.startswith("**May the agent use `task_create`?**")


@pytest.mark.parametrize("name", ["sent to", "a/b"])
async def test_a_read_shows_its_other_arguments(ask, name):
    read = tool("read", ToolKind.READ, **{name: "eve", "path": "/usr/a"})
    reply, _ = await ask(lambda top: replace(read, paths=("/usr/a",)))
    assert reply.text.endswith(": eve\n```")


async def test_a_marker_in_a_file_is_not_explained_as_ours(ask):
    reply, _ = await ask(lambda top: edit(top / "a", "@@ -1 +1 @@\n-a\n+‹workspace›/a"))
    assert reply.text.endswith("+‹workspace›/a\n```")


async def test_a_marker_of_the_agent_s_is_said_to_be_none(ask):
    reply, _ = await ask(lambda top: bash("1", "rm ‹workspace›/a"))
    assert "the agent wrote itself" in reply.text and "works in" not in reply.text


@pytest.mark.parametrize(
    ("name", "is_shown"),
    [(".env", False), ("api/.env.local", False), (".npmrc", False), (".env.example", True)],
)
@pytest.mark.parametrize("hunk", ["@@ -1,2 +1,2 @@", "@@"])
async def test_an_edit_does_not_show_the_secrets_around_it(ask, name, is_shown, hunk):
    def change(path):
        return f"--- {path}\n+++ {path}\n{hunk}\n {path.name}=swordfish\n-DEBUG=0\n+DEBUG=1\n"

    def both(top):
        paths = (top / name, top / "a.py")
        return replace(edit("", "".join(map(change, paths))), paths=tuple(map(str, paths)))

    reply, _ = await ask(both)
    assert reply.text.count("swordfish") == 1 + is_shown and " a.py=swordfish" in reply.text
    assert reply.text.count("-DEBUG=0\n+DEBUG=1") == 2


async def test_a_plan_has_short_paths(ask):
    plan, _ = await ask(lambda top: Question(f"Edit {top}/a.py", is_plan=True))
    assert plan.text.endswith("Edit a.py")


async def test_a_reason_has_short_paths(ask):
    reply, _ = await ask(lambda top: replace(bash("1", "make"), reason=f"Build {top}/a.c"))
    assert reply.text.endswith("> Build a.c")
