"""From a connection to its card in chat, and back to the agent. Nothing connects anywhere."""

import asyncio
from collections import defaultdict
from dataclasses import replace

import pytest

from gateway.host.host import Host
from gateway.host.network.admission import Destination
from gateway.host.network.hosts import fetch_gate
from gateway.host.network.hosts.conversation_hosts import ConversationHosts
from gateway.store import audit
from tests.hub.harness.agent import ScriptedAgent
from tests.hub.harness.chat import ALICE, BOB, CAROL, RANDOM
from tests.hub.harness.clock import HOUR
from tests.hub.harness.runner import command
from tests.hub.harness.seams import (
    BackendEventResult,
    ErrorKind,
    Press,
    SessionStarted,
    ToolKind,
    ToolState,
    ToolStatus,
)

CONVERSATION, ALWAYS = "Allow for this conversation", "Always allow"
INSTALL = command("npm ci")
PUBLIC = "93.184.216.34"
NOW_ALLOWED = "- index.test is allowed now."


class Installer(ScriptedAgent):
    """In each call it runs a command that needs a host, and says whether it got through."""

    def __init__(self):
        super().__init__()
        self.hosts = defaultdict(lambda: ConversationHosts([]))
        self.host, self.address = "index.test", PUBLIC
        self.gives_up = False
        self.times_out = False

    async def execute(self, request, on_event, authorize):
        if self.wants:
            return await super().execute(request, on_event, authorize)
        self.requests.append(request)
        await on_event(SessionStarted("session"))
        await on_event(INSTALL)
        connecting = asyncio.create_task(self.admission.admit(self.destination(), self.resolve))
        if self.gives_up:
            await asyncio.sleep(0)  # lets it reach the card
            connecting.cancel()
        await asyncio.wait([connecting])
        await on_event(replace(INSTALL, status=ToolStatus.DONE))
        if not connecting.cancelled() and connecting.result() is None:
            return BackendEventResult("Installed.", "session")
        if self.times_out:
            return BackendEventResult("Late.", "session", True, error_kind=ErrorKind.TIMEOUT)
        return BackendEventResult(f"Failure {len(self.requests)}.", "session")

    def destination(self):
        return Destination(self.host.format(call=len(self.requests)), 443)

    async def resolve(self, *_):
        return (self.address,)


@pytest.fixture
def agent(agent, hub, monkeypatch):
    """Its runs have the hosts of a closed sandbox, without the sandbox."""
    hub.agent = installer = Installer()
    prepare = Host._prepare

    async def prepare_with_hosts(host, spec, progress, during_run):
        context = await prepare(host, spec, progress, during_run)
        installer.admission = installer.hosts[spec.conversation]
        asking = installer.admission.during_run(spec, progress)
        return replace(context, hosts=await during_run.enter_async_context(asking))

    monkeypatch.setattr(Host, "_prepare", prepare_with_hosts)
    monkeypatch.setattr(fetch_gate, "_addresses_if_any", installer.resolve)
    return installer


def cards(chat):
    return [post for post in chat.posts() if post.text.startswith("**May the agent")]


async def audit_rows(hub):
    rows = await hub.database.read(audit.rows, audit.AuditFilter())
    return [(r.target, r.result, r.decided_by) for r in rows if r.tool == "network connection"]


def fetch(url):
    return ToolState(id=url, name="WebFetch", kind=ToolKind.FETCH, detail=url)


async def test_one_card_allows_a_host_until_new(hub, chat, clock, agent):
    await hub.start()
    await chat.say("install")
    await clock.advance(4)
    (card,) = chat.posts()
    assert card.text == (
        "**May the agent connect to `index.test:443`?** For alice, in `workspace`\n\n"
        "It was running:\n\n```sh\nnpm ci\n```"
    )
    assert card.buttons == [CONVERSATION, "Deny"]  # there are no admins to always allow it
    assert "npm ci" in chat.statuses()[0].text and "connection" not in chat.statuses()[0].text

    await chat.press(card, CONVERSATION, by=BOB)
    assert (chat.texts()[1:], len(agent.requests)) == (["Installed."], 1)
    await hub.restart()
    assert await chat.ask("again") == "Installed."
    assert await audit_rows(hub) == [
        ("index.test:443", "allowed", f"bob ({BOB})"),
        ("index.test:443", "allowed", "allowed for this conversation"),
    ]

    agent.address = "10.0.0.5"
    assert "It points to 10.0.0.5, on a private network." in await chat.ask("inward")
    await chat.say("!stop")
    agent.address = PUBLIC
    await chat.say("!new")
    assert await chat.ask("afresh") == card.text


