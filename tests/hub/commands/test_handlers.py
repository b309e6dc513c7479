"""The commands that change a conversation, or ask its host."""

import pytest

from tests.hub.harness.chat import BOB, CAROL, RANDOM, thread_of
from tests.hub.harness.seams import Access, AgentSession, File, Job

FORGOTTEN = "Forgotten. The next message starts a new session."
NOT_YOURS = "That is someone else's request. Only they or an admin can stop it. Ask alice or carol."
NO_SCOPE = "Any file may change, within the operator's limits."
HOST_LOST = "The machine that runs the agents did not answer. Try again."
HOW_TO_PICK = "To change it, send `!model cheap`, `!model strong` or `!model NAME`."


@pytest.fixture(autouse=True)
async def started(hub):
    await hub.start(allowed_backends="claude,codex", admins=CAROL)


async def next_spec(chat, runner, **details):
    assert await chat.ask("hello", **details) == "Done: hello"
    return runner.last.spec


async def test_a_commands_reply_answers_its_message_and_notifies_its_author(chat):
    message = await chat.say("!stop", by=BOB)
    assert (chat.last.reply_to, chat.last.notify, chat.last.footer) == (message.id, BOB, "")


@pytest.mark.parametrize(
    ("word", "hint"),
    [
        ("stauts", "Did you mean `!status`?"),
        ("xyzzy", "`!help` lists them, and `!skills` the skills."),
    ],
)
async def test_a_mistyped_command_never_reaches_the_agent(chat, runner, word, hint):
    reply = await chat.ask(f"!{word} now")
    assert reply == f"There is no command `!{word}`. {hint} Nothing was sent to the agent."
    assert runner.runs == []


@pytest.mark.parametrize("text", ["!!! it is down", "! the build is red", "say !stop"])
async def test_an_exclamation_is_not_a_command(chat, text):
    assert await chat.ask(text) == f"Done: {text}"


async def test_new_forgets_the_session_and_the_recap_and_frees_the_host(chat, runner):
    for text in ("!model big-1", "one"):
        await chat.say(text)
    await chat.say("elsewhere", place=RANDOM)
    assert await chat.ask("!new") == FORGOTTEN
    release = runner.last.spec
    assert (release.job, [each.id for each in release.sessions]) == (Job.RELEASE, ["session-1"])
    spec = await next_spec(chat, runner)
    assert (spec.sessions, spec.history, spec.model) == ((), (), "big-1")
    assert len((await next_spec(chat, runner, place=RANDOM)).sessions) == 1


async def test_new_with_no_session_does_not_trouble_the_host(chat, runner):
    assert (await chat.ask("!new"), runner.runs) == (FORGOTTEN, [])


async def test_new_does_not_wait_for_a_host_that_is_away(chat, runner):
    runner.slow_jobs = {Job.RELEASE}
    await chat.say("one")
    await chat.say("!new")
    await runner.last.show(blocked="Waiting for a worker.")
    assert chat.texts() == ["Done: one", FORGOTTEN]


async def test_new_during_a_turn_lets_it_finish_and_keeps_nothing_of_it(chat, runner):
    await chat.say("one")
    await chat.say("slow")
    assert await chat.ask("!new") == "The running turn goes on; the next one starts a new session."
    await runner.last.show(session=AgentSession("claude", "late"))
    await runner.last.finish()
    assert chat.last.text == "Done: slow"
    spec = await next_spec(chat, runner)
    assert (spec.sessions, spec.history) == ((), ())


async def test_stop_says_so_only_when_the_run_has_ended(chat, runner):
    runner.stops_at_once = False
    await chat.say("slow")
    await chat.say("next")
    await chat.say("!stop")
    assert (runner.last.cancelled, chat.texts()) == (True, [])
    await runner.last.finish("Found so far.", stopped=True)
    assert chat.texts() == ["Found so far.", "Done: next"]
    assert chat.posts()[0].footer == "Stopped by alice · claude · 0.0 s"
    assert runner.last.session.id == "session-1"


