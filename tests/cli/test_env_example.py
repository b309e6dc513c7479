"""A copy of `.env.example` is the other way to what `init` writes."""

import io

from gateway.cli.init.command import init
from gateway.settings import load_settings
from gateway.settings.env_file import read_env_file
from tests.programs import ROOT

EXAMPLE = ROOT / ".env.example"


def test_an_untouched_copy_sets_nothing():
    file = read_env_file(EXAMPLE, {})
    assert (file.values, file.problems, file.warnings) == ({}, [], [])


def test_its_first_five_lines_are_what_init_asks_for_and_are_enough_to_serve(tmp_path, monkeypatch):
    shop = tmp_path / "shop"
    shop.mkdir()
    monkeypatch.setattr("sys.stdin", io.StringIO(f"codex\n{shop}\nU1\nslack\nxoxb-1\nxapp-1\n"))
    assert init(tmp_path / "written") == 0
    answers = read_env_file(tmp_path / "written", {}).values

    lines = EXAMPLE.read_text().splitlines()
    filled_in = [line + answers[line.removesuffix("=")] for line in lines[:5]]
    copy = tmp_path / "copy"
    copy.write_text("\n".join(filled_in + lines[5:]))
    assert read_env_file(copy, {}).values == answers
    assert load_settings(copy, {}, serving=True).warnings == ()
