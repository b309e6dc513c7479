import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from backends import BackendError, BackendName, TurnRequest, create_backend, resolve_backend_name

NAMES = [name.value for name in BackendName]


@given(st.sampled_from(NAMES), st.randoms())
def test_case_and_spaces_are_ignored(name, random):
    typed = "".join(random.choice([letter, letter.upper()]) for letter in name)
    assert resolve_backend_name(f" {typed} ") == name


@pytest.mark.parametrize("value", [None, "", " ", "claude_code", "Claude_Code"])
def test_unset_and_the_long_name_are_claude(value):
    assert resolve_backend_name(value) == "claude"


@given(st.text(min_size=1).map("x{}".format))
def test_an_unknown_name_lists_the_valid_ones(value):
    with pytest.raises(ValueError, match=", ".join(NAMES)):
        resolve_backend_name(value)


def test_plug_ins_are_found_and_a_broken_one_is_named(tmp_path, monkeypatch):
    info = tmp_path / "parrot-1.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Name: parrot\nVersion: 1\n")
    points = (
        "[threadhand.backends]\nParrot = backends.echo:create\nbroken = no_such_module:create\n"
    )
    (info / "entry_points.txt").write_text(points)
    monkeypatch.syspath_prepend(tmp_path)
    assert create_backend("parrot").name == "echo"
    with pytest.raises(BackendError, match=r"broken.*no_such_module"):
        create_backend("broken")


def test_only_the_chosen_backend_is_imported():
    code = "import sys, backends; backends.create_backend('claude'); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"acp", "anthropic", "openai", "mcp", "pydantic", "gateway"} & set(loaded)


@pytest.mark.parametrize(("message", "answer"), [("hi", "hi"), ("", ""), (None, "alice: hi")])
async def test_echo_repeats_the_message_or_else_the_prompt(message, answer):
    async def ignore(event):
        pass

    request = TurnRequest(prompt="alice: hi", message=message, directory=Path(), session_id="kept")
    result = await create_backend("echo").execute(request, ignore, None)
    assert (result.response_text, result.session_id) == (answer, "kept")
