"""What a turn spends counts on the day on which it was spent."""

from datetime import UTC, datetime

import pytest

from backends.types import Usage
from gateway.clock import DAY, SECOND, Clock
from gateway.model.runner import Charge
from gateway.store import audit, conversations, ledger, queue
from gateway.store.database import Database
from tests.store.test_turns import PLACE, add


class Calendar(Clock):
    days_passed = 0

    def now(self):
        first_evening = int(datetime(2030, 1, 1, 23, 59, tzinfo=UTC).timestamp()) * SECOND
        return first_evening + self.days_passed * DAY


@pytest.fixture
async def db(tmp_path):
    async with Database(tmp_path / "threadhand.db", Calendar()) as database:
        await database.write(conversations.create_if_new, PLACE.key, 0, False)
        yield database


async def run(db, *days):
    """Each day is a list of reports, and each report has (tokens, dollars) for every call."""
    turn = await db.write(queue.claim, await add(db, 1))
    for db.clock.days_passed, day in enumerate(days):
        for report in day:
            charges = [
                Charge("a", Usage(prompt_tokens=tokens, completion_tokens=tokens, cost_usd=dollars))
                for tokens, dollars in report
            ]
            await db.write(ledger.charge, turn, charges)


@pytest.mark.parametrize(
    ("days", "spent"),
    [
        pytest.param([[[(90, 19)]], [[(100, 19.5)]]], [(90, 19), (10, 0.5)], id="one call"),
        pytest.param(
            [[[(90, 19)]], [[(90, 19), (10, 0.5)]]], [(90, 19), (10, 0.5)], id="a second call"
        ),
        pytest.param([[[(90, 19)]], [[(90, 19)]]], [(90, 19)], id="nothing more"),
        pytest.param(
            [[[(90, 19)]], [[(99, 21)], [(100, 19.5)]]], [(90, 19), (10, 0.5)], id="corrected"
        ),
        pytest.param(
            [[[(90, 19)]], [[(99, 21)], [(100, 18)]]], [(90, 18), (10, 0)], id="below yesterday's"
        ),
        pytest.param([[[(90, 19)]], [[(99, 21)], [(80, 18)]]], [(80, 18)], id="tokens too"),
        pytest.param([[[(90, None)]], [[(100, 2)]]], [(90, 0), (10, 2)], id="priced at its end"),
        pytest.param([[[(90, None)]], [[(100, None)]]], [(90, None), (10, None)], id="unpriced"),
        pytest.param(
            [[[(1, 0.1)]], [[(2, 0.3)]], [[(3, 0.7)]], [[(3, 0.7)]]],
            [(1, 0.1), (1, 0.2), (1, 0.4)],
            id="several days",
        ),
    ],
)
async def test_each_part_is_on_its_day(db, days, spent):
    await run(db, *days)
    by_day = await db.read(ledger.report, "day", "2030")
    found = [(day.prompt_tokens, day.completion_tokens, day.cost_usd) for day in by_day]
    assert found == [(tokens, tokens, pytest.approx(dollars)) for tokens, dollars in spent]

    budgets = []
    for db.clock.days_passed in range(len(spent)):
        budgets.append(await db.read(ledger.spent_today, "U1", "C1"))
    assert budgets == pytest.approx([dollars or 0 for _, dollars in spent])

    last_report = [dollars for _, dollars in days[-1][-1]]
    [audited] = await db.read(audit.rows, audit.AuditFilter())
    assert audited.cost_usd == (None if None in last_report else pytest.approx(sum(last_report)))


async def test_a_call_on_two_days_is_still_one_call_of_one_turn(db):
    await run(db, [[(90, None)]], [[(100, None)]])
    [spend] = await db.read(ledger.report, "person", "2030")
    assert (spend.turns, spend.unpriced_calls, spend.prompt_tokens) == (1, 1, 100)
