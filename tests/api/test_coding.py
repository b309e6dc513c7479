"""The Python API, as a library user calls it."""

import asyncio
import dataclasses
import math
import subprocess
import sys
import typing

import pytest
from hypothesis import given
from hypothesis import strategies as st

import backends
import gateway
from backends.types import (
    Access,
    Attachment,
    BackendAdapterConfig,
    BackendError,
    BackendEventResult,
    Capabilities,
    ErrorKind,
    Spent,
    ToolKind,
    ToolState,
    TurnRequest,
    Usage,
)
from gateway import (
    AgentCodingBackend,
    AgentRuntime,
    Constraints,
    RepairTicket,
    TaskEnv,
    TaskInput,
    to_event_result,
)
from tests.host.scripted import ALLOW, CAPABLE, Scripted, bash, then_hang
from tests.programs import ROOT


@given(st.text(), st.none() | st.text(), st.booleans(), st.none() | st.sampled_from(ErrorKind))
def test_a_result_maps_to_text_or_error_and_never_both(text, session, is_error, kind):
    mapped = to_event_result(BackendEventResult(text, session, is_error, kind))
    assert (mapped.text, mapped.error) == ((None, text) if is_error else (text, None))
    assert mapped.session_id == session
    assert (mapped.error_kind is not None) == is_error


def test_importing_the_package_loads_nothing_else():
    code = "import sys, gateway; print([m for m in sys.modules if m.startswith('gateway.')])"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"


def test_every_exported_name_resolves():
    assert [getattr(gateway, name).__name__ for name in gateway.__all__] == gateway.__all__


def test_the_interface_can_be_used_with_exported_names_alone():
    def classes(hint):
        parts = hint if isinstance(hint, list) else typing.get_args(hint)
        return {hint} if isinstance(hint, type) else set().union(*map(classes, parts))

    exported = [getattr(backends, name) for name in backends.__all__]
    hints = [backends.Authorize, backends.StreamCallback]
    for each in filter(dataclasses.is_dataclass, exported):
        hints += typing.get_type_hints(each).values()
    needed = {each for each in classes(hints) if each.__module__ == "backends.types"}
    assert backends.Decision in needed
    assert needed <= set(exported)


def test_the_examples_in_the_docs_run(tmp_path):
    page = (ROOT / "docs/python-api.md").read_text()
    examples = [block.split("```")[0] for block in page.split("```python\n")[1:]]
    outputs = [
        subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True)
        for code in examples
    ]
    assert [output.splitlines()[0] for output in outputs] == [
        "hello",
        "True",
        "Add a /health route",
    ]


async def test_a_plain_string_is_never_a_command():
    adapter = Scripted("hi")
    result = await AgentRuntime(backend=adapter).run("/clear")
    assert (result.text, result.error, result.session_id) == ("hi", None, "claude-1")
    assert (adapter.requests[0].prompt, adapter.requests[0].access) == ("User: /clear", "read-only")


async def test_an_adapter_without_a_clock_is_timed_out():
    # With no repository's set-up to read first, the adapter starts however slow the machine is.
    adapter = Scripted(
        then_hang(), capabilities=dataclasses.replace(CAPABLE, repository_setup=True)
    )
    runtime = AgentRuntime(adapter, BackendAdapterConfig(timeout_ms=20))
    result = await runtime.run("go")
    assert (result.error_kind, result.session_id) == (ErrorKind.TIMEOUT, "claude-1")


async def test_waiting_for_a_person_does_not_count(tmp_path):
    async def ask(request, on_event, authorize):
        return str((await authorize(bash("1", "touch a"))).allowed)

    async def slow_person(subject):
        await asyncio.sleep(0.5)
        return ALLOW

    runtime = AgentRuntime(Scripted(ask), BackendAdapterConfig(timeout_ms=200))
    request = TurnRequest(prompt="go", directory=tmp_path, access=Access.ASK)
    assert (await runtime.run(request, authorize=slow_person)).text == "True"


async def test_with_nobody_to_ask_reads_run_and_writes_are_denied(tmp_path):
    async def try_both(request, on_event, authorize):
        read = ToolState(id="1", name="Read", kind=ToolKind.READ, paths=("a", str(log.path)))
        return str([(await authorize(call)).allowed for call in (read, bash("2", "touch a"))])

    log = Attachment(tmp_path.with_name("log.txt"), "text/plain")
    request = TurnRequest(prompt="go", directory=tmp_path, access=Access.ASK, attachments=(log,))
    assert (await AgentRuntime(Scripted(try_both)).run(request)).text == "[True, False]"


