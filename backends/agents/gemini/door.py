"""Has Node load `door.mjs` before Gemini, which then reaches our MCP server in any folder."""

from __future__ import annotations

import json
from functools import cache
from pathlib import Path

from backends.cli.door import CALL_SECONDS
from backends.cli.records import Json
from backends.cli.spec import LaunchContext

_SCRIPT = "door.mjs"


def door_variables(context: LaunchContext, *, with_token: bool) -> dict[str, str]:
    """The variables that load the script.

    `with_token` is for a process that makes one call. Over ACP, each session brings its own token.
    """
    door = context.door
    if door is None:
        return {}
    inherited = context.env.get("NODE_OPTIONS", "")
    settings: Json = {"timeout": CALL_SECONDS * 1000, "nodeOptions": inherited}
    if with_token:
        settings["server"] = {"httpUrl": door.url, "headers": door.headers}
    script = context.file(_SCRIPT, _script_source())
    return {
        "NODE_OPTIONS": f"{inherited} --import={script.as_uri()}".strip(),
        "THREADHAND_DOOR": json.dumps(settings),
    }


@cache
def _script_source() -> str:
    return Path(__file__).with_name(_SCRIPT).read_text()
