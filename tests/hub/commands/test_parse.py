import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.hub.arguments import words
from gateway.hub.commands.parse import parse
from gateway.hub.commands.table import COMMANDS
from gateway.model.turn import TurnKind
from tests.programs import ROOT


@pytest.mark.parametrize(
    ("text", "parsed"),
    [
        ("\xa0!Stop.", ("stop", "")),
        ("! new", ("new", "")),
        ("!stop, please", ("stop", "please")),
        ("`!stop`", ("stop", "")),
        ("**!steer: use b**", ("steer", "use b")),
        ("!steer  use\n  tabs ", ("steer", "use\n  tabs")),
        ("!stpo", (TurnKind.MISTYPED, "stpo")),
        ("! stauts", (TurnKind.MISTYPED, "stauts")),
        ("! the build is red", (TurnKind.PROMPT, "! the build is red")),
        ("![shot](a.png)", (TurnKind.PROMPT, "![shot](a.png)")),
        ("!= is wrong here", (TurnKind.PROMPT, "!= is wrong here")),
        ("please !stop", (TurnKind.PROMPT, "please !stop")),
    ],
)
def test_parse(text, parsed):
    intent = parse(text)
    assert (intent.command or intent.kind, intent.text) == parsed


@given(st.text(st.sampled_from([*"! \n“”'{},.stopSK", "\u017f", "\u212a", "\0"])) | st.text())
def test_any_text_is_a_command_or_is_passed_on_unchanged(text):
    intent = parse(text)
    if intent.kind is TurnKind.PROMPT:
        assert intent.text == text
    else:
        assert intent.command in COMMANDS or intent.kind is TurnKind.MISTYPED
    assert all(word and word in text for word in words(text))


def test_the_manual_lists_every_command():
    page = (ROOT / "docs/commands.md").read_text()
    assert set(re.findall(r"^\| `!(\w+)", page, re.MULTILINE)) == set(COMMANDS)
