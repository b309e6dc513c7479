"""Slash commands: their definitions, where they are refused, and private answers."""

import pytest

from gateway.chat.discord.slash import register_commands
from gateway.hub.commands.table import COMMANDS
from gateway.model.chat import Button, Post, Press, Reply
from gateway.model.chat_errors import ChatError, Detour, NotAllowedHere
from gateway.model.menu import MenuCommand, Option
from gateway.model.runner import File
from gateway.settings import Settings
from tests.standins import discord_permissions as p
from tests.standins.chat import until
from tests.standins.discord_commands import stored


@pytest.fixture
def menu(tmp_path):
    def menu(repositories="", allowed_users="*"):
        config = tmp_path / "config.yaml"
        config.write_text(f"repositories: {{{repositories}}}")
        settings = Settings(
            data_dir=tmp_path,
            config_file=config,
            agent_backend="claude",
            allowed_backends="claude,codex",
            allowed_users=allowed_users,
        )
        return [command.for_menu(settings) for command in COMMANDS.values()]

    return menu


@pytest.fixture
async def bot(start, heard, menu):
    return await start(heard, commands=menu())


@pytest.fixture
def register(chat, start):
    async def register(commands, **options):
        """Returns the fields of each command, as Discord now has them."""
        bot = await start(**options)
        chat.calls.clear()
        await register_commands(bot._client, commands, bot._admitted)
        return {command["name"]: command.get("options", []) for command in chat.commands}

    return register


@pytest.fixture
async def status(chat, bot, heard):
    await chat.slash("status")
    return (await until(lambda: heard.messages))[0]


def choices_of(options):
    return [choice["value"] for choice in options[0].get("choices", ())]


async def test_the_commands_have_required_fields_and_choices(chat, register, menu):
    options = await register(menu())
    assert set(options) == set(COMMANDS)
    required = {name for name, each in options.items() if each and each[0].get("required")}
    assert required == {"task", "steer", "skill", "schedule", "lift"}
    assert choices_of(options["access"]) == ["none", "read-only", "ask", "auto", "full"]
    assert choices_of(options["backend"]) == choices_of(options["review"]) == ["claude", "codex"]
    assert choices_of(options["status"]) == ["all"]
    assert {"day", "repository"} < set(choices_of(options["usage"]))
    assert all(c["contexts"] == [0, 1] and c["integration_types"] == [0] for c in chat.commands)
    await register(menu())
    assert "set_commands" not in [call.name for call in chat.calls]


async def test_a_change_to_a_field_alone_is_registered(register):
    async def registered(**fields):
        return (await register([MenuCommand("a", "b", (Option("c", "d", **fields),))]))["a"]

    await registered()
    assert (await registered(is_required=True))[0]["required"]
    assert choices_of(await registered(is_required=True, choices=("e",))) == ["e"]
    assert choices_of(await registered(choices=tuple(map(str, range(26))))) == []


async def test_a_command_that_an_earlier_release_registered_gets_its_contexts(chat, register):
    chat.commands = [stored({"type": 1, "name": "a", "description": "b", "options": []})]
    await register([MenuCommand("a", "b")])
    assert [(c["contexts"], c["integration_types"]) for c in chat.commands] == [([0, 1], [0])]


async def test_repositories_are_listed_only_where_that_tells_nobody_anything(chat, register, menu):
    async def listed(commands, **options):
        return choices_of((await register(commands, **options))["repo"])

    api = "api: {url: 'https://example.com/team/api.git'}"
    pay = "pay: {url: 'https://example.com/team/pay.git', users: ['123456789']}"
    assert await listed(menu(api)) == ["api", "default"]
    assert await listed(menu(f"{api}, {pay}")) == []
    assert await listed(menu(api, allowed_users=chat.alice)) == []
    assert await listed(menu(api), guilds=["404"]) == []
    chat.is_public = True
    assert await listed(menu(api)) == []


@pytest.mark.parametrize(
    ("name", "values", "text", "is_private"),
    [
        ("skill", {"request": "the docs", "name": "fix"}, "!skill fix the docs", False),
        ("hosts", {"remove": "example.com"}, "!hosts remove example.com", False),
        ("hosts", {"text": "remove example.com"}, "!hosts remove example.com", False),
        ("usage", {"text": "day"}, "!usage day", True),
        ("access", {"level": "ask"}, "!access ask", False),
        ("access", {}, "!access", True),
        ("help", {}, "!help", True),
    ],
)
async def test_fields_become_the_argument(chat, bot, heard, name, values, text, is_private):
    """`text` was every command's only field in an earlier release."""
    await chat.slash(name, values=values)
    [message] = await until(lambda: heard.messages)
    assert (message.text, message.is_private) == (text, is_private)
    in_history = [each async for each in bot.history(message.place, 0)]
    assert in_history == ([] if is_private else [message])


