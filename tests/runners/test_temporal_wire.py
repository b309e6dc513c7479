import json
import os
import subprocess
import sys
import zlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from backends.types import Question, ToolKind, ToolState
from gateway.model.runner import ApprovalRequest, Job, Outcome, Progress, RunSpec
from gateway.runners.temporal import wire

any_text = st.text(st.characters(exclude_categories=["Cs"])) | st.just("caf\udce9")


def frame(message):
    head = zlib.compress(json.dumps(message).encode())
    return len(head).to_bytes(4) + head


def decode(kind, data):
    message, _ = wire.decode(kind, data[wire.LENGTH_BYTES :])
    return message


@given(text=any_text)
def test_any_text_arrives_unchanged(text):
    spec = RunSpec(run_id="r", turn_id="t", conversation="c", backend="b", text=text)
    assert decode(RunSpec, wire.encode(spec)) == spec
    report = wire.RunReport(outcome=Outcome(text=text))
    assert decode(wire.RunReport, wire.encode(report)) == report


def test_calls_and_questions_keep_their_types():
    subjects = [ToolState(id="1", name="Bash", kind=ToolKind.EXECUTE), Question("Which?", ("a",))]
    requests = tuple(
        ApprovalRequest(id="1", subject=s, directory="", fingerprint="") for s in subjects
    )
    report = wire.RunReport(progress=Progress(requests=requests))
    decoded = decode(wire.RunReport, wire.encode(report))
    assert decoded == report
    assert decoded.progress.requests[0].subject.kind is ToolKind.EXECUTE


def test_a_newer_version_may_add_fields_and_an_older_one_may_lack_them():
    known = {"run_id": "r", "turn_id": "t", "conversation": "c", "backend": "b"}
    spec = decode(RunSpec, frame({**known, "mood": 1, "constraints": {"colour": "red"}}))
    assert spec == RunSpec(**known)
    assert spec.job is Job.PROMPT


@pytest.mark.parametrize(
    "data",
    [
        frame({"run_id": "r", "turn_id": "t", "conversation": "c", "backend": "b", "job": "new"}),
        b"not a frame",
    ],
)
def test_what_cannot_be_read_names_the_fix(data):
    with pytest.raises(wire.WireError, match="same version"):
        decode(RunSpec, data)


def test_temporal_is_not_imported_without_an_address(tmp_path):
    main = "from gateway.cli import main; main()"
    ran = subprocess.run(
        [sys.executable, "-X", "importtime", "-c", main, "ask", "hello"],
        env={"PATH": os.environ["PATH"], "HOME": str(tmp_path), "AGENT_BACKEND": "echo"},
        cwd=tmp_path,
        capture_output=True,
        text=True,
        check=True,
    )
    assert "hello" in ran.stdout
    assert "gateway.runners.local" in ran.stderr
    assert "temporalio" not in ran.stderr
