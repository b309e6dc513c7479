"""What the gate records about a tool call, and that its checks hold nothing else up."""

import asyncio
import threading
from dataclasses import replace

import pytest

from backends.types import Access, ToolKind, ToolState, ToolStatus
from gateway.host.permissions.gate import ToolGate
from gateway.host.permissions.judge import Rules
from gateway.host.progress import RunProgress
from gateway.hub.runs.recovery import why_ask_first
from gateway.masking import Masker
from tests.host.scripted import ALLOW, bash, spec


class Run:
    def __init__(self, work, access=Access.FULL, rules=None):
        self.progress = RunProgress("", Masker([]))
        rules = rules or Rules()
        self.gate = ToolGate(spec(access=access), self.progress, rules, work, work / "uploads")

    @property
    def resumes_by_itself(self):
        return not why_ask_first(self.progress.tools, crashes=0, is_sealed=True)

    def records(self):
        return [(each.call.id, each.verdict, each.call.status) for each in self.progress.tools]

    async def requests(self, count):
        async for update in self.progress.watch():
            if len(update.requests) == count:
                return update.requests
        raise AssertionError("the run ended")


class SlowRules(Rules):
    """Judging the command `slow` takes until the test lets it end."""

    def __init__(self):
        super().__init__()
        self.may_end = threading.Event()
        self._began = asyncio.Event()
        self._loop = asyncio.get_running_loop()

    async def began(self):
        await self._began.wait()

    def judge(self, tool_call, *arguments, **options):
        if tool_call.command == "slow":
            self._loop.call_soon_threadsafe(self._began.set)
            assert threading.current_thread() is not threading.main_thread()
            self.may_end.wait()
        return super().judge(tool_call, *arguments, **options)


@pytest.fixture
async def slow():
    rules = SlowRules()
    yield rules
    rules.may_end.set()


@pytest.mark.parametrize("access", [Access.READ_ONLY, Access.ASK, Access.FULL])
@pytest.mark.parametrize("command", ["cat a.txt", "bash -lc 'cd src && wc -l *.py | sort'"])
async def test_a_command_that_only_reads_resumes_by_itself_unasked(work, access, command):
    run = Run(work, access)
    await run.gate.observe(bash("1", command))
    assert run.resumes_by_itself


@pytest.mark.parametrize("access", [Access.ASK, Access.FULL])
@pytest.mark.parametrize("announced", [True, False])
async def test_so_does_one_that_a_rule_allowed(work, access, announced):
    run = Run(work, access)
    if announced:
        await run.gate.observe(bash("1", "cat a.txt"))
    assert (await run.gate.authorize(bash("1", "cat a.txt"))).allowed
    assert run.resumes_by_itself


async def test_so_does_one_that_a_person_allowed(work):
    run = Run(work, Access.ASK)
    asking = asyncio.create_task(run.gate.authorize(bash("1", "cat ../outside.txt")))
    [request] = await run.requests(1)
    run.progress.answer(request.id, ALLOW)
    assert (await asking).allowed
    assert run.resumes_by_itself


@pytest.mark.parametrize(
    "tool_call",
    [
        bash("1", "make"),
        bash("1", "cat a > b"),
        bash("1", "cat a; rm a"),
        bash("1", "cat $(make)"),
        bash("1", "sort *"),
        bash("1", "cat /dev/stdin"),
        bash("1", "cat \0"),
        bash("1", ""),
        ToolState(id="1", name="mcp__shell__run", command="cat a"),
    ],
    ids=lambda tool_call: f"{tool_call.name} {tool_call.command!r}",
)
async def test_any_other_waits_for_a_person_even_if_a_rule_allows_it(work, tool_call):
    (work / "-ooverwritten").touch()
    run = Run(work, rules=Rules(allow=["Bash(make)"]))
    await run.gate.observe(tool_call)
    assert not run.resumes_by_itself
    if (await run.gate.authorize(tool_call)).allowed:
        assert not run.resumes_by_itself


