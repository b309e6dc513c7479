"""`schedules` in the config file."""

import json

import pytest

from backends.types import Access
from gateway.settings import SettingsError, load_settings

DAILY = {"cron": "@daily", "channel": "C1", "prompt": "Look around.", "run_as": "U1"}
SLACK = {"SLACK_BOT_TOKEN": "xoxb-1", "SLACK_APP_TOKEN": "xapp-1", "ALLOWED_USERS": "*"}


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def load(changes, name="daily", **environ):
        (tmp_path / "config.yaml").write_text(json.dumps({"schedules": {name: DAILY | changes}}))
        environ = {"CONFIG_FILE": "config.yaml", "HOME": str(tmp_path), **SLACK, **environ}
        return load_settings(environ=environ, serving=True)

    return load


def test_a_schedule_is_read_only_and_takes_a_zone_in_any_letter_case(load):
    schedule = load({"timezone": "america/new_york"}).schedules()["daily"]
    assert (schedule.cron, schedule.timezone) == ("0 0 * * *", "America/New_York")
    assert schedule.access is Access.READ_ONLY


@pytest.mark.parametrize(
    ("changes", "complaint"),
    [
        ({"cron": "0 0 8 * * *"}, "cron: A cron line has five fields"),
        ({"timezone": "Berlin"}, "timezone: .* Did you mean Europe/Berlin"),
        ({"run_as": "alice"}, "run_as: 'alice' is not one person's id"),
        ({"run_as": "S123"}, "run_as: 'S123' is not one person's id"),
        ({"run_as": "123"}, "run_as: '123' is not an id on the channel's platform"),
        ({"channel": "#general"}, "channel: .* is not an id"),
        ({"channel": "12", "run_as": "34"}, "channel: .* Set DISCORD_BOT_TOKEN"),
        ({"access": "auto"}, "access: auto needs a sandbox"),
        ({"prompt": " "}, "prompt: The text is empty"),
        ({"prompt": "x" * 20_001}, "prompt: .* the limit is 20,000"),
        ({"repository": "api"}, "repository: there is no repository 'api'"),
        ({"promt": "x"}, "promt .*Did you mean prompt"),
    ],
)
def test_a_mistake_is_named_with_its_key(load, changes, complaint):
    with pytest.raises(SettingsError, match=f"schedules.daily.{complaint}"):
        load(changes)


def test_its_name_is_one_word_and_its_channel_is_served(load):
    with pytest.raises(SettingsError, match="'two words' is not a schedule's name"):
        load({}, name="two words")
    with pytest.raises(SettingsError, match=r"C1 is not served. Add it to ALLOWED_CHANNELS"):
        load({}, ALLOWED_CHANNELS="C2")
