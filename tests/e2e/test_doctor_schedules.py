"""What `doctor` says about the schedules of CONFIG_FILE."""

import json

import pytest

from tests.e2e.harness import on_both

pytestmark = pytest.mark.slow


@on_both
async def test_doctor_names_the_schedules_that_cannot_work(site, chat):
    good = {"cron": "0 8 * * *", "channel": chat.channel, "prompt": "Look.", "run_as": chat.alice}
    nowhere, nobody = ("404404", "505505") if chat.channel.isdigit() else ("C0NOSUCH1", "U0NOBODY1")
    schedules = {
        "good": good,
        "alike": good,
        "lost": good | {"channel": nowhere},
        "orphan": good | {"run_as": nobody},
        "barred": good | {"run_as": chat.bob},
    }
    config = site.root / "team.yaml"
    config.write_text(json.dumps({"schedules": schedules}))
    site.use("anthropic", CONFIG_FILE=str(config), ALLOWED_USERS=chat.alice)
    rows = " ".join((await site.cli("doctor")).out.split())
    assert "Schedule good and 1 more ok" in rows
    assert f"Schedule lost fail the bot is not in {nowhere}" in rows
    assert "Schedule orphan fail run_as" in rows
    assert "Schedule barred fail run_as" in rows
