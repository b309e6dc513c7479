import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.hub.commands.parse import COMMANDS, MISTYPED, parse, words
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
        ("!stpo", (MISTYPED, "stpo")),
        ("! stauts", (MISTYPED, "stauts")),
        ("! the build is red", ("", "! the build is red")),
        ("![shot](a.png)", ("", "![shot](a.png)")),
        ("!= is wrong here", ("", "!= is wrong here")),
        ("please !stop", ("", "please !stop")),
    ],
)
def test_parse(text, parsed):
    assert parse(text) == parsed


@given(st.text(st.sampled_from([*"! \n“”'{},.stopSK", "\u017f", "\u212a", "\0"])) | st.text())
def test_any_text_is_a_command_or_is_passed_on_unchanged(text):
    command, rest = parse(text)
    assert rest == text if not command else command in {*COMMANDS, MISTYPED}
    assert all(word and word in text for word in words(text))


def test_the_manual_lists_every_command():
    page = (ROOT / "docs/chat.md").read_text()
    assert set(re.findall(r"^\| `!(\w+)", page, re.MULTILINE)) == set(COMMANDS)