async def test_stop_is_for_the_requester_and_admins_and_for_this_conversation(chat, runner):
    await chat.say("slow")
    assert await chat.ask("!stop", by=BOB) == NOT_YOURS
    assert await chat.ask("!steer my way", by=BOB) == NOT_YOURS
    assert await chat.ask("!stop", place=RANDOM) == "Nothing is running here."
    assert not runner.last.cancelled
    await chat.say("!stop", by=CAROL)
    assert (chat.texts()[3:], runner.texts()) == (["Stopped."], ["slow"])


async def test_stop_ends_a_turn_that_waits_for_a_slot(chat, runner):
    runner.slots = 1
    await chat.say("slow", place=RANDOM)
    await chat.say("waiting")
    await chat.say("!stop")
    await runner.last.finish()
    assert chat.texts() == ["Stopped.", "Done: slow"]


async def test_stop_does_not_wait_for_a_download(chat, runner):
    chat.faults.hang("download")
    await chat.say("see", files=[File("big.bin", b"")])
    await chat.say("!stop")
    await chat.faults.mend()
    assert (chat.texts(), runner.runs) == (["Stopped."], [])


async def test_steering_goes_ahead_of_the_queue_in_the_same_session(chat, runner):
    for text in ("slow", "later", "!steer the other way"):
        await chat.say(text)
    assert chat.texts() == ["Stopped.", "Done: the other way", "Done: later"]
    assert chat.posts()[0].footer == "Interrupted by alice's correction · claude · 0.0 s"
    steered = runner.runs[1]
    assert steered.session.id == "session-1"
    assert [earlier.request for earlier in steered.spec.history] == ["slow"]


async def test_steering_with_nothing_running_is_an_ordinary_message(chat, runner):
    runner.slots = 1
    await chat.say("slow", place=RANDOM)
    await chat.say("waiting")
    await chat.say("!steer the other way")
    await runner.last.finish()
    assert runner.texts() == ["slow", "waiting", "the other way"]


async def test_steering_needs_a_correction(chat, runner):
    await chat.say("slow")
    assert await chat.ask("!steer") == "Write the correction after `!steer`."
    assert not runner.last.cancelled


async def test_backend_switches_and_back_and_forgets_the_model(chat, runner):
    assert await chat.ask("!backend") == "The agent is claude. Allowed here: claude, codex."
    await chat.say("one")
    await chat.say("!model big-1")
    assert await chat.ask("!backend Claude Code") == "The agent is claude already."
    assert await chat.ask("!backend “Codex”") == (
        "Switched to codex. With the next message it gets a recap of this conversation."
    )
    spec = await next_spec(chat, runner)
    assert (spec.backend, spec.model, len(spec.history)) == ("codex", "", 1)
    assert await chat.ask("!backend claude") == (
        "Switched to claude. With the next message it resumes its session and is told what it "
        "missed."
    )
    await next_spec(chat, runner)
    assert runner.last.session.id == "session-1"


@pytest.mark.parametrize("command", ["backend", "review"])
async def test_a_backend_that_is_not_allowed_is_refused(chat, runner, command):
    assert await chat.ask(f"!{command} gemini") == (
        "`gemini` is not allowed here. Choose from claude, codex, or have it added to "
        "`ALLOWED_BACKENDS`."
    )
    assert runner.runs == []
    assert (await next_spec(chat, runner)).backend == "claude"


@pytest.mark.parametrize(
    ("typed", "shown", "model", "tier"),
    [
        ("‘Big-1’", "Big-1", "Big-1", "default"),
        ("vendor/big:1[1m]", "vendor/big:1[1m]", "vendor/big:1[1m]", "default"),
        ("CHEAP", "cheap", "", "cheap"),
        ("strong", "strong", "", "strong"),
        ("default", "default", "", "default"),
    ],
)
async def test_model_takes_a_name_or_a_tier(chat, runner, typed, shown, model, tier):
    await chat.say("!model other")
    assert await chat.ask(f"!model {typed}") == f"The model is `{shown}` from the next turn."
    assert await chat.ask("!model") == f"The model is `{shown}`. {HOW_TO_PICK}"
    assert runner.runs == []
    spec = await next_spec(chat, runner)
    assert (spec.model, spec.tier) == (model, tier)


async def test_model_refuses_what_is_no_name(chat):
    refusal = "That is no model's name. Give one word, or cheap, default or strong."
    for typed in ("two words", "--flag", "x" * 201):
        assert await chat.ask(f"!model {typed}") == refusal
    assert await chat.ask("!model") == f"The model is `default`. {HOW_TO_PICK}"


