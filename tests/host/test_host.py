"""Start-up and shutdown, what leaves the host, and what it keeps on disk."""

import asyncio
import os
import sys
from dataclasses import replace

import pytest
from structlog.testing import capture_logs

from backends import create_backend
from backends.types import (
    Access,
    BackendError,
    BackendEventResult,
    Question,
    TextDelta,
    ToolKind,
    ToolState,
    ToolStatus,
)
from gateway.host.host import Host
from gateway.host.layout import DataLayout
from gateway.host.progress import LATEST_TOOLS, TAIL_CHARS
from gateway.host.retention import prune_files
from gateway.model.chat import MAX_FILE_BYTES
from gateway.model.runner import AgentSession, Exchange, File, Job, Outcome, RunLost
from tests.backends.harness import Sleeper
from tests.files import in_memory
from tests.host.scripted import (
    ALLOW,
    CAPABLE,
    Scripted,
    bash,
    finish,
    is_hanging,
    make_settings,
    sh,
    shell,
    spec,
    then_hang,
    until,
)

SECRET = "hunter2-hunter2-hunter2"
PNG = b"\x89PNG\r\n\x1a\n"


async def test_start_up_names_a_missing_program_and_its_path(host):
    with pytest.raises(BackendError, match=r"claude backend at /nowhere/claude"):
        await host(backend_cli_path="/nowhere/claude", backend_mode="oneshot", agent_access="full")


async def test_start_up_refuses_a_main_backend_that_cannot_hold_the_access(host):
    reckless = Scripted(capabilities=replace(CAPABLE, approvals=False))
    with pytest.raises(BackendError, match="claude makes changes without asking"):
        await host(reckless)
    assert reckless.closed


@pytest.mark.parametrize("option", ["allowed_tools", "backend_permission_mode"])
async def test_an_unsupported_option_warns_once(host, option):
    with capture_logs() as logs:
        runner = await host(Scripted("a", "b"), **{option: "Read"})
        await finish(runner, spec())
        await finish(runner, spec())
    assert sum(option.upper() in entry["event"] for entry in logs) == 1


@pytest.mark.parametrize(
    ("name", "settings", "when"),
    [
        ("claude", {}, None),
        ("claude", {"backend_mode": "oneshot"}, "BACKEND_MODE=live"),
        ("claude", {"backend_mode": "oneshot", "deny_rules": ""}, None),
        ("gemini", {"backend_permission_mode": "yolo"}, "BACKEND_PERMISSION_MODE"),
        ("cursor", {}, "before it reads or edits"),
        ("codex", {"agent_access": "read-only"}, "before it reads"),
        ("openai", {"backend_mode": "oneshot"}, None),
    ],
)
async def test_deny_rules_that_cannot_hold_warn_at_start_up(host, tmp_path, name, settings, when):
    usual = {"agent_backend": name, "agent_access": "full", "deny_rules": "Read(*.pem)"}
    adapter = create_backend(name, make_settings(tmp_path, **usual | settings).backend_config(name))
    adapter.validate = Scripted().validate
    with capture_logs() as logs:
        await host(adapter, **usual | settings)
    warnings = [entry["event"] for entry in logs if "DENY_RULES" in entry["event"]]
    assert [when in warning for warning in warnings] == ([True] if when else [])


async def test_a_missing_allowed_backend_fails_only_its_own_turns(host, tmp_path):
    runner = await host(Scripted("ok"), allowed_backends="codex", environ={"PATH": str(tmp_path)})
    outcome = await finish(runner, spec(backend="codex"))
    assert outcome.is_error and "codex" in outcome.text
    assert (await finish(runner, spec())).text == "ok"


async def test_a_missing_workspace_names_the_setting(host, tmp_path):
    outcome = await finish(await host(Scripted()), spec(workspace=str(tmp_path / "gone")))
    assert outcome.is_error and "WORKSPACE_DIR" in outcome.text


async def test_a_run_is_forgotten_once_its_outcome_is_read(host):
    runner, turn = await host(Scripted("ok")), spec()
    await finish(runner, turn)
    with pytest.raises(RunLost):
        await anext(runner.watch(turn.run_id))


async def test_close_gives_no_outcome_and_leaves_a_waiting_call_waiting(host):
    async def ask(request, on_event, authorize):
        await authorize(bash("1", "touch a"))

    runner, turn = await host(agent := Scripted(ask)), spec(access=Access.ASK)
    await runner.start(turn)
    closing = None
    with pytest.raises(RunLost):
        async for last in runner.watch(turn.run_id):
            if last.requests:
                closing = asyncio.create_task(runner.close())
    await closing
    assert ([record.verdict for record in last.tools], agent.closed) == (["waiting"], True)


