import pytest

from backends.cli.confined.moving_in import Move, is_inside, mark_as_inside
from tests.backends.harness import plant
from tests.backends.sandbox_folders import SandboxFolders


@pytest.fixture
def sandbox(tmp_path):
    return SandboxFolders(tmp_path / "sandbox")


def move_in(sandbox, state, session_id):
    move = Move(session_id=session_id, sandbox=sandbox, run_outside=None, run_inside=None)
    move.copy_session(state, "sessions/{id}/**/*")
    own = sandbox.own_folder(state)
    return {str(path.relative_to(own)): path.read_text() for path in own.rglob("*.txt")}


def test_only_the_sessions_own_files_come_and_none_is_overwritten(tmp_path, sandbox):
    state = tmp_path / "state"
    names = ("a/one.txt", "a/deep/two.txt", "b/other.txt")
    plant(state / "sessions", dict.fromkeys(names, "outside"))
    (state / "sessions/a/link.txt").symlink_to(state / "sessions/b/other.txt")
    plant(sandbox.own_folder(state), {"sessions/a/one.txt": "inside"})
    assert move_in(sandbox, state, "a") == {
        "sessions/a/one.txt": "inside",
        "sessions/a/deep/two.txt": "outside",
    }


@pytest.mark.parametrize("session_id", ["*", ".", "..", "b/../b", "linked"])
def test_no_id_brings_another_sessions_files(tmp_path, sandbox, session_id):
    state = tmp_path / "state"
    plant(state, {"sessions/b/other.txt": "outside"})
    (state / "sessions/linked").symlink_to("b")
    assert move_in(sandbox, state, session_id) == {}


def test_a_session_is_marked_for_one_sandbox_and_its_latest_directory(tmp_path, sandbox):
    checkout, clone = tmp_path / "checkout", tmp_path / "clone"
    for directory in (checkout, clone):
        mark_as_inside(sandbox, "../a", directory)
    assert is_inside(sandbox, "../a", clone)
    assert not is_inside(sandbox, "../a", checkout)
    assert not is_inside(sandbox, "a", clone)
    assert not is_inside(SandboxFolders(tmp_path / "other"), "../a", clone)
