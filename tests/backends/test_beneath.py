import os

import pytest

from backends.beneath import clear_way_beneath, read_beneath, write_beneath


@pytest.fixture
def top(tmp_path):
    """An agent's folder, with links to a folder and a file outside it."""
    (tmp_path / "outside").mkdir()
    (tmp_path / "outside/secret").write_text("secret")
    (tmp_path / "top").mkdir()
    (tmp_path / "top/folder").symlink_to(tmp_path / "outside")
    (tmp_path / "top/file").symlink_to(tmp_path / "outside/secret")
    os.mkfifo(tmp_path / "top/pipe")
    return tmp_path / "top"


@pytest.mark.parametrize("name", ["folder/secret", "file", "pipe", "../outside/secret"])
def test_only_a_plain_file_with_no_link_on_its_way_is_read(top, name):
    with pytest.raises(OSError):
        read_beneath(top, top / name)


def test_a_write_makes_its_folders_and_replaces_a_link_without_following_it(top):
    for name in ("new/deep/file", "file"):
        write_beneath(top, top / name, b"ours")
        assert read_beneath(top, top / name) == b"ours"
    with pytest.raises(OSError):
        write_beneath(top, top / "folder/secret", b"ours")
    assert (top.parent / "outside/secret").read_text() == "secret"


def test_what_stands_in_the_way_is_moved_aside_and_not_followed(top):
    clear_way_beneath(top, top / "folder/inner/settings", for_folder=False)
    assert (top / "folder/inner").is_dir() and not (top / "folder").is_symlink()
    assert os.listdir(top.parent / "outside") == ["secret"]
