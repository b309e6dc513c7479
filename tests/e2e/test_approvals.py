"""Nothing runs that the team did not allow."""

import json

import psutil
import pytest

from tests.e2e.harness import alive, on_both
from tests.standins.model import Call, Reply

pytestmark = pytest.mark.slow


async def closed(site, card, words):
    await site.until(lambda: words in (now := site.chat.look(card)).text and not now.buttons)


@pytest.mark.parametrize(
    ("chat", "backend"),
    [("slack", "claude"), ("discord", "codex"), ("slack", "gemini"), ("discord", "anthropic")],
    indirect=["chat"],
)
async def test_deny_leaves_no_file_and_allow_writes_it(site, chat, backend):
    await site.use(backend, APPROVERS=chat.bob).start()
    target = site.workspace / "a.txt"
    await chat.say(f"WRITE: {target}")
    card = await site.card()
    assert card.buttons == ["Allow", "Allow for this conversation", "Deny"]
    assert all(text in card.text for text in ("alice", site.workspace.name, "written"))
    await chat.click(card, "Allow")
    await site.until(lambda: any("approver" in note for _, note in chat.notes))
    await chat.click(card, "Deny", user=chat.bob)
    await closed(site, card, "Denied by bob")
    await chat.click(card, "Allow", user=chat.bob)
    await site.until(lambda: any("already" in note for _, note in chat.notes))
    await site.idle()
    assert not target.exists()

    await chat.say("RUN: touch a.txt")
    card = await site.card()
    assert "touch a.txt" in card.text
    await chat.click(card, "Allow", user=chat.bob)
    await closed(site, card, "Allowed by bob")
    await site.idle()
    assert target.exists()
    rows = json.loads((await site.cli("audit", "--json")).out)
    calls = [(row["result"], row["decided_by"]) for row in rows if row["tool"]]
    assert calls == [("denied", f"bob ({chat.bob})"), ("done", f"bob ({chat.bob})")]


@on_both
async def test_a_card_outlives_a_kill(site, chat, model):
    model.reply = lambda request: "RUN: echo x >> count" if "do it" in request.prompt else None
    await site.use("claude").start()
    await site.ask("PING-1", "ECHO-1")
    await chat.say("do it")
    card = await site.card()
    await site.kill()
    await site.start()
    await chat.click(card, "Allow")
    await site.post("DONE")
    assert (site.workspace / "count").read_text() == "x\n"
    assert len(site.posts("May the agent")) == 1


async def test_waiting_for_a_person_takes_no_slot_and_no_time(site, chat):
    await site.use("openai", MAX_CONCURRENT_TURNS="1", QUERY_TIMEOUT_MS="3000").start()
    await chat.say("WRITE: a.txt")
    card = await site.card()
    timed_out = await site.ask("HOLD: forever", "timed out", channel=chat.other_channel)
    assert "QUERY_TIMEOUT_MS" in timed_out.text
    await chat.click(card, "Allow")
    await site.post("DONE")
    assert (site.workspace / "a.txt").exists()


@on_both
async def test_questions_wait_for_a_permitted_person(site, chat, model):
    def question(text):
        options = [{"label": label, "description": label} for label in ("Red", "Blue")]
        return {"question": text, "header": "Q", "options": options, "multiSelect": False}

    call = Call("AskUserQuestion", {"questions": [question("Walls?"), question("Door?")]})
    model.reply = lambda r: (
        Reply(calls=[call]) if "paint" in r.prompt and not r.tool_results else None
    )
    await site.use("claude", ALLOWED_USERS=chat.alice).start()
    request = await chat.say("paint it")
    await site.post("Walls?")
    await chat.say("", mention=False)
    await chat.edit(request, "paint it")
    await chat.say("Green", user=chat.other_bot)
    await site.ask("Pink", "You are not allowed to use this bot.", user=chat.bob)
    await chat.click(await site.post("Walls?"), "Blue")
    door = await site.post("Door?")
    await chat.say("Something darker")
    await closed(site, door, "Something darker")
    await site.idle()
    (heard,) = model.requests[-1].tool_results
    assert "Blue" in heard and "Something darker" in heard and "Pink" not in heard


@pytest.mark.parametrize("backend", ["claude", "codex"])
async def test_stop_ends_detached_processes_before_it_says_so(site, chat, backend):
    await site.use(backend, AGENT_ACCESS="full").start()
    await chat.say("RUN: (setsid sleep 600 & echo $! > pid.tmp; mv pid.tmp pid); sleep 600")
    await site.until((site.workspace / "pid").exists)
    detached = psutil.Process(int((site.workspace / "pid").read_text()))
    await site.ask("!stop", "Only they or an admin can stop it.", user=chat.bob)
    assert alive(detached)
    await site.ask("!stop", "Stopped by alice")
    assert not alive(detached)
    assert "setsid" in (await site.ask("RECALL", "SEEN: [")).text


async def test_steering_goes_ahead_of_the_queue(site, chat, model):
    await site.use("claude").start()
    await chat.say("HOLD: wrong")
    await chat.say("PING-later")
    await model.held("wrong")
    await chat.say("!steer RECALL")
    await site.post("ECHO-later")
    interrupted, steered, _ = site.posts()
    assert "Interrupted by alice's correction" in interrupted.text and "HOLD: wrong" in steered.text


async def test_the_step_limit_offers_continue(site, chat, model):
    await site.use("openai", BACKEND_MAX_TURNS="2").start()
    await chat.say("LOOP")
    card = await site.card("Continue")
    model.reply = lambda request: Reply("finished")
    await chat.click(card, "Continue")
    await site.post("finished")


async def test_the_gateways_secrets_stay_out_of_reach(site, chat):
    await site.use("claude", CLAUDECODE="1", ALLOW_RULES="Bash(env)").start()
    seen = await site.ask(f"READ: {site.data / 'threadhand.db'}", "DONE")
    assert "SQLite" not in seen.text and not site.posts("May the agent")
    await site.ask("RUN: env", "DONE")
    (environment,) = site.model.requests[-1].tool_results
    assert "PATH=" in environment and "SLACK_" not in environment


@on_both
async def test_a_card_from_a_dm_reaches_an_approver_who_says_why_not(site, chat, model):
    await site.use("openai", APPROVERS=chat.bob, ALLOWED_USERS=chat.alice).start()
    await chat.say("RUN: touch a.txt", channel=chat.dm)
    card, copy = await site.post("For bob to approve, by DM"), await site.post("as an approver")
    assert card.channel != copy.channel
    await chat.say("no, use staging", user=chat.bob, channel=copy.channel, mention=False)
    for post in (card, copy):
        await closed(site, post, "Denied by bob: use staging")
    await site.idle()
    assert "use staging" in str(model.requests[-1].body)
