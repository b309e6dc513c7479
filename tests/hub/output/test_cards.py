"""A card shows all that is asked, or says what it does not show."""

import asyncio
import json

import pytest

from backends.types import Question, ToolKind, ToolState
from gateway.host.progress import RunProgress
from gateway.hub.output.cards.agent_cards import card
from gateway.masking import Masker

SECRET = "hunter2-hunter2"


async def card_for(subject, directory="/repo", grant=""):
    """By way of the host, which masks and shortens what it asks."""
    progress = RunProgress("", Masker([SECRET]))
    asking = asyncio.create_task(progress.ask(subject, directory, "", grant))
    async for snapshot in progress.watch():
        if snapshot.requests:
            asking.cancel()
            return card(snapshot.requests[0], "alice", "1")
    raise AssertionError("nothing was asked")


def all_of(reply):
    labels = [button.label for button in reply.buttons]
    return "\n".join([reply.text, reply.footer, *labels, *(f.data.decode() for f in reply.files)])


def call(**fields):
    return ToolState(**{"id": "1", "name": "tool", **fields})


PARTS = {
    "command": lambda text: card_for(call(command=text)),
    "name": lambda text: card_for(call(name=text)),
    "path": lambda text: card_for(call(paths=(text,))),
    "directory": lambda text: card_for(call(directory=text)),
    "sub-agent": lambda text: card_for(call(by_subagent=text)),
    "diff": lambda text: card_for(call(kind=ToolKind.EDIT, detail=text)),
    "attached diff": lambda text: card_for(call(kind=ToolKind.EDIT, detail="+\n" * 2_000 + text)),
    "question": lambda text: card_for(Question(text)),
    "choice": lambda text: card_for(Question("?", (text,))),
    "long choice": lambda text: card_for(Question("?", ("word " * 20 + text,))),
    "description": lambda text: card_for(Question("?", ("a",), descriptions=(text,))),
    "reason": lambda text: card_for(call(reason=text)),
    "argument": lambda text: card_for(call(detail=json.dumps({"a": text}))),
    "plan": lambda text: card_for(Question(text, is_plan=True)),
    "grant": lambda text: card_for(call(), grant=text),
    "long grant": lambda text: card_for(call(), grant="word " * 50 + text),
}


@pytest.mark.parametrize("part", PARTS)
async def test_hidden_characters_are_shown(part):
    reply = await PARTS[part]("a\u202eb\u3164c\fd\ufe0fe\u2800f\u200dg\U000e0100")
    shown = all_of(reply).replace("\\\\", "\\")  # Markdown doubles a backslash in prose
    assert r"a\u202eb\u3164c\x0cd\ufe0fe\u2800f\u200dg\U000e0100" in shown
    assert "written as escapes" in reply.text


@pytest.mark.parametrize("part", sorted(PARTS.keys() - {"grant", "long grant"}))
async def test_a_card_says_when_a_value_is_masked(part):
    reply = await PARTS[part](f"use {SECRET}")
    assert "masked" in reply.text and SECRET not in all_of(reply)


async def test_prose_keeps_its_emoji_and_its_joiners():
    text = "⚠\ufe0f 👩\u200d💻 ❤\ufe0f\u200d🔥 1\ufe0f\u20e3 می\u200cروم 5\u00a0km &amp;"
    assert (await card_for(Question(text))).text == f"**The agent asks alice**\n\n{text}\n"


async def test_markdown_cannot_spell_a_hidden_character():
    assert r"a\u202eb\u200f" in (await card_for(Question("a&#x202E;b&rlm;"))).text


async def test_a_line_break_in_a_path_is_shown():
    assert r"`a\n\nb`" in (await card_for(call(paths=("a\n\nb",)))).text


async def test_choices_without_a_button_are_listed():
    reply = await card_for(Question("?", tuple(f"choice {number}" for number in range(30))))
    assert len(reply.buttons) == 25 and "- choice 29" in reply.text


async def test_choices_keep_their_descriptions():
    question = Question("?", ("Red", "Blue", "Skip"), descriptions=("Warm\n- Green", "Cool"))
    reply = await card_for(question)
    assert reply.text.endswith("- **Red**: Warm - Green\n- **Blue**: Cool\n- Skip")
    assert [button.label for button in reply.buttons] == ["Red", "Blue", "Skip", "Deny"]


async def test_a_plan_says_what_allow_does_before_the_agent_can_swallow_it():
    text = (await card_for(Question("```", is_plan=True))).text
    assert text.index("**Allow** lets it start") < text.index("```")


async def test_a_large_diff_is_whole_and_a_huge_one_says_what_it_lacks():
    diff = "+a line of the new file\n" * 25_000
    whole = await card_for(call(kind=ToolKind.EDIT, detail=diff))
    assert whole.files[0].data == diff.encode() and "all of it is in" in whole.text
    cut = await card_for(call(kind=ToolKind.EDIT, detail=diff * 2))
    assert "200,000 characters left out" in cut.text and "all of it" not in cut.text
