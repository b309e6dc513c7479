import pytest

from backends.types import Usage
from gateway.model.chat import Message, Place, Post
from gateway.model.runner import Charge
from gateway.model.turn import Intent, NewTurn, Origin, OriginKind, TurnResult, TurnState
from gateway.store import conversations, ledger, outbox, queue, retention, runs, turns
from gateway.store.database import Database
from gateway.store.locks import this_process
from gateway.store.queue import NotClaimed
from gateway.store.runs import Ending

PLACE = Place("slack", "C1")
DEAD = "1:1"
ANSWERED = Ending(result=TurnResult.ANSWERED)


@pytest.fixture
async def db(tmp_path):
    async with Database(tmp_path / "threadhand.db") as database:
        await database.write(conversations.create_if_new, PLACE.key, 0, False)
        yield database


async def add(db, at, owner=""):
    message = Message(place=PLACE, id=str(at), at=at, author="U1", text="private words")
    new = NewTurn(
        origin=Origin(OriginKind.MESSAGE, message.id),
        requester=message.author,
        requested_at=at,
        place=PLACE,
        conversation=PLACE.key,
        intent=Intent(text=message.text),
        message=message,
    )
    return await db.write(turns.add, new, owner)


async def test_the_oldest_is_claimed_whenever_it_arrived(db):
    late, early = await add(db, 2), await add(db, 1)
    assert await db.write(queue.claim, late) is NotClaimed.NO_LONGER_NEXT
    assert (await db.write(queue.claim, early)).state is TurnState.RUNNING


async def test_a_superseded_run_cannot_finish_the_turn(db):
    first = await db.write(queue.claim, await add(db, 1))
    await db.write(runs.requeue, first, [], crashed=True)
    second = await db.write(queue.claim, first)
    posts = [outbox.Delivery(PLACE.key, PLACE, Post("answer"))]
    ending = Ending(result=TurnResult.ANSWERED, posts=posts)
    assert not await db.write(runs.close, first, ending)
    assert await db.write(runs.close, second, ending)
    assert not await db.write(runs.close, second, ending)
    assert await db.read(outbox.unsent_count) == 1


@pytest.mark.parametrize("lives", [True, False])
async def test_another_process_blocks_a_conversation_only_while_it_lives(db, lives):
    await db.write(queue.claim, await add(db, 1, this_process() if lives else DEAD))
    claimed = await db.write(queue.claim, await add(db, 2))
    if lives:
        assert claimed is NotClaimed.BUSY
    else:
        assert claimed.state is TurnState.RUNNING


async def test_pruning_forgets_the_text_but_not_the_message(db):
    await db.write(runs.close, await add(db, 1), ANSWERED)
    cutoff = db.clock.now()
    await db.write(runs.close, await add(db, 2), ANSWERED)
    await add(db, 3)
    await db.write(retention.prune_turns, cutoff)
    rows = await db.execute_fetchall("SELECT * FROM turns ORDER BY at")
    assert ["private" in repr(tuple(row)) for row in rows] == [False, True, True]
    assert await add(db, 1) is None


async def test_a_replayed_stop_keeps_its_target(db):
    first, _, command = await add(db, 1), await add(db, 2), await add(db, 3)
    assert (await db.write(queue.target_of, command)).id == first.id
    await db.write(runs.close, first, Ending(result=TurnResult.STOPPED))
    assert (await db.write(queue.target_of, command)).id == first.id


async def test_a_button_from_another_database_finds_no_turn(db):
    turn = await add(db, 1)
    assert await db.read(turns.by_reference, turn.reference) == turn
    assert await db.read(turns.by_reference, f"{turn.id}-0123456789") is None


async def test_a_runs_later_charges_replace_its_earlier_ones(db):
    turn = await db.write(queue.claim, await add(db, 1))
    for costs in ([0.25], [0.5, None, 1.0]):
        await db.write(ledger.charge, turn, [Charge("a", Usage(cost_usd=c)) for c in costs])
    assert await db.read(ledger.spent_today, "U1", "C1") == 1.5
    assert await db.read(ledger.spent_today, "U2") == 0
