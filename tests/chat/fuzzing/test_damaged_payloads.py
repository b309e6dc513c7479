"""Whatever a payload holds, the good message after it is answered. `bench.fuzz` tries more."""

from random import Random

import pytest

from tests.chat.fuzzing.discord import DiscordTrial, discord_trial
from tests.chat.fuzzing.slack import SlackTrial, slack_trial

ATTEMPTS = 12


@pytest.mark.parametrize(
    ("open_trial", "way"),
    [
        *((slack_trial, way) for way in SlackTrial.WAYS),
        *((discord_trial, way) for way in DiscordTrial.WAYS),
    ],
)
async def test_a_good_message_is_answered_after_each_damaged_payload(tmp_path, open_trial, way):
    async with open_trial(tmp_path, Random(way)) as trial:
        for _ in range(ATTEMPTS):
            await trial.attempt(way)
