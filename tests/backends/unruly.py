"""Speaks just enough of Claude Code's two modes to misbehave in ways that the real one will not.

The prompt is Python, run with `say`, `send` and `session` at hand.
"""

import json
import os
import subprocess
import sys
import time

flag = "--resume" if "--resume" in sys.argv else "--session-id"
session = sys.argv[sys.argv.index(flag) + 1]


def send(**record):
    print(json.dumps(record), flush=True)


def say(text, **fields):
    send(type="result", subtype="success", result=str(text), session_id=session, **fields)


def run(prompt):
    modules = {"os": os, "subprocess": subprocess, "sys": sys, "time": time}
    exec(prompt.removeprefix("alice: "), globals() | modules)


if "--input-format" in sys.argv:
    for line in sys.stdin:
        if message := json.loads(line).get("message"):
            run(message["content"][-1]["text"])
else:
    run(sys.stdin.read())
