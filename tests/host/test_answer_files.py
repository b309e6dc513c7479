"""Which files of an answer need a person's consent, and what the audit holds of each."""

import os

import pytest

from backends.types import Access, ToolStatus
from gateway.spool import Spool
from tests.files import files_in, in_memory
from tests.host.scripted import (
    ALLOW,
    DENY,
    Scripted,
    finish,
    outcome_of,
    sh,
    shell,
    spec,
    until,
)

ANSWER = "Here.\nATTACH: README\nATTACH: .env"


@pytest.fixture(autouse=True)
def ignored_files(repo):
    sh(repo, "echo .env >> .git/info/exclude; echo A=1 > .env; ln -s .env notes; mkdir build")
    (repo / "build/old.html").write_text("old")
    os.utime(repo / "build/old.html", (1, 1))


def audit(outcome):
    return [(each.call.paths, each.verdict, each.call.status) for each in outcome.tools]


async def request_of(runner, turn):
    await runner.start(turn)
    [request] = (await until(runner, turn, lambda progress: progress.requests)).requests
    return request


@pytest.mark.parametrize("access", [Access.READ_ONLY, Access.ASK, Access.FULL])
async def test_a_refused_file_stays_and_the_answer_says_so(host, tmp_path, access):
    outcome = await finish(await host(Scripted(ANSWER)), spec(access=access), DENY)
    assert outcome.text == "Here.\n`.env` was not attached: the request was denied."
    assert files_in(Spool(tmp_path / "data")) == [b"readme\n"]
    assert audit(outcome) == [
        ((".env",), "denied", ToolStatus.FAILED),
        (("README",), "unasked", ToolStatus.DONE),
    ]


async def test_what_is_sent_is_what_was_there_when_the_card_went_up(host, repo):
    runner, turn = await host(Scripted("ATTACH: .env\nATTACH: build/old.html")), spec()
    request = await request_of(runner, turn)
    sh(repo, "echo B=2 > .env")
    outcome = await outcome_of(runner, turn, ALLOW)
    assert [in_memory(file).data for file in outcome.files] == [b"A=1\n", b"old"]
    assert audit(outcome) == [((".env", "build/old.html"), "allowed", ToolStatus.DONE)]
    assert (outcome.tools[0].by, request.grant) == ("bob", "")


@pytest.mark.parametrize(
    ("command", "name", "is_sent"),
    [
        (r"printf '\211PNG\r\n\032\n' > build/shot", "build/shot", True),
        ("echo new > build/report.html", "build/report.html", True),
        ("echo new > 'src/:new*.txt'", "src/:new*.txt", True),
        ("true", "build/old.html", False),
        ("echo B=2 >> .env", ".env", False),
        ("echo new > build/dump.sql", "build/dump.sql", False),
        ("true", "notes", False),
        ("echo broken > .git/index", ".env", False),
    ],
)
async def test_of_ignored_files_only_a_new_picture_or_report_goes_unasked(
    host, command, name, is_sent
):
    outcome = await finish(await host(Scripted(shell(command, f"ATTACH: {name}"))), spec(), DENY)
    assert bool(outcome.files) is is_sent
    assert [record.verdict for record in outcome.tools] == ["unasked" if is_sent else "denied"]


async def test_outside_git_a_hidden_file_asks(host, repo):
    sh(repo, "rm -rf .git")
    outcome = await finish(await host(Scripted(ANSWER)), spec(), DENY)
    assert [file.name for file in outcome.files] == ["README"]


async def test_a_stop_withdraws_the_card_and_keeps_the_answer(host):
    runner, turn = await host(Scripted(ANSWER)), spec()
    await request_of(runner, turn)
    await runner.cancel(turn.run_id)
    outcome = await outcome_of(runner, turn)
    assert outcome.stopped and outcome.tools[0].by == "withdrawn"
    assert outcome.text == "Here.\n`.env` was not attached: the turn was stopped.\n\nStopped."


async def test_a_card_holds_for_a_later_run_only_if_the_content_is_the_same(host, repo):
    fingerprints = []
    for command in ("true", "touch .env", "echo B=2 > .env"):
        sh(repo, command)
        runner = await host(Scripted(ANSWER))
        fingerprints.append((await request_of(runner, spec())).fingerprint)
        await runner.close()
    assert fingerprints[0] == fingerprints[1] != fingerprints[2]