async def test_access_that_the_adapter_cannot_hold_is_refused(tmp_path):
    adapter = Scripted("ran", capabilities=Capabilities(tools=True))
    request = TurnRequest(prompt="go", directory=tmp_path, access=Access.ASK)
    assert "without asking" in (await AgentRuntime(adapter).run(request)).error
    assert not adapter.requests


async def test_a_task_gives_its_contract_tickets_tier_and_estimate(tmp_path):
    adapter, charges = Scripted("12345", capabilities=Capabilities(strong_model="big")), []
    backend = AgentCodingBackend(adapter)
    await backend.prepare(
        TaskEnv(repo_root=tmp_path, workspace_dir=tmp_path, ledger=charges.append)
    )
    ticket = RepairTicket(issue_id="T1", kind="lint", message="bad", file="a.py", line=3, hint="h")
    output = await backend.implement(
        TaskInput(
            task="add it",
            constraints=Constraints(allowed_globs=("src/api/**",), forbidden_globs=("src/db/**",)),
            repair_tickets=(ticket,),
            iteration=2,
            model_tier="strong",
        )
    )
    [request] = adapter.requests
    assert request.prompt.splitlines() == [
        "Fix these specific issues only:",
        "- [T1] (lint) a.py:3: bad",
        "  Hint: h",
        "Do not refactor, and do not add new features.",
        "",
        "You may only modify files matching: src/api/**",
        "Do NOT modify files matching: src/db/**",
        "",
        "User: add it",
    ]
    assert (request.model, request.directory) == ("big", tmp_path)
    usage = output.usage
    assert (usage.prompt_tokens, usage.completion_tokens) == (math.ceil(len(request.prompt) / 4), 2)
    assert (usage.is_estimated, usage.cost_usd) == (True, None)
    assert [(charge.usage, charge.iteration) for charge in charges] == [(usage, 2)]


@pytest.mark.parametrize("stopped", [True, False])
async def test_an_empty_last_report_does_not_erase_what_was_spent(tmp_path, stopped):
    spent, charges = Usage(prompt_tokens=9_000, cost_usd=0.5), []

    async def cut_off(request, on_event, authorize):
        await on_event(Spent(spent))
        if stopped:
            await on_event(Spent(Usage()))
            raise asyncio.CancelledError
        return BackendEventResult("out of quota", is_error=True, usage=Usage())

    backend = AgentCodingBackend(Scripted(cut_off))
    await backend.prepare(
        TaskEnv(repo_root=tmp_path, workspace_dir=tmp_path, ledger=charges.append)
    )
    await asyncio.wait([asyncio.create_task(backend.implement(TaskInput(task="go")))])
    assert [charge.usage for charge in charges] == [spent]


async def test_echo_repeats_every_paragraph_and_none_of_the_instructions(tmp_path):
    backend, text = AgentCodingBackend("echo"), "It fails.\n\nError: no such file"
    await backend.prepare(TaskEnv(repo_root=tmp_path, workspace_dir=tmp_path))
    task = TaskInput(task=text, constraints=Constraints(forbidden_globs=("src/db/**",)))
    assert (await backend.implement(task)).summary == text


async def test_a_task_needs_prepare_first():
    backend = AgentCodingBackend("Claude_Code")
    assert backend.id == "claude"
    with pytest.raises(BackendError, match="prepare"):
        await backend.implement(TaskInput(task="go"))


async def test_a_call_stopped_at_its_budget_is_charged_a_cost_that_came_without_tokens(tmp_path):
    async def overspend(request, on_event, authorize):
        await on_event(Spent(Usage(cost_usd=2)))

    backend, budget = AgentCodingBackend(Scripted(then_hang(overspend))), gateway.Budget(1)
    await backend.prepare(TaskEnv(repo_root=tmp_path, workspace_dir=tmp_path, budget=budget))
    output = await backend.implement(TaskInput(task="go"))
    assert (output.is_error, output.usage.cost_usd, budget.remaining_usd) == (True, 2, -1)
