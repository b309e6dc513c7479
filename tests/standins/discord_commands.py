"""What Discord demands of slash commands, and how it stores them."""

import re

from tests.standins.discord_world import ApiError


def stored(command):
    """Discord fills in some defaults, and leaves out others."""
    options = command.get("options") or []
    required = [bool(option.get("required")) for option in options]
    names = [option["name"] for option in options]
    if not (
        all(map(_is_well_named, [command, *options]))
        and all(map(_has_valid_choices, options))
        and required == sorted(required, reverse=True)
        and len(set(names)) == len(names)
    ):
        raise ApiError(400, 50035, "Invalid Form Body")
    options = [{key: value for key, value in option.items() if value} for option in options]
    kept = {key: value for key, value in (command | {"options": options}).items() if value}
    return {"contexts": None, "integration_types": [0, 1], "nsfw": False} | kept


def filled_in(command, text, values):
    """`text` goes into the first field. Discord's own app sends nothing that the command forbids.

    A field that the command lacks stands for an app that still shows an older definition.
    """
    options = {option["name"]: option for option in command.get("options", ())}
    if text:
        values = {next(iter(options)): text} | values
    for name, option in options.items():
        assert name in values or not option.get("required"), f"{name} is required"
        if name in values and "choices" in option:
            assert values[name] in [choice["value"] for choice in option["choices"]]
    return [{"name": name, "type": 3, "value": value} for name, value in values.items()]


def _is_well_named(part):
    return re.fullmatch(r"[a-z0-9_-]{1,32}", part["name"]) and 0 < len(part["description"]) <= 100


def _has_valid_choices(option):
    choices = option.get("choices", ())
    return len(choices) <= 25 and all(0 < len(choice["value"]) <= 100 for choice in choices)
