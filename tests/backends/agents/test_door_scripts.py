"""Our scripts for Gemini and OpenCode, in versions of those that they were not written for."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from backends import BackendAdapterConfig
from backends.agents import opencode
from backends.agents.gemini.door import door_variables
from backends.cli.door import DoorPass
from backends.cli.door_visitor import Visitor
from backends.cli.spec import LaunchContext
from backends.types import TurnRequest
from tests.backends.harness import plant
from tests.programs import program

pytestmark = pytest.mark.slow

SHOW_VARIABLES = "console.log(process.env.NODE_OPTIONS, process.env.THREADHAND_DOOR)"
OPEN_A_SESSION = """
// GEMINI_CLI
const core = await import("./dist-1.js").catch(() => undefined)
if (core) await new core.Config()._initialize()
"""
CORE_LIBRARIES = {
    "will not load": "throw new Error('Too early.')",
    "lacks a method": """
        export class McpClient {}
        export class Config { _initialize() {} setMcpServers() {} }
    """,
}


def node(*args, env=()):
    env = {"PATH": os.environ["PATH"], **dict(env)}
    return subprocess.check_output([program("node"), *args], env=env, text=True).strip()


@pytest.mark.parametrize("core", [None, *CORE_LIBRARIES])
def test_another_gemini_starts_and_hands_nothing_of_ours_to_its_commands(tmp_path, core):
    files = {"package.json": {"type": "module"}, "gemini.js": SHOW_VARIABLES}
    if core:
        files |= {"gemini.js": OPEN_A_SESSION + SHOW_VARIABLES, "dist-1.js": CORE_LIBRARIES[core]}
    plant(tmp_path, files)
    context = LaunchContext(
        BackendAdapterConfig(),
        TurnRequest(prompt="", directory=tmp_path),
        tmp_path / "handed",
        env={"NODE_OPTIONS": "--no-deprecation"},
        door=DoorPass(1, "token", Visitor(())),
    )
    shown = node(tmp_path / "gemini.js", env=door_variables(context, with_token=True))
    assert shown == "--no-deprecation undefined"


def test_an_opencode_that_cannot_add_a_server_goes_on_without_its_tools(tmp_path):
    plant(tmp_path, {"door.mjs": Path(opencode.__file__).with_name("door.js").read_text()})
    script = f"""
        const {{ Door }} = await import({json.dumps((tmp_path / "door.mjs").as_uri())})
        const door = new Door({{}})
        await door.enter("session", {{ url: "unused" }})
        door.hideForeignTools("session", undefined)
        console.log(door.isForeign("session", "threadhand_save"))
    """
    assert node("--input-type=module", "--eval", script) == "true"
