"""`!access` and `!scope` narrow at once, and widen in their turn."""

import pytest

from tests.hub.harness.chat import RANDOM, thread_of
from tests.hub.harness.seams import Access, ErrorKind


@pytest.fixture(autouse=True)
async def a_turn_runs(hub, chat):
    await hub.start(agent_access="full")
    await chat.say("slow")


async def specs_after(chat, runner, *texts):
    running = runner.last
    for text in texts:
        await chat.say(text)
    await running.finish()
    return [run.spec for run in runner.runs[1:]]


async def test_wider_access_is_not_for_an_earlier_request(chat, runner):
    specs = await specs_after(chat, runner, "!access read-only", "one", "!access full", "two")
    assert [spec.access for spec in specs] == [Access.READ_ONLY, Access.FULL]


async def test_narrower_access_reaches_a_waiting_request_and_stays_with_it(chat, runner):
    specs = await specs_after(chat, runner, "one", "!access none", "!access ask", "two")
    assert [spec.access for spec in specs] == [Access.NONE, Access.ASK]


@pytest.mark.parametrize(
    ("before", "after", "first", "second"),
    [
        ("src/**", "all", ("src/**",), ()),
        ("src/api/**", "src/**", ("src/api/**",), ("src/**",)),
        ("src/**", "docs/**", ("src/**",), ("docs/**",)),
        ("src/*", "src/**", ("src/*",), ("src/**",)),
        ("all", "src/**", ("src/**",), ("src/**",)),
        ("src/** docs/**", "docs/**", ("docs/**",), ("docs/**",)),
        ("src/**", "src/api/*.py", ("src/api/*.py",), ("src/api/*.py",)),
    ],
)
async def test_a_new_scope_reaches_an_earlier_request_only_if_it_is_narrower(
    chat, runner, before, after, first, second
):
    specs = await specs_after(chat, runner, f"!scope {before}", "one", f"!scope {after}", "two")
    assert [spec.scope for spec in specs] == [first, second]


async def test_a_request_that_arrives_late_keeps_the_access_of_its_time(chat, runner):
    await chat.say("!access read-only")
    late = chat.write("one")
    await chat.say("!access full")
    await chat.deliver(late)
    (spec,) = await specs_after(chat, runner)
    assert spec.access is Access.READ_ONLY


async def test_a_command_that_arrives_late_does_not_undo_a_later_one(chat, runner):
    late = chat.write("!access full")
    await chat.say("!access read-only")
    await chat.deliver(late)
    assert "later `!access`" in chat.last.text
    (spec,) = await specs_after(chat, runner, "one")
    assert spec.access is Access.READ_ONLY


async def test_a_narrowing_that_arrives_late_still_covers_the_requests_between(chat, runner):
    late = chat.write("!access read-only")
    await chat.say("one")
    await chat.say("!access full")
    await chat.deliver(late)
    specs = await specs_after(chat, runner, "two")
    assert [spec.access for spec in specs] == [Access.READ_ONLY, Access.FULL]


async def test_a_restart_does_not_widen_the_turn_that_it_interrupts(hub, chat, runner):
    await runner.last.finish()
    await chat.say("!access read-only")
    await chat.say("slow again")
    await chat.say("!access full")
    await hub.crash_and_restart()
    assert runner.last.spec.interrupted is not None
    assert runner.last.spec.access is Access.READ_ONLY


async def test_pressing_continue_asks_anew_under_todays_access(chat, runner):
    await chat.say("!access read-only")
    await runner.last.finish(is_error=True, error_kind=ErrorKind.MAX_TURNS)
    paused = chat.last
    await chat.say("!access full")
    await chat.press(paused, "Continue")
    assert runner.last.spec.access is Access.FULL


async def test_a_task_starts_with_its_channels_limits_and_then_has_its_own(chat, runner):
    await chat.say("!access read-only")
    await chat.say("!scope src/**")
    thread = thread_of(await chat.say("!task one"))
    assert (runner.last.spec.access, runner.last.spec.scope) == (Access.READ_ONLY, ("src/**",))

    await chat.say("!access full")
    assert (await chat.ask("!access", place=thread)).startswith("Access is `read-only`.")
    await chat.say("!access ask", place=thread)
    await chat.say("two", place=thread)
    assert (runner.last.spec.access, runner.last.spec.scope) == (Access.ASK, ("src/**",))


async def test_a_task_inherits_what_was_written_before_it_and_not_yet_carried_out(
    chat, clock, runner
):
    texts = ("!access read-only", "!scope src/**", "!task one", "!access full")
    await chat.deliver(*(chat.write(text) for text in texts))
    await clock.advance(1)
    spec = runner.last.spec
    assert (spec.text, spec.access, spec.scope) == ("one", Access.READ_ONLY, ("src/**",))


async def test_where_each_mention_has_a_thread_a_limit_says_that_it_ends_there(hub, chat):
    await hub.restart(session_scope="thread")
    assert (await chat.ask("!access none")).endswith("That holds in this thread only.")


@pytest.mark.parametrize("command", ["!undo", "!pr"])
async def test_a_command_that_writes_needs_access_that_does(hub, chat, runner, command):
    assert await specs_after(chat, runner, command, "!access read-only") == []
    assert chat.last.text == (
        f"Access here is `read-only`, and `{command}` writes. Send `!access ask` first."
    )
    await hub.restart(channels={RANDOM: {"access": "read-only"}})
    assert "The operator allows no more" in await chat.ask(command, place=RANDOM)
    assert len(runner.runs) == 1


async def test_auto_can_be_chosen_only_where_there_may_be_a_sandbox(hub, chat, runner):
    await runner.last.finish()
    assert "`SANDBOX=bubblewrap`" in await chat.ask("!access auto")
    await hub.restart(sandbox="bubblewrap")
    await chat.say("!access auto")
    await chat.say("one")
    assert runner.last.spec.access is Access.AUTO
