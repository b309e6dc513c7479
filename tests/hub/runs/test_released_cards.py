"""An edit's card from an earlier version keeps working, though its diff now reads otherwise."""

import pytest

from gateway.model.runner import ApprovalRequest
from tests.hub.harness.seams import ToolKind, ToolState

EDIT = ToolState(id="1", name="Edit", kind=ToolKind.EDIT, paths=("a",))


async def ask(runner, fingerprint, *former):
    request = ApprovalRequest(
        id="1", subject=EDIT, directory="/repo", fingerprint=fingerprint, former_fingerprints=former
    )
    await runner.last.show(requests=(request,))


def as_released(db):
    db.execute("UPDATE approvals SET request = json_remove(request, '$.former_fingerprints')")


async def test_its_button_answers_the_same_edit_after_any_number_of_restarts(hub, chat, runner):
    await hub.start(shutdown_grace_seconds=0)
    await chat.say("slow")
    await ask(runner, "passage")
    card = chat.last
    await hub.database.write(as_released)
    for _ in range(2):
        await hub.restart()
        await ask(runner, "in its place", "passage")
    await chat.press(card, "Allow")
    assert [decision.allowed for decision in runner.last.decisions] == [True]


@pytest.mark.parametrize(("is_released", "former"), [(True, "other"), (False, "passage")])
async def test_no_other_card_carries_over(hub, chat, runner, is_released, former):
    await hub.start(shutdown_grace_seconds=0)
    await chat.say("slow")
    await ask(runner, "passage")
    card = chat.last
    if is_released:
        await hub.database.write(as_released)
    await hub.restart()
    await ask(runner, "in its place", former)
    assert card.footer.startswith("Withdrawn")