@pytest.mark.parametrize("step", ["observe", "authorize"])
async def test_a_tool_call_that_changes_is_looked_at_again(work, step):
    run = Run(work)
    await run.gate.observe(ToolState(id="1", name="Bash", kind=ToolKind.OTHER))
    await getattr(run.gate, step)(bash("1", "cat a"))
    assert run.resumes_by_itself
    await getattr(run.gate, step)(bash("1", "cat a > b"))
    assert not run.resumes_by_itself


async def test_slow_checks_leave_the_loop_and_the_default_threads_free(work, slow):
    runs = [Run(work, rules=slow) for _ in range(40)]  # more than the default pool ever has
    checks = [asyncio.create_task(run.gate.authorize(bash("1", "slow"))) for run in runs]
    await slow.began()
    assert await asyncio.to_thread(lambda: "free") == "free"
    slow.may_end.set()
    assert all(decision.allowed for decision in await asyncio.gather(*checks))


async def test_one_run_s_slow_checks_do_not_hold_up_another_run(work, slow):
    run = Run(work, rules=slow)
    checks = [asyncio.create_task(run.gate.authorize(bash(str(n), "slow"))) for n in range(40)]
    await slow.began()
    assert (await Run(work).gate.authorize(bash("1", "make"))).allowed
    slow.may_end.set()
    await asyncio.gather(*checks)


async def test_records_and_cards_keep_their_order_behind_a_slow_check(work, slow):
    run = Run(work, Access.ASK, slow)
    first = asyncio.create_task(run.gate.authorize(bash("1", "slow")))
    second = asyncio.create_task(run.gate.authorize(bash("2", "make")))
    await slow.began()
    await run.gate.observe(ToolState(id="3", name="Read", kind=ToolKind.READ))
    slow.may_end.set()
    requests = await run.requests(2)
    assert [request.subject.id for request in requests] == ["1", "2"]
    assert [record.call.id for record in run.progress.tools] == ["1", "2", "3"]
    first.cancel()
    second.cancel()


async def test_a_tool_call_that_ends_during_its_check_stays_ended(work, slow):
    run = Run(work, rules=slow)
    check = asyncio.create_task(run.gate.authorize(bash("1", "slow")))
    await slow.began()
    await run.gate.observe(replace(bash("1", "slow"), status=ToolStatus.FAILED))
    slow.may_end.set()
    await check
    assert run.records() == [("1", "allowed", ToolStatus.FAILED)]


async def test_a_stop_does_not_wait_for_a_check_and_withdraws_its_tool_call(work, slow):
    run = Run(work, rules=slow)
    check = asyncio.create_task(run.gate.authorize(bash("1", "slow")))
    await slow.began()
    check.cancel()
    await asyncio.wait([check])
    assert check.cancelled()
    assert run.records() == [("1", "denied", ToolStatus.FAILED)]


async def test_commands_that_are_parsed_at_the_same_time_do_not_mix(work):
    rules = Rules(deny=["Bash(git push)"])
    padding = "echo word; " * 800
    lines = [padding + last for last in ("git push", "git log") * 4]
    checks = [Run(work, rules=rules).gate.authorize(bash("1", line)) for line in lines]
    assert [decision.allowed for decision in await asyncio.gather(*checks)] == [False, True] * 4


@pytest.mark.parametrize("calls_without_tools", [0, 1])
async def test_a_second_gate_of_a_run_overwrites_no_record(tmp_path, calls_without_tools):
    run = Run(tmp_path)
    for _ in range(calls_without_tools):
        run.gate.end_call(completed=True)
    await run.gate.observe(bash("0", "one"))
    second = ToolGate(spec(), run.progress, Rules(), tmp_path, tmp_path / "uploads")
    await second.observe(bash("0", "two"))
    assert [record.call.command for record in run.progress.tools] == ["one", "two"]
