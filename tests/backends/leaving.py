"""How the stand-in model has a real CLI leave a command running."""

import json


def leave(name, command):
    if name == "claude":
        return "TOOL: Bash " + json.dumps({"command": command, "run_in_background": True})
    arguments = json.dumps({"cmd": command, "yield_time_ms": 250})
    return f"CODE: text(await tools.exec_command({arguments}))"
