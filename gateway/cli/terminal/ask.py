"""`threadhand ask`: one turn, for people and for scripts."""

from __future__ import annotations

import json
import secrets
import sys
from pathlib import Path

from backends.text import well_formed
from backends.usage import total_usage
from gateway.cli.loading import load_and_start_log
from gateway.cli.printing import without_control_characters
from gateway.cli.terminal.hub import open_terminal
from gateway.cli.terminal.screen import Screen
from gateway.model.runner import Outcome
from gateway.model.turn import TurnResult
from gateway.settings import SettingsError

_MAX_REQUEST_CHARACTERS = 1_000_000
_MAX_REQUEST_BYTES = 4 * _MAX_REQUEST_CHARACTERS  # UTF-8 takes up to four bytes for a character


async def ask(env_file: Path | None, text: str, conversation: str | None, as_json: bool) -> int:
    """Print the answer to one request, and return the exit code."""
    settings = load_and_start_log(env_file, quiet=True)
    request = _read_request(text)
    if conversation is None:
        conversation = f"ask-{secrets.token_hex(6)}"

    async with open_terminal(settings, conversation) as terminal:
        message_id = await terminal.say(request)
        answer = await Screen(terminal).answer_to(message_id)

    failed = terminal.result is not TurnResult.ANSWERED
    outcome = terminal.outcome
    if as_json:
        report = {
            "text": answer.text,
            "error": answer.text if failed else None,
            "session_id": outcome.session.id if outcome and outcome.session else None,
            "backend": outcome.backend if outcome else settings.agent_backend,
            "usage": _usage_report(outcome),
            "directory": outcome.directory if outcome else None,
        }
        print(json.dumps(report))
    elif sys.stdout.isatty():
        print(without_control_characters(answer.text))
    else:
        print(answer.text)
    if outcome and outcome.branch and outcome.changed:
        print(f"The changes are in {outcome.directory}, on {outcome.branch}.", file=sys.stderr)
    return 1 if failed else 0


def _read_request(text: str) -> str:
    """The argument itself, or standard input if the argument is `-`."""
    if text == "-":
        data = sys.stdin.buffer.read(_MAX_REQUEST_BYTES + 1)
        text = data.decode("utf-8-sig", errors="replace")
    if not text.strip():
        raise SettingsError("The request is empty. Give it as an argument, or as - and on stdin.")
    if len(text) > _MAX_REQUEST_CHARACTERS:
        raise SettingsError(
            f"The request is over {_MAX_REQUEST_CHARACTERS:,} characters. "
            "Put it in a file, and name the file."
        )
    return well_formed(text)


def _usage_report(outcome: Outcome | None) -> dict[str, object] | None:
    if not outcome or not outcome.charges:
        return None
    usage = total_usage(charge.usage for charge in outcome.charges)
    return {
        "prompt_tokens": usage.prompt_tokens,
        "completion_tokens": usage.completion_tokens,
        "total_tokens": usage.total_tokens,
        "cost_usd": usage.cost_usd,
        "is_estimated": usage.is_estimated,
    }
