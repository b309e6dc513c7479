"""What `!help` says: the commands in groups, or more about one of them."""

from __future__ import annotations

from collections.abc import Collection

from backends.text import paragraphs
from gateway.hub.errors import Rejected
from gateway.text import code, nearest, one_line

# Each line is some commands, and what they are for.
_GROUPS: dict[str, dict[tuple[str, ...], str]] = {
    "Start and steer": {
        ("task",): "work in a thread of its own",
        ("stop", "steer"): "end or correct what runs",
        ("deny",): "refuse a step, and say why",
        ("skills", "skill"): "the repository's skills",
        ("schedule", "schedules"): "reminders, and work for later",
        ("mute", "unmute"): "only mentions here, or everything",
    },
    "See": {
        ("status",): "this conversation",
        ("status all",): "what waits on whom",
        ("log",): "the steps behind the last answer",
        ("usage", "lift"): "spend and budgets",
    },
    "Changes": {
        ("diff", "review"): "show or check them",
        ("undo",): "take back the latest",
        ("pr",): "open or update a pull request",
    },
    "Choose": {
        ("repo", "backend", "model"): "where, and which agent",
        ("access", "scope", "hosts"): "what the agent may do",
    },
    "Session (the agent's memory)": {
        ("new", "compact"): "forget or shorten it",
        ("handoff", "resume"): "to a terminal and back",
    },
}

# What a command's summary leaves out.
_DETAILS = {
    "help": "For example: `!help undo`",
    "status": (
        "`!status all` lists what runs, what waits on whom, and what is finished and not merged. "
        "It shows most in a DM."
    ),
    "log": (
        "A turn is the work on one request. The file has what the agent said, each step, and who "
        "allowed it. It works during a turn too."
    ),
    "new": (
        "The session is what the agent remembers of this conversation. What was allowed for the "
        "conversation is forgotten too. The files stay as they are."
    ),
    "compact": "For example: `!compact keep the list of failing tests`",
    "stop": "For whoever asked, or an admin. Files that were changed stay changed.",
    "steer": "For example: `!steer leave the tests alone`",
    "deny": "For example: `!deny use the staging database`",
    "task": "For example: `!task fix the flaky login test`",
    "repo": "In a channel or a DM, picking another starts a new session. A thread keeps its own.",
    "skill": "A message that starts with `/NAME` does the same. `!skills` lists the names.",
    "schedule": (
        "For example: `!schedule every weekday at 8, check for outdated dependencies`. Nothing is "
        "scheduled until you confirm its card. Asking in plain words works too."
    ),
    "schedules": "The buttons are for a schedule's owner and admins. It shows most in a DM.",
    "backend": "Alone, it lists those that are allowed here. The new agent gets a recap.",
    "model": "It holds from the next turn. For example: `!model cheap`",
    "access": (
        "- `none`: no tools\n- `read-only`: it changes nothing\n- `ask`: it asks first\n"
        "- `auto`: it asks only to leave its sandbox\n- `full`: it never asks\n\n"
        "The operator sets the widest."
    ),
    "scope": "For example: `!scope src/api/** tests/**`",
    "hosts": "These are the servers that a sandbox may reach without asking.",
    "undo": "For whoever asked for that turn, or an admin. Send it again for the turn before.",
    "review": "Name another agent for a second opinion. `Fix these` hands over what it finds.",
    "pr": "Nothing is pushed until someone approves it.",
    "usage": "It covers seven days, and shows today's budgets. `channel` is for admins.",
    "lift": "For a person's budget, mention them.",
    "handoff": "New messages wait until someone sends `!resume`.",
}


def listing(names: Collection[str]) -> str:
    """A command that is in no group is still named, in the last line."""
    groups = []
    grouped = {"help"}
    for heading, lines in _GROUPS.items():
        shown = [f"- {_typed(commands)}: {purpose}" for commands, purpose in lines.items()]
        groups.append("\n".join([f"**{heading}**", *shown]))
        grouped.update(*lines)
    others = [name for name in names if name not in grouped]
    return paragraphs(
        "Mention me, or write to me directly, and the agent answers.",
        *groups,
        f"Also: {_typed(others)}" if others else "",
        "`!help NAME` explains one.",
    )


def name_in(typed: str, names: Collection[str]) -> str:
    """The command that someone asks about. Raises `Rejected` if there is none."""
    name = typed.lower().strip("!！/.?*_")
    if name in names:
        return name
    guess = nearest(name, names)
    hint = f"Did you mean `!help {guess}`?" if guess else "`!help` lists them."
    raise Rejected(f"There is no command {code('!' + one_line(name, 30))}. {hint}")


def explanation(name: str, argument: str, summary: str) -> str:
    usage = f"!{name} {argument}".strip()
    return paragraphs(f"`{usage}`", f"{summary}.", _DETAILS.get(name, ""))


def _typed(names: Collection[str]) -> str:
    return ", ".join(f"`!{name}`" for name in names)
