"""The texts of `!status` and `!usage`."""

from __future__ import annotations

from backends.types import ContextFill
from gateway.hub.policy import budgets
from gateway.hub.runs import spec
from gateway.settings import Settings
from gateway.store import conversations, ledger, turns
from gateway.store.database import Sql
from gateway.store.turns import Turn
from gateway.text import code, duration, money, plain

STATUS_DAYS = 30
USAGE_DAYS = 7
USAGE_ROWS = 20
NEARLY_FULL = 0.7  # of a context


def cost(spend: ledger.Spend) -> str:
    partly = spend.unpriced_calls and spend.cost_usd is not None
    return money(spend.cost_usd) + (" + unknown" if partly else "")


def status(db: Sql, settings: Settings, turn: Turn) -> str:
    conversation = conversations.find(db, turn.conversation) or conversations.Conversation("")
    policy = settings.policy(turn.place.channel)
    backend = spec.backend_of(conversation, policy)
    stored = conversations.agent_sessions(db, turn.conversation)
    session = next((each for each in stored if each.backend == backend), None)
    queue = [t for t in turns.unfinished(db, turn.owner, turn.conversation) if t.lane != "instant"]
    doing = "nothing running"
    if queue and queue[0].state == "running":
        running = queue.pop(0)
        elapsed = duration((db.now() - running.started_at) / 1e6)
        doing = f"{plain(running.author_name)}'s turn has run for {elapsed}"
    spend = ledger.of_conversation(db, turn.conversation, ledger.today(db, STATUS_DAYS - 1))
    tokens = spend.prompt_tokens + spend.completion_tokens
    model = conversation.model or settings.backend_config(backend).model or "default"
    directory = conversation.directory or policy.workspace or settings.workspace_dir
    lines = {
        "Agent": backend,
        "Model": code(model),
        "Access": spec.access_of(conversation, policy).value,
        "Session": code(session.id) if session else "none yet",
        "Context": _fill(session.context) if session and session.context else "",
        "Directory": code(str(directory)) if directory else "the default workspace",
        "Branch": conversation.branch and code(conversation.branch),
        "Scope": ", ".join(map(code, conversation.scope)),
        "Worker": code(conversation.host)
        if settings.temporal_address and conversation.host
        else "",
        "In the terminal of": plain(conversation.held_by),
        "Queue": f"{doing}, {len(queue)} waiting",
        f"Spend in {STATUS_DAYS} days": f"{cost(spend)}, {tokens:,} tokens"
        if spend.turns
        else "nothing",
    }
    return "\n".join(f"- **{name}:** {value}" for name, value in lines.items() if value)


def _fill(context: ContextFill) -> str:
    if not context.limit:
        return f"{context.tokens:,} tokens"
    share = context.tokens / context.limit
    hint = ". `!compact` makes room." if share >= NEARLY_FULL else ""
    return f"{share:.0%} full, {context.tokens:,} of {context.limit:,} tokens{hint}"


def usage(db: Sql, settings: Settings, turn: Turn, by: ledger.Grouping) -> str:
    since = ledger.today(db, USAGE_DAYS - 1)
    rows = [
        f"| {plain(s.name or s.key)} | {s.turns} | {s.prompt_tokens + s.completion_tokens:,} "
        f"| {cost(s)} |"
        for s in ledger.report(db, by, since)[:USAGE_ROWS]
    ]
    table = "\n".join([f"| {by.title()} | Turns | Tokens | Cost |", "|---|--:|--:|--:|", *rows])
    limits = budgets.in_force(db, settings, turn.author, turn.place.channel)
    opening = f"The last {USAGE_DAYS} days:" if rows else "Nothing was spent this week."
    return "\n\n".join([opening, *([table] if rows else []), *map(str, limits)])
