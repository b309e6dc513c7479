import asyncio
import copy
import json
import subprocess
import sys
import time

import pytest

from backends import BackendAdapterConfig, BackendError, create_backend
from backends.direct.loop import CUT_OFF_NOTE
from backends.types import Access, Attachment, ErrorKind, Note, Retrying, Spent, TextDelta
from tests.backends.direct import reference
from tests.backends.direct.harness import conversation, only
from tests.backends.tools.person import PNG
from tests.standins.script import Call, Reply


async def test_it_streams_and_reports_usage_after_each_request(agent):
    result = await agent.say("WRITE: a.txt", model="other", effort="high")
    assert "".join(e.text for e in agent.saw(TextDelta)) == result.response_text != ""
    assert [e.usage.total_tokens for e in agent.saw(Spent)] == [110, 220]
    assert result.usage == agent.saw(Spent)[-1].usage
    assert (result.usage.model, result.usage.is_estimated) == ("other", False)
    body = agent.sent.body
    assert body["model"] == "other"
    effort = agent.pick(
        {"output_config": {"effort": "high"}},
        {"reasoning_effort": "high"},
        {"reasoning": {"effort": "high"}},
    )
    assert effort.items() <= body.items()


async def test_the_reference_check_can_fail(agent):
    await agent.say("WRITE: a.txt")
    for spoil in (
        lambda body: body.update(temprature=1),
        lambda body: body.pop("model"),
        lambda body: conversation(body)[-1].update(role="robot"),
        lambda body: body["tools"][0].update(extra=1),
        lambda body: conversation(body).pop(),
    ):
        body = copy.deepcopy(agent.sent.body)
        spoil(body)
        with pytest.raises(AssertionError):
            reference.check(agent.sent.dialect, body)


async def test_reads_run_together_and_changes_in_order(agent):
    together = asyncio.Barrier(2)

    async def allows(call):
        if call.name == "Read":
            await asyncio.wait_for(together.wait(), 30)
        return True

    agent.allows = allows
    read = Call("read", {"file_path": "a"})
    write = Call("write", {"file_path": "a", "content": "one"})
    edit = Call("edit", {"file_path": "a", "old_string": "one", "new_string": "two"})
    agent.script(Reply(calls=[write, edit, read, Call("read", read.arguments)]))
    await agent.say("Go")
    assert agent.sent.tool_results == ["Created a.", "Changed a.", "1\ttwo", "1\ttwo"]


async def test_the_step_limit_leaves_a_session_that_goes_on(agent):
    agent.restart(max_turns=3)
    agent.model.reply = lambda request: Reply(calls=[Call("read", {"file_path": "a"})])
    result = await agent.say("Go")
    assert (result.error_kind, len(agent.model.requests)) == (ErrorKind.MAX_TURNS, 3)
    agent.script()
    assert (await agent.say("PING-1")).response_text == "ECHO-1"


async def test_a_call_id_that_comes_again_is_replaced(agent):
    agent.script(*[Reply(calls=[Call("read", {"file_path": "a"}, id="call_0")])] * 2)
    await agent.say("Go")
    assert len({call.id for call in agent.asked}) == 2


async def test_malformed_arguments_go_back_to_the_model(agent):
    agent.script(Reply(calls=[Call("write", '{"file_path": "a", "cont')]))
    assert not (await agent.say("Go")).is_error
    assert "not valid JSON" in agent.sent.tool_results[0]
    assert not agent.asked


async def test_a_cut_off_answer_is_kept_and_marked(agent):
    agent.script(Reply("Here:\n```py\nx =", stop=agent.cut_off))
    result = await agent.say("Go")
    assert result.response_text == f"Here:\n```py\nx =\n```\n\n{CUT_OFF_NOTE}"
    assert not result.is_error


async def test_an_answer_cut_off_before_it_began_is_an_error(agent):
    agent.script(Reply(stop=agent.cut_off))
    result = await agent.say("Go")
    assert result.is_error and "output limit" in result.response_text


async def test_a_cut_off_call_is_not_run_even_if_it_parses(agent):
    calls = [Call("write", {"file_path": name, "content": "x"}) for name in "ab"]
    agent.script(Reply(calls=calls, stop=agent.cut_off))
    await agent.say("Go")
    assert [path.name for path in agent.directory.iterdir()] == ["a"]
    assert any("cut this call off" in result for result in agent.sent.tool_results)


async def test_a_refused_request_does_not_haunt_the_session(agent):
    await agent.say("PING-1")
    agent.script(Reply(stop=agent.pick("refusal", "content_filter", "content_filter")))
    result = await agent.say("PING-2")
    assert (result.is_error, result.response_text) == (True, "The model refused.")
    assert (await agent.say("RECALL")).response_text == 'SEEN: ["PING-1"]'


