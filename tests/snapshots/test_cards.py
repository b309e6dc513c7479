"""Each kind of card, how cards end, and who is told of them."""

from dataclasses import replace

from backends.types import Question, ToolKind, ToolStatus
from gateway.host.host import Host
from gateway.host.network.admission import Destination
from gateway.host.network.hosts.conversation_hosts import ConversationHosts
from gateway.model.chat_errors import Detour
from gateway.model.runner import File
from tests.hub.harness.chat import ALICE, BOB, CAROL, DM, GROUP, GUEST, RANDOM
from tests.hub.harness.clock import HOUR
from tests.snapshots.harness.agent import on_files, run, tool
from tests.snapshots.harness.scene import scene

DIFF = (
    "--- a/src/cart.py\n+++ b/src/cart.py\n@@ -1 +1 @@\n-total = price\n+total = round(price, 2)\n"
)
DEPLOY = run("make deploy")


async def show(team, request, *steps):
    await team.say(request, *steps)
    with team.unprinted():
        await team.say("!stop")


@scene
async def test_commands(team):
    await team.start()
    await show(team, "test it", run("npm test", reason="To see what fails"))
    await show(
        team,
        "clean up",
        lambda request: run(f"cd {request.directory}/src && rm -r build\nls {request.directory}"),
    )
    await show(team, "delegate", run("npm test", by_subagent="Check the cart"))
    await show(team, "log in", run("login --token ghp_" + "a1B2" * 9))
    await show(team, "greet", run("make hello\u200b"))
    await show(team, "do a lot", run("\n".join(f"touch part-{n}.txt" for n in range(200))))


@scene
async def test_files(team):
    await team.start()
    await show(team, "round it", on_files("Edit", ToolKind.EDIT, "src/cart.py", detail=DIFF))
    await show(team, "move it", on_files("Edit", ToolKind.EDIT, "src/cart.py", "/opt/shop/cart.py"))
    long_diff = DIFF + "".join(f"+price_{number} = {number}\n" for number in range(300))
    await show(team, "list them", on_files("Edit", ToolKind.EDIT, "src/cart.py", detail=long_diff))
    await show(team, "see the setup", tool("Read", ToolKind.READ, paths=("/opt/shop/setup.ini",)))


@scene
async def test_the_web_and_other_tools(team):
    await team.start()
    await show(
        team, "read the rules", tool("WebFetch", ToolKind.FETCH, detail="https://example.com/vat")
    )
    await show(
        team,
        "look it up",
        tool("WebSearch", ToolKind.SEARCH, detail='{"query": "VAT rounding rules"}'),
    )
    issue = '{"title": "Totals are off", "labels": ["bug", "cart"], "owner": {"team": "shop"}}'
    await show(team, "file it", tool("mcp__tracker__create_issue", detail=issue))
    await show(
        team,
        "delegate",
        tool("Agent", detail='{"description": "Check the cart", "isolation": "worktree"}'),
    )


@scene
async def test_plans_and_questions(team):
    await team.start()
    await team.say("plan it", Question("1. Round the total.\n2. Add a test.", is_plan=True))
    await team.say("Add the test first.")
    choices, descriptions = ("Per item", "Per order"), ("As the tax office does", "Simpler")
    await team.say(
        "round it", Question("Where should I round?", choices, descriptions=descriptions)
    )
    await team.press("Per item", by=BOB)
    with team.unprinted():
        await team.say("check it", Question("Which invoice is wrong?"))
    await team.say("This one.", files=[File("invoice.txt", b"1.99")])
    await show(team, "name it", Question("What shall the new module be called?"))
    wordy = "Round each item to whole cents before the tax is added, as the tax office recommends"
    await show(team, "round it", Question("Where should I round?", (wordy, "Per order")))


@scene
async def test_how_a_card_ends(team):
    await team.start(approval_timeout_seconds=HOUR)

    async def ask():
        with team.unprinted():
            await team.say("deploy", DEPLOY)

    await ask()
    await team.press("Allow")
    await team.press("Deny")
    await ask()
    await team.press("Deny", by=BOB)
    await ask()
    await team.say("!deny use the staging server")
    await team.say("!deny")
    await ask()
    await team.wait()
    await team.say("!stop")
    await team.press("Allow")
    await ask()
    await team.wait(HOUR / 2, "half an hour passes")
    await team.wait(HOUR / 2, "half an hour passes")
    await ask()
    await team.press("Allow for this conversation")


@scene
async def test_approvers_in_a_channel(team):
    await team.start(approvers=f"{CAROL},{GROUP}", approval_timeout_seconds=HOUR)
    await team.say("deploy", DEPLOY)
    await team.press("Allow")
    await team.wait(HOUR / 2, "half an hour passes")
    await team.press("Allow", by=CAROL)
    await team.say("name it", Question("Which name?", ("Cart", "Basket")))
    await team.press("Cart", by=GUEST)


@scene
async def test_a_card_from_a_dm(team):
    await team.start(approvers=BOB, approval_timeout_seconds=HOUR)
    await team.say("deploy", DEPLOY, place=DM)
    await team.wait(HOUR / 2, "half an hour passes")
    await team.open_app_home(BOB)
    await team.press("Allow", by=BOB)
    team.chat.closed_places[team.chat.dm_of(BOB)] = Detour.DM
    await team.say("deploy again", DEPLOY, place=DM)


@scene
async def test_no_self_approval(team):
    await team.start(self_approval=False)
    await team.say("deploy", DEPLOY)
    await team.press("Allow")
    await team.say("deploy", DEPLOY, place=DM)


@scene
async def test_nobody_can_approve(team):
    await team.start(self_approval=False, approvers=ALICE)
    await team.say("deploy", DEPLOY)


@scene
async def test_too_many_waiting_agents(team):
    await team.start(max_concurrent_turns=1)
    with team.unprinted():
        await team.say("deploy", DEPLOY)
        await team.say("deploy", DEPLOY, place=RANDOM)
    await team.wait()
    await team.say("!new")


@scene
async def test_hosts(team):
    """The run has the hosts of a closed sandbox, without the sandbox. Nothing connects anywhere."""
    hosts, prepare = ConversationHosts([]), Host._prepare

    async def prepare_with_hosts(host, spec, progress, during_run):
        context = await prepare(host, spec, progress, during_run)
        asking = await during_run.enter_async_context(hosts.during_run(spec, progress))
        return replace(context, hosts=asking)

    def connects(name, address):
        async def resolve(*_):
            return (address,)

        async def step(request):
            await hosts.admit(Destination(name, 443), resolve)

        return step

    team.monkeypatch.setattr(Host, "_prepare", prepare_with_hosts)
    await team.start(agent_access="full", admins=BOB)
    await team.say("!hosts")
    install = run("npm ci", status=ToolStatus.RUNNING)
    await team.say("install", install, connects("packages.test", "93.184.216.34"))
    await team.press("Always allow")
    await team.press("Always allow", by=BOB)
    await show(team, "query it", connects("db.test", "10.0.0.7"))
    await team.say("!hosts")
    await team.say("!hosts remove packages.test")
    for rest in ("remove packages.test", "remove other.test", "remove ???", "add"):
        await team.say(f"!hosts {rest}", by=BOB)


@scene
async def test_several_cards_at_once(team):
    await team.start(approval_timeout_seconds=HOUR)
    with team.unprinted():
        await team.say("deploy", [DEPLOY, run("make docs")])
        await team.finish()
        await team.wait()
    await team.say("!deny not yet")
    await team.wait(HOUR / 2, "half an hour passes")