async def test_a_denial_is_explained_to_the_agent_in_the_one_answer(hub, chat, agent):
    await hub.start()
    await chat.say("install")
    await chat.press(chat.last, "Deny", by=BOB)
    assert "- index.test was refused: Denied by bob." in agent.prompt
    assert chat.texts()[1:] == ["Failure 1.\n\nFailure 2."]


async def test_under_read_only_the_agent_is_told_and_nobody_is_asked(hub, chat, agent):
    await hub.start(agent_access="read-only")
    assert await chat.ask("install") == "Failure 1.\n\nFailure 2."
    assert "nobody is asked under read-only access" in agent.prompt


@pytest.mark.parametrize(("times_out", "note"), [(False, ["Failure 1."]), (True, [])])
async def test_an_answer_after_the_command_gave_up_has_the_agent_go_on(
    hub, chat, agent, times_out, note
):
    agent.gives_up, agent.times_out = True, times_out
    await hub.start()
    await chat.say("install")
    (card,) = cards(chat)
    await chat.press(card, CONVERSATION)
    assert NOW_ALLOWED in agent.prompt
    assert [text for text in chat.texts() if text != card.text] == [*note, "Installed."]


async def test_the_wait_expires_and_can_be_stopped(hub, chat, clock, agent):
    agent.gives_up = True
    await hub.start()
    await chat.say("install")
    await clock.leap(4 * HOUR + 1)
    assert "was refused: nobody answered within 4 h" in agent.prompt
    assert (chat.last.text, len(cards(chat))) == ("Failure 2.", 1)

    await chat.say("install")
    await chat.say("!stop")
    assert cards(chat)[1].footer.startswith("Withdrawn")
    assert chat.texts().count("Failure 3.") == chat.texts().count("Stopped.") == 1


async def test_follow_ups_are_bounded(hub, chat, agent):
    agent.host = "{call}.test"
    await hub.start(agent_access="read-only")
    assert (await chat.ask("install")).endswith("Failure 6.")


@pytest.mark.parametrize(
    ("label", "told", "answer"),
    [(CONVERSATION, "is allowed now", "Installed."), ("Deny", "was refused", "Failure 4.")],
)
async def test_a_parked_turn_goes_on_from_its_card(hub, chat, agent, label, told, answer):
    agent.gives_up = True
    await hub.start(session_scope="thread", max_concurrent_turns=1)
    await chat.say("first")
    await chat.say("second")
    card = cards(chat)[0]
    assert hub.sql("SELECT parked FROM turns ORDER BY id") == [(1,), (0,)]
    await chat.press(card, label)
    assert f"- index.test:443 {told}" in agent.requests[2].prompt
    assert chat.texts(card.place)[-1].endswith(answer)
    assert card.footer.endswith("by alice") and len(cards(chat)) == 2


async def test_after_a_crash_the_turn_runs_again_and_keeps_its_card(hub, chat, agent):
    agent.gives_up = True
    await hub.start()
    await chat.say("install")
    await hub.crash_and_restart()
    (card,) = cards(chat)
    await chat.press(card, CONVERSATION)
    assert chat.last.text == "Installed."