async def test_an_empty_reply_is_an_empty_answer(agent):
    result = await agent.say("EMPTY")
    assert (result.is_error, result.response_text) == (False, "")
    assert (await agent.say("PING-1")).response_text == "ECHO-1"


async def test_a_retry_is_announced_and_waits_as_told(agent):
    times = []

    def reply(request):
        times.append(time.monotonic())
        return None if agent.saw(Retrying) else Reply(status=429, retry_after=0.3)

    agent.model.reply = reply
    assert (await agent.say("PING-1")).response_text == "ECHO-1"
    assert [event.kind for event in agent.saw(Retrying)] == [ErrorKind.RATE_LIMIT]
    assert times[1] - times[0] >= 0.29


@pytest.mark.parametrize(
    ("reply", "kind", "requests", "said"),
    [
        (Reply(status=529), ErrorKind.UNAVAILABLE, 5, "529"),
        (Reply(status=401), ErrorKind.AUTH, 1, "_API_KEY"),
        (Reply(status=400, error={"message": "API key not valid."}), ErrorKind.AUTH, 1, "_API_KEY"),
        (Reply(status=405), ErrorKind.FAILED, 1, "405"),
        (Reply(status=404), ErrorKind.FAILED, 1, "model's name"),
        (Reply(status=429, retry_after=3600), ErrorKind.RATE_LIMIT, 1, "3600 s, until 2"),
        (
            Reply(status=429, error={"type": "insufficient_quota"}),
            ErrorKind.RATE_LIMIT,
            1,
            "credit",
        ),
    ],
)
async def test_a_failure_has_a_kind_and_keeps_the_session(agent, reply, kind, requests, said):
    agent.model.reply = lambda request: reply
    result = await agent.say("PING-1")
    assert (result.error_kind, len(agent.model.requests)) == (kind, requests)
    assert said in result.response_text and not result.rejected
    agent.script()
    assert (await agent.say("RECALL")).response_text == 'SEEN: ["PING-1"]'


async def test_images_are_shown_and_other_files_stay_readable(agent):
    (agent.home / "shot.jpg").write_bytes(PNG)
    (agent.home / "page.png").write_text("<html>")
    (log := agent.home / "log.txt").write_text("trace")
    named = {"shot.jpg": "image/jpeg", "page.png": "image/png", "log.txt": "text/plain"}
    attachments = tuple(Attachment(agent.home / name, kind) for name, kind in named.items())
    await agent.say("PING-1", attachments=attachments)
    assert agent.sent.images == 1
    assert "image/png" in json.dumps(agent.sent.body)
    assert "page.png (not shown" in agent.sent.prompt and str(log) in agent.sent.prompt
    assert ["page.png" in note.text for note in agent.saw(Note)] == [True]
    assert (await agent.say(f"READ: {log}")).response_text == "DONE: 1\ttrace"


async def test_an_image_that_a_tool_read_reaches_the_model(agent):
    (agent.directory / "a.png").write_bytes(PNG)
    agent.script(Reply(calls=[Call("read", {"file_path": name}) for name in ("a.png", "b")]))
    await agent.say("Go")
    assert json.dumps(agent.sent.body).count("iVBORw0KGgo") == 1


async def test_a_model_without_sight_still_answers(agent):
    (agent.home / "a.png").write_bytes(PNG)
    agent.model.reply = lambda request: Reply(status=400) if request.images else None
    result = await agent.say("PING-1", attachments=(Attachment(agent.home / "a.png", "image/png"),))
    assert result.response_text == "ECHO-1"
    assert "image was left out" in agent.sent.prompt
    assert ["image" in note.text for note in agent.saw(Note)] == [True]
    await agent.say("PING-2")
    assert len(agent.model.requests) == 3


async def test_the_system_prompt_holds_the_operators_and_the_repositorys(agent):
    (agent.directory / "AGENTS.md").write_text("Use tabs.")
    await agent.say("PING-1", system_prompt="Be kind.", access=Access.NONE)
    assert "Use tabs." in agent.sent.system and "Be kind." in agent.sent.system
    assert "tools" not in agent.sent.body


@pytest.mark.parametrize(
    ("target", "read"), [("CLAUDE.md", True), (".env", False), ("../x", False)]
)
async def test_a_linked_guide_is_a_read_like_any_other(agent, target, read):
    (agent.directory / target).write_text("Use tabs.")
    (agent.directory / "AGENTS.md").symlink_to(target)
    agent.allows = lambda call: not call.paths[0].endswith(".env")
    await agent.say("PING-1")
    assert ("Use tabs." in agent.sent.system) is read


