"""The architecture page names only what exists."""

import re

from tests.programs import ROOT

PAGE = (ROOT / "docs/architecture.md").read_text()


def test_every_path_exists():
    paths = re.findall(r"`((?:gateway|backends|migrations|tests)/[\w/.]*)`", PAGE)
    assert len(paths) > 30
    assert [path for path in paths if not (ROOT / path).exists()] == []


def test_every_step_of_a_message_names_a_function_of_its_file():
    steps = re.findall(r"^\| (\d+) \| `(\S+)` \| `(\w+)` \|", PAGE, re.MULTILINE)
    assert [int(number) for number, _, _ in steps] == list(range(1, len(steps) + 1)) != []
    for _, path, function in steps:
        assert f"def {function}(" in (ROOT / path).read_text(), (path, function)


def test_the_map_has_every_folder_of_the_top_two_levels():
    folders = [
        package.parent
        for parent in ("gateway", "gateway/hub", "gateway/host", "backends")
        for package in (ROOT / parent).glob("*/__init__.py")
    ]
    assert folders
    assert [folder for folder in folders if f"  {folder.name}/" not in PAGE] == []