async def test_an_admin_allows_a_host_for_the_workspace_and_removes_it(hub, chat, agent, tmp_path):
    (tmp_path / "other").mkdir()
    elsewhere = {RANDOM: {"workspace": str(tmp_path / "other")}}
    await hub.start(session_scope="thread", admins=BOB, channels=elsewhere)
    await chat.say("install")
    card = chat.last
    assert await chat.press(card, ALWAYS) == "Only an admin can always allow a host. Ask bob."
    assert await chat.press(card, ALWAYS, by=BOB) == ""
    assert card.footer == "Always allowed by bob"
    assert await chat.ask("in another thread") == "Installed."
    assert await chat.ask("in another workspace", place=RANDOM) == card.text.replace(
        "`workspace`", "`other`"
    )

    assert "- `index.test`, by bob on " in await chat.ask("!hosts")
    assert "index.test" not in await chat.ask("!hosts", place=RANDOM)
    assert "Only an admin" in await chat.ask("!hosts remove index.test")
    assert "No admin has allowed" in await chat.ask("!hosts remove index.test:22", by=BOB)
    assert "is not a host" in await chat.ask("!hosts remove a/b", by=BOB)
    assert "!hosts remove HOST" in await chat.ask("!hosts add x.test", by=BOB)
    assert "Removed" in await chat.ask("!hosts Remove http://Index.test", by=BOB)
    assert await chat.ask("again", place=card.place) == card.text


async def test_approvers_and_self_approval_hold_for_admins_too(hub, chat, agent):
    everyone = f"{ALICE},{BOB},{CAROL}"
    await hub.start(admins=everyone, approvers=f"{ALICE},{BOB}", self_approval=False)
    await chat.say("install")
    card = chat.last
    assert "Someone else" in await chat.press(card, ALWAYS)
    assert "Only an approver" in await chat.press(card, ALWAYS, by=CAROL)
    assert await chat.press(card, ALWAYS, by=BOB) == ""
    assert "May the agent connect" in await chat.ask("install", by=BOB)


@pytest.mark.parametrize("choices", [("always", "deny"), ("deny", "always")])
async def test_of_two_presses_at_once_only_one_leaves_a_trace(hub, chat, clock, agent, choices):
    await hub.start(admins=BOB)
    await chat.say("install")
    card = chat.last
    presses = [Press(card.place, BOB, f"decide:{card.key}:{choice}") for choice in choices]
    notes = await asyncio.gather(*map(chat.connection.listener.pressed, presses))
    await clock.settle()
    assert sorted(notes) == ["", "This was answered already."]
    is_allowed = choices[notes.index("")] == "always"
    assert bool(hub.sql("SELECT * FROM allowed_hosts")) == is_allowed
    assert card.footer.startswith("Always allowed") == is_allowed
    assert (chat.last.text == "Installed.") == is_allowed


@pytest.mark.parametrize("choice", ["always", "7", "nonsense"])
async def test_a_forged_choice_on_another_card_does_nothing(hub, chat, runner, choice):
    await hub.start(admins=ALICE)
    await chat.say("slow")
    await runner.last.ask(INSTALL, grant="connect to index.test")
    card = chat.last
    forged = Press(card.place, ALICE, f"decide:{card.key}:{choice}")
    assert await chat.connection.listener.pressed(forged) == "This card has no such button."
    assert card.buttons and not hub.sql("SELECT * FROM allowed_hosts")


@pytest.mark.parametrize("access", ["ask", "full"])
async def test_a_fetch_shares_the_card_of_its_host(hub, chat, agent, access):
    urls = ["https://index.test/a", "http://INDEX.test./b", "https://denied.test/"]
    agent.wants = [fetch(url) for url in urls]
    await hub.start(agent_access=access, deny_rules="WebFetch(domain:denied.test)")
    await chat.say("read")
    assert "It wants to fetch:\n\n```\nhttps://index.test/a\n" in chat.last.text
    await chat.press(chat.last, CONVERSATION)
    assert [decision.allowed for decision in agent.decisions] == [True, True, False]
    agent.wants = []
    assert await chat.ask("install") == "Installed."
    assert len(cards(chat)) == 1


async def test_a_fetch_whose_host_is_unclear_gets_a_card_of_its_own(hub, chat, agent):
    agent.wants = [fetch("https://index.test@other.test/")]
    await hub.start(agent_access="full")
    await chat.say("read")
    assert chat.last.buttons == ["Allow", "Deny"]