async def test_access_narrows_and_widens_within_what_the_operator_allows(chat, runner):
    assert await chat.ask("! Access “Read-Only”") == "Access is `read-only` from the next turn."
    assert await chat.ask("!access full") == (
        "The operator allows at most `ask` here (`AGENT_ACCESS`)."
    )
    assert await chat.ask("!access some") == "Choose one of: none, read-only, ask, auto, full."
    assert await chat.ask("!access") == "Access is `read-only`. The operator allows up to `ask`."
    assert runner.runs == []
    assert (await next_spec(chat, runner)).access is Access.READ_ONLY
    assert (await next_spec(chat, runner, place=RANDOM)).access is Access.ASK
    await chat.say("!access ask")
    assert (await next_spec(chat, runner)).access is Access.ASK


async def test_scope_narrows_the_files_until_it_is_lifted(chat, runner):
    narrowed = (
        "Only files matching `src/api/**`, `docs/*.{md,txt}` may change, within the operator's "
        "limits."
    )
    assert await chat.ask("!scope “src/api/**”, docs/*.{md,txt}") == narrowed
    assert await chat.ask("!scope") == narrowed
    assert runner.runs == []
    assert (await next_spec(chat, runner)).scope == ("src/api/**", "docs/*.{md,txt}")
    assert await chat.ask("!scope All") == NO_SCOPE
    assert (await next_spec(chat, runner)).scope == ()


async def test_scope_refuses_globs_that_leave_the_repository_or_negate(chat):
    refusal = "Give patterns from the repository's root, such as `src/api/**`."
    for glob in ("/srv/**", "src/../../a", "!src/**"):
        assert await chat.ask(f"!scope docs/** {glob}") == refusal
    assert await chat.ask("!scope") == NO_SCOPE


async def test_diff_passes_on_the_hosts_text_and_files(chat, runner):
    patch = File("changes.diff", b"+a")
    runner.outcome = {"text": "One file changed.", "files": (patch,)}
    await chat.say("!diff")
    assert [(post.text, post.file) for post in chat.posts()] == [
        ("One file changed.", None),
        ("", patch),
    ]
    runner.outcome = {"text": "This needs git.", "is_error": True}
    assert await chat.ask("!diff") == "This needs git."


async def test_diff_does_not_wait_for_a_host_that_is_away_or_lost(chat, runner):
    runner.slow_jobs = {Job.DIFF}
    await chat.say("!diff")
    await runner.last.show(step="Comparing")
    assert not runner.last.cancelled
    await runner.last.show(blocked="Waiting for worker one.")
    await chat.say("!diff")
    await runner.last.lose()
    assert chat.texts() == ["Waiting for worker one.", HOST_LOST]


async def test_skills_makes_no_worktree_but_looks_in_one_that_exists(chat, runner):
    thread = thread_of(await chat.say("!task slow"))
    assert await chat.ask("!skills", place=thread) == "Done: skills"
    assert not runner.last.spec.worktree
    await runner.runs[0].finish(directory="/worktree", branch="task-1")
    await chat.say("!skills", place=thread)
    assert runner.last.spec.worktree


async def test_a_handoff_holds_messages_but_not_commands_until_resume(chat, runner):
    assert await chat.ask("!resume") == "Nobody has this conversation in a terminal."
    assert await chat.ask("!handoff") == "Done: handoff"
    assert chat.last.buttons == ["Take it back"]
    await chat.say("one")
    await chat.say("two")
    assert await chat.ask("!diff") == "Done: diff"
    await next_spec(chat, runner, place=RANDOM)
    await chat.say("!resume", by=BOB)
    assert chat.texts()[4:] == [
        "Taken back by bob. If the agent is still open in the terminal, close it there.",
        "Done: one",
        "Done: two",
    ]


async def test_a_handoff_that_fails_holds_nothing(chat, runner):
    runner.slow_jobs = {Job.HANDOFF}
    await chat.say("!handoff")
    await runner.last.finish("There is no session.", is_error=True)
    assert chat.last.buttons == []
    await next_spec(chat, runner)


async def test_a_review_without_findings_offers_no_fix(chat):
    assert (await chat.ask("!review"), chat.last.buttons) == ("Done: review", [])
