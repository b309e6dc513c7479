"""The run itself. It reads `plan.json` in the folder that it is given, and writes `tally.json`."""

import asyncio
import json
import sys
from contextlib import AsyncExitStack
from dataclasses import asdict
from pathlib import Path
from random import Random

from tests.e2e.chaos import tripwire, verdict
from tests.e2e.chaos.agent import ALLOW_RULE, Agent
from tests.e2e.chaos.daemons import Hub, Worker
from tests.e2e.chaos.disk import Disk
from tests.e2e.chaos.plan import Plan
from tests.e2e.chaos.platforms import Discord, Slack
from tests.e2e.chaos.schedule import Schedule
from tests.e2e.chaos.tally import Tally
from tests.e2e.chaos.team import Team
from tests.e2e.chaos.unattended import Unattended
from tests.e2e.chaos.unattended_verdict import judge_starts
from tests.standins.model import FakeModel
from tests.temporal import TemporalServer


async def play(root, plan):
    disk, agent, random = Disk(root / "disk"), Agent(root / "marks"), Random(plan.seed)
    tally = Tally(is_isolated=disk.is_own)

    def reply(request):
        model.requests.clear()  # a long run must not grow
        return agent.reply(request)

    async with AsyncExitStack() as stack:
        stack.callback(disk.save, root / "data")
        model = await stack.enter_async_context(FakeModel(reply))
        chats = [await stack.enter_async_context(chat) for chat in (Slack(), Discord())]
        team = Team(random, chats, agent)

        hub, workers = Hub(root / "hub", disk, model), []
        agent.equip(hub.workspace)  # the workers use the one that the hub names
        hub.env |= chats[0].env | chats[1].env
        hub.command = [sys.executable, "-P", tripwire.__file__]
        if not plan.look:
            hub.command.append("--no-look")
        unattended = Unattended(random, chats, hub, disk, agent, tally)
        settings = _settings(root, chats, unattended.config())
        if plan.workers:
            temporal = await stack.enter_async_context(TemporalServer(root / "temporal"))
            settings["TEMPORAL_ADDRESS"] = temporal.address
            workers = [Worker(root / name, disk, model) for name in ("one", "two")]
        daemons = [hub, *workers]
        for daemon in daemons:
            daemon.use("openai", "claude", WORKER_NAME=daemon.root.name, **settings)
            stack.push_async_callback(daemon.close)
            await daemon.launch()
        for daemon in daemons:
            assert await daemon.becomes_ready(), daemon.output

        schedule = Schedule(plan, random, hub, workers, disk, team, unattended, agent, tally)
        async with asyncio.TaskGroup() as tasks:
            allowing = tasks.create_task(team.keep_allowing())
            await schedule.play()
            allowing.cancel()
        for daemon in daemons:
            await daemon.becomes_ready()
            await daemon.stop()

        continued = {row[0] for row in hub.sql("SELECT message_id FROM turns WHERE confirmed_at")}
        requests = [*team.requests.values(), *judge_starts(tally, hub, unattended)]
        verdict.judge_answers(tally, chats, requests, continued)
        descendants = schedule.killer.descendants | schedule.aimed_killer.descendants
        verdict.end_orphans(tally, descendants, hub.workspace)
        tally.note("turns that waited for Continue", len(continued))
        _note_what_the_product_met(tally, hub, team, agent)
    return tally


def _settings(root, chats, sections):
    sections["channels"] |= {chat.other_channel: {"backend": "claude"} for chat in chats}
    config = root / "config.yaml"
    config.write_text(json.dumps(sections))
    return {
        "CONFIG_FILE": str(config),
        "ALLOWED_USERS": ",".join(user for chat in chats for user in (chat.alice, chat.bob)),
        "ALLOW_RULES": ALLOW_RULE,
        "SESSION_SCOPE": "thread",
        "SOCKET_TIMEOUT_SECONDS": "4",
        "MAX_QUEUED_PER_USER": "100000",  # alice writes for a whole team
    }


def _note_what_the_product_met(tally, hub, team, agent):
    tally.messages = len(team.requests)
    tally.note("turns on Claude Code", len(agent.on_claude))
    tally.note("turns on Claude Code with a tool call", len(agent.ran_on_claude))
    [(allowed,)] = hub.sql("SELECT count(*) FROM approvals WHERE state = 'used'")
    tally.note("cards allowed", allowed)
    for chat in team.chats:
        tally.note("odd messages read in history", len(chat.odd_ones_read))
        for number in chat.rejected:
            tally.note(chat.poisons[number].value)


def main(root):
    plan = Plan(**json.loads((root / "plan.json").read_text()))
    tally = asyncio.run(play(root, plan))
    (root / "tally.json").write_text(json.dumps(asdict(tally)))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
