"""What each repository and each merged pull request cost, in chat and on the command line."""

import csv
import json

import pytest

from gateway.cli.reports.grouping import Grouping
from gateway.cli.reports.usage import usage
from gateway.clock import DAY, SECOND
from tests.hub.harness.chat import ALICE, BOB, DM, GENERAL, RANDOM
from tests.hub.harness.runner import cost
from tests.hub.harness.seams import PullState

REPOSITORIES = {
    "api": {"url": "https://forge.example/team/api.git", "users": [ALICE]},
    "web": {"url": "https://forge.example/team/web.git"},
}
CHANNELS = {GENERAL: {"repository": "api"}, RANDOM: {"repository": "web"}}


@pytest.fixture
async def merged(hub, chat, clock, runner):
    """In one conversation, two pull requests are merged in turn, and a third stays open."""

    async def spend(dollars, place=GENERAL, **outcome):
        await clock.advance(1)
        await chat.say("slow work", place=place)
        await runner.last.finish(charges=cost(dollars), **outcome)

    await hub.start(repositories=REPOSITORIES, channels=CHANNELS, retention_days=1)
    first, second, third = (hub.forge.add(number) for number in (1, 2, 3))
    await spend(1)
    await spend(2, published=first.push("a", is_new=True))
    await spend(4)  # it is in no push of the first, and so is the second's
    first.change(state=PullState.MERGED)
    await clock.advance(120)
    await spend(None)
    await spend(8, published=second.push("b", is_new=True))
    second.change(state=PullState.MERGED)
    await clock.advance(120)
    await spend(16, published=third.push("c", is_new=True))
    await spend(32, RANDOM)
    await spend(0.5, DM)
    await clock.leap(2 * DAY / SECOND)
    assert hub.sql("SELECT count(*) FROM turns WHERE message != ''") == [(0,)]
    return first.link.url, second.link.url


async def test_chat_shows_each_person_the_repositories_that_they_may_use(chat, merged):
    first, second = merged
    assert (await chat.ask("!usage repository", place=RANDOM)).splitlines()[2:] == [
        "| Repository | PRs opened | Merged | Turns | Tokens | Cost |",
        "|---|--:|--:|--:|--:|--:|",
        "| web | 0 | 0 | 1 | 110 | $32.00 |",
        "| api | 3 | 2 | 6 | 660 | at least $31.00 |",
        "| (workspace) | 0 | 0 | 1 | 110 | $0.50 |",
        "",
        "Some costs are unknown: the model has no known price, or its turn was cut short.",
        "",
        "**Merged pull requests**",
        f"- {second} cost at least $12.00",
        f"- {first} cost $3.00",
    ]
    for_bob = await chat.ask("!usage repository", place=RANDOM, by=BOB)
    assert "web" in for_bob and "api" not in for_bob


async def test_each_repository_of_a_conversation_has_its_own_cost(hub, chat, clock, runner):
    await hub.start(repositories=REPOSITORIES)
    for number, name in enumerate(REPOSITORIES, start=1):
        pull = hub.forge.add(number)
        await chat.say(f"!repo {name}")
        await chat.say("slow work")
        await clock.advance(1)
        await runner.last.finish(charges=cost(number), published=pull.push("a", is_new=True))
        await clock.advance(1)
    pull.change(state=PullState.MERGED)
    await clock.advance(120)
    assert "$2.00" in (await chat.ask("!usage repository")).partition(pull.link.url)[2]


async def test_the_command_line_has_them_in_each_format(merged, tmp_path, capsys):
    env_file = tmp_path / "report.env"
    env_file.write_text(f"DATA_DIR={tmp_path / 'data'}\n")

    async def printed(by, *, until="", as_json=False, as_csv=False):
        grouping = Grouping(by) if by else None
        await usage(env_file, grouping, since="", until=until, as_json=as_json, as_csv=as_csv)
        return capsys.readouterr().out

    table = await printed(None)
    assert "By repository" in table and all(url in table for url in merged)
    pulls = json.loads(await printed("pull-request", as_json=True))
    assert [(row["repository"], row["cost_usd"], row["unpriced_calls"]) for row in pulls] == [
        ("api", 12, 1),
        ("api", 3, 0),
    ]
    rows = csv.DictReader((await printed("repository", as_csv=True)).splitlines())
    assert [(row["key"], row["pull_requests_merged"]) for row in rows] == [
        ("web", "0"),
        ("api", "2"),
        ("", "0"),
    ]
    assert await printed("repository", until="2001-01-01", as_json=True) == "[]\n"

    as_released = (await printed(None, as_csv=True)).splitlines()
    assert as_released[0] == (
        "by,key,name,turns,prompt_tokens,completion_tokens,cost_usd,unpriced_calls"
    )
    assert {row.split(",")[0] for row in as_released[1:]} == {"person", "channel", "backend", "day"}