async def test_the_repositorys_imports_and_skills_are_given_where_files_may_be_read(agent):
    files = {
        "CLAUDE.md": "See @rules.md and @private.md",
        "rules.md": "Use tabs.",
        "private.md": "The safe opens at noon.",
        ".agents/skills/ship/SKILL.md": "---\ndescription: Ships a release.\n---\nTag it.",
    }
    for name, text in files.items():
        (agent.directory / name).parent.mkdir(parents=True, exist_ok=True)
        (agent.directory / name).write_text(text)
    await agent.say("PING-1", may_read=lambda path: path.name != "private.md")
    assert "Use tabs." in agent.sent.system and "Ships a release." in agent.sent.system
    assert "noon" not in agent.sent.system
    assert agent.backend.capabilities.repository_setup
    await agent.say("PING-2", access=Access.NONE)
    assert "Use tabs." not in agent.sent.system and "Ships" not in agent.sent.system


@pytest.mark.parametrize("access", [Access.NONE, Access.ASK])
async def test_a_guide_that_may_not_be_read_is_not_given(agent, access):
    (agent.directory / "notes.md").write_text("Use tabs.")
    (agent.directory / "AGENTS.md").symlink_to("notes.md")
    await agent.say("PING-1", access=access, may_read=lambda path: False)
    agent.allows = lambda call: False
    await agent.say("PING-2", access=access)
    assert ["Use tabs." in request.system for request in agent.model.requests] == [False, False]


async def test_long_instructions_leave_room_in_a_small_context(agent):
    (agent.directory / "AGENTS.md").write_text("Use tabs. " * 6_000 + "The end.")
    await agent.say("PING-1")
    assert "The end." in agent.sent.system
    agent.restart(context_tokens=4_000)
    await agent.say("PING-2")
    assert "Use tabs." in agent.sent.system and len(agent.sent.system) < 4_000


@pytest.mark.parametrize(
    ("deltas", "shown"),
    [
        (["<think>Hm.</think>\n\nYes."], "Yes."),
        (["\n<th", "ink>Hm", " 1 > 0.</th", "ink>", "\n", "\nYe", "s."], "Yes."),
        (["<thinking>", "Hm.", "</thinking>", "Yes."], "Yes."),
        (["<think>Hm, and never an end"], ""),
        (["<th", "ead> is a tag"], "<thead> is a tag"),
        (["Write ", "<think>", "this</think>"], "Write <think>this</think>"),
        (["<"], "<"),
    ],
)
async def test_thinking_that_opens_the_text_is_neither_streamed_nor_posted(agent, deltas, shown):
    agent.script(Reply(deltas))
    assert (await agent.say("Go")).response_text == shown
    assert "".join(event.text for event in agent.saw(TextDelta)) == shown


async def test_a_reply_cut_off_while_it_thinks_is_an_error(agent):
    agent.script(Reply("<think>Hm, hm", stop=agent.cut_off))
    result = await agent.say("Go")
    assert result.is_error and "output limit" in result.response_text


async def test_a_time_out_that_is_not_the_turns_is_its_own_error(agent):
    async def on_event(event):
        raise TimeoutError("the audit log is slow")

    agent.on_event = on_event
    result = await agent.say("PING-1")
    assert result.error_kind is ErrorKind.FAILED
    assert "the audit log is slow" in result.response_text
    assert "DATA_DIR" not in result.response_text


async def test_half_a_character_does_not_break_a_session(agent):
    agent.script(Reply(["\ud83d", "\ude00 \ud800"], [Call("read", '{"file_path": "\\ud800"}')]))
    assert not (await agent.say("Go \udc80")).is_error
    assert "😀" in json.dumps(agent.sent.body, ensure_ascii=False)


@pytest.mark.parametrize(
    ("env", "named"),
    [
        ({}, ["{}_API_KEY", "BACKEND_MODEL"]),
        ({"{}_API_KEY": "hunter2"}, ["{}_MODEL"]),
        ({"{}_API_KEY": "“hunter2”", "{}_BASE_URL": "localhost:80"}, ["{}_API_KEY", "{}_BASE_URL"]),
    ],
)
@only("anthropic", "openai")
async def test_validate_names_what_is_missing(vendor, env, named):
    env = {name.format(vendor.upper()): value for name, value in env.items()}
    with pytest.raises(BackendError) as error:
        await create_backend(vendor, BackendAdapterConfig(env=env)).validate()
    assert all(name.format(vendor.upper()) in str(error.value) for name in named)
    assert "hunter2" not in str(error.value)


@pytest.mark.slow
def test_validate_loads_the_chosen_sdk_and_nothing_else():
    program = """if True:
        import asyncio, sys, backends
        def heavy():
            print(*sorted({"openai", "anthropic", "mcp", "wcmatch"} & sys.modules.keys()))
        config = backends.BackendAdapterConfig(model="m", env={"OPENAI_API_KEY": "dummy"})
        backends.create_backend("anthropic", config)
        backend = backends.create_backend("openai", config)
        heavy()
        asyncio.run(backend.validate())
        heavy()
    """
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "\nopenai\n"