async def test_the_command_of_someone_who_is_refused_is_not_repeated_in_public(chat, bot, heard):
    async def refuse(user, place):
        return False

    heard.may_use = refuse
    await chat.slash("task", "any words")
    [message] = await until(lambda: heard.messages)
    assert (message.is_private, chat.posts()) == (True, [])


async def test_nor_is_that_of_someone_who_cannot_be_looked_up(chat, bot, heard):
    async def fail(user, place):
        raise ChatError("server error")

    heard.may_use = fail
    assert "Send it again" in (await chat.slash("task", "any words")).text
    assert (heard.messages, chat.posts()) == ([], [])


async def test_a_command_in_a_dm_is_an_ordinary_message(chat, bot, heard):
    assert not (await heard.of(await chat.slash("help", channel=chat.dm))).is_private


@pytest.mark.parametrize(
    ("denied", "where", "cause"),
    [
        (p.VIEW, "channel", "**View Channel**"),
        (p.SEND | p.OPEN_THREADS, "channel", "**Send Messages**"),
        (p.SEND_IN_THREADS, "thread", "**Send Messages in Threads**"),
        (0, "locked thread", "locked"),
        (0, "private thread", "mention me"),
    ],
)
async def test_a_command_where_the_bot_may_not_post(chat, bot, heard, denied, where, cause):
    thread = ""
    if where == "private thread":
        thread = chat.open_private_thread(chat.alice)
    elif where != "channel":
        thread = chat.open_thread(chat.channel, chat.world.snowflake(), "talk", chat.alice)["id"]
        chat.archive(thread, archived=False, locked=where == "locked thread")
    chat.overwrite(chat.channel, chat.bot, deny=denied)

    answer = await chat.slash("task", "fix it", thread=thread)
    assert cause in answer.text
    assert (chat.private_posts(), chat.posts()) == ([answer], [])
    after = await heard.of(await chat.say("next", channel=chat.dm))
    assert heard.messages == [after]


async def test_a_command_is_taken_where_the_bot_can_answer_in_a_thread(chat, bot, heard):
    chat.overwrite(chat.channel, chat.bot, deny=p.SEND)
    assert (await heard.of(await chat.slash("task", "fix it"))).text == "!task fix it"


@pytest.mark.parametrize("fault", [None, "server_error", "commit_then_5xx", "commit_then_drop"])
async def test_every_part_of_a_private_answer_arrives_once(chat, bot, status, monkeypatch, fault):
    monkeypatch.setattr("gateway.chat.discord.private_answers._SOCKET_DELAY_SECONDS", 0.5)
    reply = Reply(
        "one " * 400 + "\n\n" + "two " * 400,
        notify=chat.alice,
        reply_to=status.id,
        buttons=(Button("More", "more"),),
        files=(File("log.md", b"steps"),),
        private_to=status.id,
    )
    await bot.react(status)
    for number, post in enumerate(bot.split(reply)):
        chat.faults, key = [fault], f"k{number}"
        try:
            await bot.send(status.place, post, key)
        except ChatError:
            if not await bot.find(status.place, post, key, 0):
                await bot.send(status.place, post, key)
    shown = [(post.text[:3], post.buttons, post.files) for post in chat.private_posts()]
    assert shown == [("one", [], {}), ("two", ["More"], {}), ("", [], {"log.md": b"steps"})]
    assert chat.posts() == []


@pytest.mark.parametrize("cause", ["restart", "expiry"])
async def test_a_private_answer_without_its_interaction_goes_to_a_dm(
    chat, bot, start, status, cause
):
    if cause == "restart":
        bot = await start()
    else:
        chat.expire_interactions()
    post = Post("Idle.", reply_to=status.id, private_to=status.id)
    assert await bot.find(status.place, post, "a", 0) is None
    with pytest.raises(NotAllowedHere) as refusal:
        await bot.send(status.place, post, "a")
    assert (refusal.value.detour, chat.posts()) == (Detour.DM, [])

    dm = await bot.dm_with(chat.alice)
    sent = await bot.send(dm, post, "a")
    assert await bot.find(dm, post, "a", 0) == sent
    assert [(each.channel, each.text) for each in chat.posts()] == [(chat.dm, "Idle.")]


async def test_a_button_on_a_private_answer_is_answered_privately(chat, bot, heard, status):
    heard.note = "Noted."
    post = Post("One schedule.", buttons=(Button("Pause 1", "pause:1"),), private_to=status.id)
    await bot.send(status.place, post, "a")
    await chat.click(chat.private_posts()[0], "Pause 1")
    await until(lambda: len(chat.private_posts()) == 2)
    assert heard.presses == [Press(status.place, chat.alice, "pause:1")]
    assert [each.text for each in chat.private_posts()] == ["One schedule.", "Noted."]
    assert chat.posts() == []
