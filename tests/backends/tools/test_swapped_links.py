"""We read and write outside the sandbox, while a process inside may swap a folder for a link."""

import os

import pytest

from backends.repository.files import Repository
from backends.tools import files, search_process
from backends.tools.calls import ToolError
from backends.tools.paths import ToolPaths
from backends.types import TurnRequest


@pytest.fixture
def work(tmp_path):
    for folder, text in (("work/docs", "ours"), ("outside", "secret")):
        (tmp_path / folder).mkdir(parents=True)
        (tmp_path / folder / "a.md").write_text(text)
    return tmp_path / "work"


def swap(work):
    (work / "docs").rename(work / "moved")
    (work / "docs").symlink_to(work.parent / "outside")
    return True


def test_a_path_that_was_checked_is_not_followed_through_a_new_link(work):
    change = files.plan_write(work / "docs/new.md", "planted")
    swap(work)
    for act in (lambda: files.read(work / "docs/a.md", 1, 10), change.apply):
        with pytest.raises((OSError, ToolError)):
            act()
    assert search_process.lines_of(work / "docs/a.md") == []
    assert os.listdir(work.parent / "outside") == ["a.md"]


def test_nor_is_a_file_of_the_repositorys_set_up(work):
    repository = Repository(work, may_read=lambda path: swap(work))
    assert repository.read(work / "docs/a.md") is None


def test_in_a_sandbox_our_file_tools_leave_gits_folder_to_the_shell(work):
    paths = ToolPaths(TurnRequest(prompt="", directory=work, sandbox=object()))
    assert paths.resolve_for_changing(".gitignore") == work / ".gitignore"
    with pytest.raises(ToolError, match="bash"):
        paths.resolve_for_changing(".git/hooks/pre-commit")
