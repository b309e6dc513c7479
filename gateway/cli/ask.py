"""`threadhand ask`: one turn, for people and for scripts."""

from __future__ import annotations

import json
import os
import sys
from pathlib import Path

from backends.text import well_formed
from gateway.cli.loading import load
from gateway.cli.terminal_io import MAX_REQUEST, Screen, harmless, open_terminal
from gateway.model.runner import Outcome
from gateway.settings import SettingsError


def _request(text: str) -> str:
    if text == "-":
        text = sys.stdin.buffer.read(4 * MAX_REQUEST + 1).decode("utf-8-sig", errors="replace")
    if not text.strip():
        raise SettingsError("The request is empty. Give it as an argument, or as - and on stdin.")
    if len(text) > MAX_REQUEST:
        raise SettingsError(
            f"The request is over {MAX_REQUEST:,} characters. Put it in a file, and name the file."
        )
    return well_formed(text)


def _usage(outcome: Outcome | None) -> dict[str, object] | None:
    if not outcome or not outcome.charges:
        return None
    usages = [charge.usage for charge in outcome.charges]
    costs = [usage.cost_usd for usage in usages if usage.cost_usd is not None]
    return {
        "prompt_tokens": sum(usage.prompt_tokens for usage in usages),
        "completion_tokens": sum(usage.completion_tokens for usage in usages),
        "total_tokens": sum(usage.total_tokens for usage in usages),
        "cost_usd": sum(costs) if costs else None,
        "is_estimated": any(usage.is_estimated for usage in usages),
    }


async def ask(env_file: Path | None, text: str, conversation: str | None, as_json: bool) -> int:
    settings, request = load(env_file, quiet=True), _request(text)
    name = f"ask-{os.urandom(6).hex()}" if conversation is None else conversation
    async with open_terminal(settings, name) as terminal:
        answer = await Screen(terminal).answer_to(await terminal.say(request))
    failed, outcome = terminal.result != "answered", terminal.outcome
    if as_json:
        report = {
            "text": answer.text,
            "error": answer.text if failed else None,
            "session_id": outcome.session.id if outcome and outcome.session else None,
            "backend": outcome.backend if outcome else settings.agent_backend,
            "usage": _usage(outcome),
        }
        print(json.dumps(report))
    else:
        print(harmless(answer.text) if sys.stdout.isatty() else answer.text)
    return int(failed)
