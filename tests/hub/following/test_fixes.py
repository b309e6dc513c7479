"""The fixes that the hub starts by itself, under PR_FOLLOW=fix."""

import pytest

from tests.hub.harness.chat import BOB
from tests.hub.harness.seams import CheckState, ErrorKind, PullState


@pytest.fixture
def push_fix(runner, pull):
    async def push_fix(commit):
        await runner.last.finish("Fixed.", published=pull.push(commit, was_approved=False))

    return push_fix


@pytest.mark.slow
async def test_an_approval_covers_so_many(hub, pull, publish, poll, fixes, push_fix):
    await hub.start(pr_follow="fix", repair_rounds=2)
    await publish()
    pull.check()
    (notice,) = await poll()
    assert (notice.buttons, notice.notify) == ([], "")
    await hub.crash_and_restart(repair_rounds=5)
    await push_fix("ours-2")

    pull.push("theirs")
    pull.review("Rename it.")
    await poll()
    await push_fix("ours-3")
    assert [(fix.spec.tickets[0].kind, fix.spec.publishing.is_covered) for fix in fixes()] == [
        ("check_failed", True),
        ("check_failed", True),
        ("review", True),
    ]

    pull.check()
    (notice,) = await poll()
    assert "(2) are used up" in notice.text and notice.buttons == ["Fix this"]
    await publish("ours-4", by=BOB)
    pull.check()
    await poll()
    assert (len(fixes()), fixes()[-1].spec.author) == (4, "bob")

    await hub.crash_and_restart(pr_follow="notify")
    assert [fix.spec.publishing.is_covered for fix in fixes()[-2:]] == [True, False]


async def test_whose_commit_it_is(hub, runner, pull, publish, poll, fixes):
    await hub.start(pr_follow="fix", repair_rounds=5)
    await publish()
    pull.check()
    await poll()

    published = pull.push("ours-2", was_approved=False)  # its outcome is not stored yet
    pull.check()
    assert await poll() == []
    await runner.last.finish(published=published)
    pull.change(head="ours-1")  # the forge lags
    pull.check("lint")
    assert await poll() == []
    pull.change(head="ours-2")
    await poll()
    assert len(fixes()) == 2

    await runner.last.finish("Nothing to change.")
    pull.push("theirs")
    pull.check()
    (notice,) = await poll()
    assert notice.buttons == ["Fix this"] and len(fixes()) == 2


async def test_a_fix_that_meets_an_outage_can_be_asked_for_again(
    hub, chat, runner, pull, publish, poll, fixes
):
    await hub.start()
    await publish()
    pull.check()
    (notice,) = await poll()
    await chat.press(notice, "Fix this")
    await runner.last.finish("No.", is_error=True, error_kind=ErrorKind.RATE_LIMIT)
    assert chat.last.buttons == []
    await chat.press(notice, "Fix this")
    assert len(fixes()) == 2


async def test_what_comes_meanwhile(hub, chat, runner, pull, publish, poll, fixes, push_fix):
    await hub.start(pr_follow="fix", repair_rounds=5)
    await publish()
    await chat.say("slow")
    pull.check()
    await poll()
    pull.review("First.")
    await poll()
    await runner.last.finish()

    pull.check("lint")  # of a commit that the fix replaces
    pull.review("Second.")
    await poll()
    pull.review("Third.")
    await poll()
    await push_fix("ours-2")
    await poll()
    assert [
        [(ticket.issue_id, ticket.message.splitlines()[-1]) for ticket in fix.spec.tickets]
        for fix in fixes()
    ] == [[("PR-1", "tests"), ("PR-2", "First.")], [("PR-1", "Second."), ("PR-2", "Third.")]]


@pytest.mark.slow
async def test_a_waiting_fix_ends_with_its_pull_request(
    hub, chat, runner, pull, publish, poll, fixes
):
    await hub.start(pr_follow="fix")
    await publish()
    await chat.say("slow")
    pull.check()
    await poll()
    pull.change(state=PullState.CLOSED)
    dropped, closed = await poll()
    await runner.last.finish()
    assert "no longer needed" in dropped.text and "was closed" in closed.text
    assert fixes() == []


async def test_a_waiting_fix_loses_what_no_longer_holds(
    hub, chat, runner, pull, publish, poll, fixes
):
    await hub.start(pr_follow="fix")
    await publish()
    await chat.say("slow")
    pull.check()
    await poll()
    pull.check(state=CheckState.PASSED)  # someone has run it again
    (dropped,) = await poll()
    assert "no longer needed" in dropped.text

    pull.change(has_conflict=True)
    pull.review("Rename it.")
    await poll()
    pull.change(head="theirs", has_conflict=False)
    await poll()
    await runner.last.finish()
    (fix,) = fixes()
    assert [(ticket.issue_id, ticket.kind) for ticket in fix.spec.tickets] == [("PR-1", "review")]


@pytest.mark.slow
async def test_rights_are_those_of_today(hub, chat, pull, publish, poll, fixes):
    await hub.start(pr_follow="fix")
    await publish()
    await chat.say("!access read-only")
    pull.review("First.")
    (notice,) = await poll()
    assert notice.buttons == []

    await chat.say("!access ask")
    await hub.restart(allowed_users=BOB)
    pull.review("Second.")
    (notice,) = await poll()
    assert notice.buttons == ["Fix this"] and fixes() == []


@pytest.mark.slow
async def test_a_pause_after_three_failures(hub, chat, runner, pull, publish, poll, fixes):
    await hub.start(pr_follow="fix", repair_rounds=9)
    await publish()
    pull.review("Again.")
    for _ in range(3):
        await poll()
        pull.review("Meanwhile.")
        await poll()
        await runner.last.finish("It broke.", is_error=True)
    pause, postponed = await poll(2)
    assert "are paused" in pause.text and postponed.buttons == ["Fix this"]
    pull.review("Again.")
    (notice,) = await poll()
    assert notice.buttons == ["Fix this"] and len(fixes()) == 3

    await chat.say("go on")
    pull.review("Again.")
    await poll()
    assert len(fixes()) == 4


@pytest.mark.slow
async def test_twenty_wakes_between_messages(hub, runner, pull, publish, poll, fixes):
    await hub.start(pr_follow="fix")
    await publish()
    runner.slow_jobs.clear()
    runner.outcome = {"published": pull.push("ours-1", covered_fixes=2)}  # each got its own card
    for _ in range(21):
        pull.review("Again.")
        notice, *_ = await poll()
    assert len(fixes()) == 20 and notice.buttons == ["Fix this"]
