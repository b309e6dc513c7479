import json

import pytest

from backends.cli.confined.confinement import LoginFile
from backends.cli.confined.logins import exchange_logins, with_fields
from tests.backends.sandbox_folders import SandboxFolders


class Conversation:
    def __init__(self, root, login):
        self._sandbox, self._login = SandboxFolders(root), login
        self.copy = self._sandbox.own_folder(login.state) / login.name
        self.exchange(before_call=True)

    def exchange(self, before_call=False):
        exchange_logins(self._sandbox, [self._login], before_call=before_call)


def read(path):
    return json.loads(path.read_text())


@pytest.fixture
def original(tmp_path):
    path = tmp_path / "home/login.json"
    path.parent.mkdir()
    path.write_text('{"token": "old", "key": "private"}')
    return path


@pytest.fixture
def conversations(tmp_path, original):
    login = LoginFile(
        state=original.parent,
        name=original.name,
        for_sandbox=lambda content: {"token": content["token"]},
        with_refreshed_tokens=lambda content, copy: content | {"token": copy["token"]},
    )
    return [Conversation(tmp_path / name, login) for name in ("first", "second")]


def test_a_refresh_reaches_the_operator_and_the_others_and_nothing_else_does(
    original, conversations
):
    first, second = conversations
    assert read(first.copy) == {"token": "old"}
    first.copy.write_text('{"token": "new", "helper": "planted"}')
    first.exchange()
    second.exchange()
    assert read(original) == {"token": "new", "key": "private"}
    assert read(second.copy) == {"token": "new"}


def test_of_two_refreshes_the_first_counts(original, conversations):
    for name, conversation in zip(("first", "second"), conversations, strict=True):
        conversation.copy.write_text(json.dumps({"token": name}))
        conversation.exchange()
    assert read(original)["token"] == read(conversations[1].copy)["token"] == "first"


@pytest.mark.parametrize("damage", ['{"tok', "[]", "{}"])
def test_a_damaged_copy_harms_nobody_and_is_mended_for_the_next_call(
    original, conversations, damage
):
    first, _ = conversations
    first.copy.write_text(damage)
    first.exchange()
    assert read(original)["token"] == "old"
    first.exchange(before_call=True)
    assert read(first.copy) == {"token": "old"}


def test_a_link_in_the_copys_place_is_neither_read_nor_written(tmp_path, original, conversations):
    first, _ = conversations
    other = tmp_path / "other.json"
    other.write_text('{"token": "other"}')
    first.copy.unlink()
    first.copy.symlink_to(other)
    first.exchange(before_call=True)
    assert (read(original)["token"], read(other)["token"]) == ("old", "other")
    assert not first.copy.is_symlink()


def test_logging_out_removes_the_copies(original, conversations):
    original.unlink()
    conversations[0].exchange()
    assert not conversations[0].copy.exists()


@pytest.mark.parametrize("expiry", ["Infinity", "NaN", "true", '"soon"'])
def test_an_expiry_that_would_spoil_the_operators_file_is_not_taken(expiry):
    copy = json.loads(f'{{"expires": {expiry}}}')
    assert with_fields({"expires": 5}, copy, "expires") == {"expires": 5}