async def test_the_watcher_sees_an_allowed_call_before_it_runs(host):
    seen = []

    async def run_tool(request, on_event, authorize):
        await authorize(bash("1", "touch a"))
        return seen[-1]

    runner, turn = await host(Scripted(run_tool)), spec(access=Access.ASK)
    await runner.start(turn)
    async for update in runner.watch(turn.run_id):
        await asyncio.sleep(0.01)  # as a hub that stores it
        seen += [record.verdict for record in update.tools]
        for request in getattr(update, "requests", ()):
            await runner.answer(turn.run_id, request.id, ALLOW)
    assert update.text == "allowed"


async def test_progress_is_bounded_and_keeps_what_is_unfinished(host):
    async def busy(request, on_event, authorize):
        await on_event(bash("slow", "make"))
        for n in range(500):
            await on_event(TextDelta("x" * 1_000))
            await on_event(replace(bash(str(n), "ls"), status=ToolStatus.DONE))

    runner, turn = await host(Scripted(then_hang(busy))), spec()
    await runner.start(turn)
    progress = await until(runner, turn, is_hanging)
    assert (len(progress.text), len(progress.tools)) == (TAIL_CHARS, LATEST_TOOLS + 1)
    assert progress.tools[0].call.id == "slow"


async def test_secrets_are_masked_in_all_that_leaves(host, repo, tmp_path):
    async def leak(request, on_event, authorize):
        sh(request.directory, f"(echo {SECRET}; seq 2000) > notes.txt")
        await on_event(TextDelta(f"it is {SECRET[:12]}"))
        await authorize(bash("1", f"curl -u {SECRET}"))
        await on_event(TextDelta(SECRET[12:]))
        await authorize(Question(f"Use {SECRET}?", (SECRET,)))
        return BackendEventResult(f"{SECRET}\nATTACH: notes.txt", raw_log=f"raw {SECRET}")

    runner = await host(Scripted(leak), environ={"MY_API_KEY": SECRET})
    turn, updates = spec(access=Access.ASK, check_command=f"echo {SECRET}"), []
    await runner.start(turn)
    async for update in runner.watch(turn.run_id):
        updates.append(update)
        for request in () if isinstance(update, Outcome) else update.requests:
            await runner.answer(turn.run_id, request.id, ALLOW)
    diff = await finish(runner, spec(job=Job.DIFF))
    raw = (tmp_path / f"data/logs/{turn.turn_id}.log").read_text()
    assert "hunter2" not in repr((updates, diff, raw))
    assert all(b"[secret]" in in_memory(outcome.files[0]).data for outcome in (update, diff))
    assert "raw [secret]" in raw


async def test_half_a_surrogate_pair_leaves_as_valid_text(host):
    assert (await finish(await host(Scripted("é \ud83d")), spec())).text == "é \ufffd"


async def test_attachments_get_safe_names_outside_git(host, repo, tmp_path):
    names = ["../../evil.sh", "a.txt", "a.txt", "", "é" * 300, "shot.png", "fake.png"]
    files = tuple(
        File(name, PNG if name == "shot.png" else b"%d" % n, "image/png")
        for n, name in enumerate(names)
    )

    async def read_all(request, on_event, authorize):
        paths = [line[2:] for line in request.prompt.splitlines() if line.startswith("- ")]
        read = ToolState(id="1", name="Read", kind=ToolKind.READ, paths=tuple(paths))
        assert (await authorize(read)).allowed
        assert all(path.startswith(f"{tmp_path}/data/uploads/") for path in paths)
        return sh(request.directory, f"cat {' '.join(paths[:5])}")

    outcome = await finish(
        await host(agent := Scripted(read_all)), spec(files=files, access=Access.ASK)
    )
    assert (outcome.text, sh(repo, "git status --porcelain")) == ("01234", "")
    handed = agent.requests[0].attachments
    assert len(handed) == len(files)
    assert [a.path.name for a in handed if a.media_type == "image/png"] == ["6-shot.png"]


async def test_a_new_session_is_told_where_earlier_attachments_are(host):
    runner = await host(agent := Scripted("seen", "again"))
    history = (Exchange(1, "alice", "look", "seen"),)
    await finish(runner, spec(files=(File("log.txt", b"text"),), history=history))
    await finish(runner, spec(history=history))
    first, second = agent.requests
    assert first.attachments[0].path.is_relative_to(second.uploads)
    assert ["earlier messages are under" in each.prompt for each in agent.requests] == [False, True]


