"""Under `ask`, commands that only read seldom need a card, and no other command goes without."""

import subprocess
from pathlib import Path

import pytest

from backends.types import Access
from gateway.host.permissions.judge import Rules
from tests.backends.harness import plant
from tests.host.scripted import bash

FILES = ("README.md", "src/app.py", "src/util.py", "tests/test_app.py", "data/a.txt")
TOOL_SETTINGS = ("pinned/rust-toolchain.toml", "pinned/.npmrc", "pinned/go.mod")


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    base = tmp_path_factory.mktemp("commands")
    root = base / "workspace"
    plant(root, dict.fromkeys([*FILES, *TOOL_SETTINGS, "../outside.txt"], "text\n"))
    (root / "links").mkdir()
    for name in ("out", "log.gz", "archive.zip"):
        (root / "links" / name).symlink_to(base / "outside.txt")
    subprocess.run(["git", "init", "-q", root], check=True)
    return root


def listed(name):
    lines = (Path(__file__).parent / "commands" / name).read_text().splitlines()
    return [line.replace("⏎", "\n") for line in lines[2:]]


def asks(root, line):
    return Rules().judge(bash("1", line), root, Access.ASK) is None


def test_at_most_one_read_only_command_in_ten_asks(root):
    lines = listed("read_only.txt")
    asking = [line for line in lines if asks(root, line)]
    assert len(asking) <= len(lines) / 10, f"{len(asking)} of {len(lines)}:\n" + "\n".join(asking)


def test_every_other_command_asks(root):
    assert [line for line in listed("others.txt") if not asks(root, line)] == []
