"""The undo log's files are a stored format."""

import json
import os

from gateway.host.workspace.changes.change import Change
from gateway.host.workspace.changes.checkpoints import Checkpoint
from gateway.host.workspace.changes.undo_log import TurnChanges, UndoLog

NOT_UTF8 = os.fsdecode(b"caf\xe9")
STORED = (
    '{"start": {"head": "abc", "files": {"caf\\udce9": "100644 111", "big": "? 9 7"}, '
    '"committed": {"caf\\udce9": ""}, "ignored": ["build/", "caf\\udce9.log"], "taken_ns": 5}, '
    '"watched": ["*.env"], "changes": [["caf\\udce9", "100644 111", ""]], "shown_to": "t2"}'
)
TURN = TurnChanges(
    turn_id="t1",
    start=Checkpoint(
        head="abc",
        files={NOT_UTF8: "100644 111", "big": "? 9 7"},
        committed={NOT_UTF8: ""},
        ignored=("build/", f"{NOT_UTF8}.log"),
        taken_ns=5,
    ),
    watched=("*.env",),
    changes=[Change(NOT_UTF8, "100644 111", "")],
    shown_to="t2",
)


def test_a_released_record_is_read_and_written_as_it_was(tmp_path):
    (tmp_path / "t1.json").write_text(STORED)
    assert UndoLog(tmp_path).get("t1") == TURN
    UndoLog(tmp_path / "new").put(TURN)
    written = json.loads((tmp_path / "new/t1.json").read_text())
    released = json.loads(STORED)
    released["start"] |= {"merging": [], "reflog_size": 0}
    assert written == released | {"carried": [], "author": "", "unclear": [], "reverting": []}


def test_the_latest_is_the_last_that_was_put_and_is_whole(tmp_path):
    log = UndoLog(tmp_path)
    for turn_id in "bcab":
        log.put(TurnChanges(turn_id, Checkpoint(""), ()))
        assert log.latest().turn_id == turn_id
    (tmp_path / "b.json").write_text("")
    assert log.latest().turn_id == "a"