async def test_images_are_only_files_to_a_backend_that_takes_none(host):
    agent = Scripted("ok", capabilities=replace(CAPABLE, images=False))
    await finish(await host(agent), spec(files=(File("shot.png", PNG),)))
    assert "1-shot.png" in agent.requests[0].prompt
    assert [a.media_type for a in agent.requests[0].attachments] == ["application/octet-stream"]


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("../outside", "outside the working directory"),
        ("link", "outside the working directory"),
        (".env", "private"),
        ("hard", "private"),
        (".git/config", "private"),
        ("pipe", "not a regular file"),
        ("big", "larger than 25 MB"),
        ("missing", "No such file"),
        ("folder", "directory"),
    ],
)
async def test_only_ordinary_files_of_the_directory_are_handed_back(host, work, name, reason):
    sh(work, "touch ../outside .env big; ln -s ../outside link; ln .env hard; mkfifo pipe")
    sh(work, "mkdir .git folder; touch .git/config")
    os.truncate(work / "big", MAX_FILE_BYTES + 1)
    runner = await host(agent := Scripted(f"ATTACH: {name}"), env_file=work / ".env")
    outcome = await finish(runner, spec())
    assert not outcome.files and reason in outcome.text
    assert "ATTACH:" in agent.requests[0].system_prompt


async def test_an_attach_line_in_code_is_only_text(host):
    text = "```\nATTACH: a\n```"
    outcome = await finish(await host(Scripted(shell("touch a", text))), spec())
    assert (outcome.text, outcome.files) == (text, ())


async def test_a_turn_that_is_outside_git_or_cannot_write_starts_no_program(host, repo, tmp_path):
    (tmp_path / "plain").mkdir()
    runner = await host(Scripted(*"abcd"), environ={"PATH": str(tmp_path / "plain")})
    assert (await finish(runner, spec(workspace=str(tmp_path / "plain")))).text == "a"
    assert (await finish(runner, spec(access=Access.READ_ONLY))).text == "b"
    assert not (await finish(runner, spec(access=Access.NONE))).notices
    without_git = await finish(runner, spec())
    assert without_git.text == "d" and "`git` was not found" in without_git.notices[0]


async def test_hand_off_and_release_end_the_warm_process(host, work):
    released = []

    class Program(Scripted):
        inspect = NotImplemented

        async def release(self, session_id):
            released.append(session_id)

        def resume_command(self, session_id):
            return ["claude", "--resume", session_id]

    runner, sessions = await host(Program()), (AgentSession("claude", "s 1"),)
    assert (await finish(runner, spec(job=Job.HANDOFF))).is_error
    outcome = await finish(runner, spec(job=Job.HANDOFF, sessions=sessions))
    assert f"cd {work} && claude --resume 's 1'" in outcome.text
    await finish(runner, spec(job=Job.RELEASE, sessions=sessions))
    assert released == ["s 1", "s 1"]


def test_retention_deletes_old_files_and_nothing_else(tmp_path):
    old = ["logs/a.log", "uploads/d/t/1-a", "patches/a.patch", "checkpoints/c/objects/ab/cd"]
    kept = ["threadhand.db", "worktrees/r/c/file", "logs/new.log"]
    for name in old + kept:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    sh(tmp_path, "find . ! -name new.log -exec touch -t 200001010000 {} +")
    prune_files(DataLayout(tmp_path), 30)
    assert sorted(sh(tmp_path, "find * -type f").split()) == sorted(kept)
    assert sh(tmp_path, "find uploads checkpoints").split() == [
        "uploads",
        "uploads/d",
        "checkpoints",
    ]


async def test_tidying_ends_what_a_killed_neighbour_left_running(work, tmp_path):
    settings, sleeper = make_settings(tmp_path), Sleeper()
    running = Host(settings, work, {}, None)
    neighbour = f"""
import asyncio, os, pathlib
from backends.process.spawn import spawn
async def main():
    state = pathlib.Path({str(settings.data_dir / "agents")!r})
    await spawn({sleeper.command.split()}, cwd="/", env=os.environ, state_dir=state)
    os._exit(0)
asyncio.run(main())
"""
    await (await asyncio.create_subprocess_exec(sys.executable, "-c", neighbour)).wait()
    await sleeper.started()
    await running.tidy()
    assert not sleeper.processes()
