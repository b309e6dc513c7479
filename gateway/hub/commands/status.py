"""`!status`: how one conversation stands. `overview/` has `!status all`."""

from __future__ import annotations

from pathlib import PurePath

from backends.types import Access, ContextFill
from gateway.clock import SECOND
from gateway.hub.arguments import says_all
from gateway.hub.commands.invocation import Invocation
from gateway.hub.commands.overview.report import status_all
from gateway.hub.output.background import named
from gateway.hub.policy.choices import access_of, backend_of
from gateway.hub.policy.repositories import repository_choice_of
from gateway.hub.turns import channel_top
from gateway.model.chat import Reply
from gateway.model.turn import Priority, Turn, TurnState
from gateway.settings import ChannelPolicy, Settings
from gateway.store import approvals, background, conversations, ledger, pull_requests, queue
from gateway.store.approvals import ApprovalState
from gateway.store.background import StoredTask
from gateway.store.conversations import Conversation
from gateway.store.sql import Sql
from gateway.text import code, duration, plain

_STATUS_DAYS = 30
_NEARLY_FULL = 0.7  # of a model's context


async def status(invocation: Invocation) -> Reply:
    if says_all(invocation.turn.text):
        return await status_all(invocation)
    settings, turn = invocation.settings, invocation.turn
    text = await invocation.db.read(_status, settings, turn, invocation.is_at_the_machine)
    if channel_top.was_sent_at_top(settings, turn):
        where = await channel_top.where_to_send(invocation.tools.context, turn)
        text = f"{where} A new thread starts with:\n\n{text}"
    return Reply(text, footer="!status all shows other conversations too")


def _status(db: Sql, settings: Settings, turn: Turn, at_machine: bool) -> str:
    conversation = conversations.get(db, turn.conversation)
    choice = repository_choice_of(db, settings, turn)
    policy = settings.policy(turn.place.channel, choice.name)
    backend = backend_of(conversation, policy)
    session = conversations.sessions(db, turn.conversation).get(backend)
    model = conversation.model or settings.backend_config(backend).model or "default"

    facts = {
        "Agent": backend,
        "Model": code(model),
        "Access": access_of(conversation, policy).value,
        "Session": "in use" if session else "none yet",
    }
    if session and at_machine:
        facts["Session"] = code(session.id)
    if session and session.context:
        facts["Context"] = _describe_fill(session.context)
    if choice.leaves_files:  # with its next request
        facts |= _where_it_works(db, Conversation(key=conversation.key), policy, at_machine)
    else:
        facts |= _where_it_works(db, conversation, policy, at_machine)
    if conversation.scope:
        facts["Scope"] = ", ".join(code(glob) for glob in conversation.scope)
    servers = _tool_servers(settings, policy)
    if servers and access_of(conversation, policy) is not Access.NONE:
        facts["Tool servers"] = ", ".join(map(code, servers))
    if settings.has_workers and conversation.host:
        facts["Worker"] = code(conversation.host)
    if conversation.held_by:
        facts["In the terminal of"] = plain(conversation.held_by)
    facts["Queue"] = _describe_queue(db, turn)
    if tasks := background.unsettled_in(db, turn.conversation):
        facts["In the background"] = _describe_tasks(db, tasks)
    facts[f"Spend in {_STATUS_DAYS} days"] = _describe_spend(db, turn)
    return "\n".join(f"- **{name}:** {value}" for name, value in facts.items())


def _tool_servers(settings: Settings, policy: ChannelPolicy) -> list[str]:
    if settings.has_workers:  # each worker has its own MCP_CONFIG_FILE
        return []
    return [name for name in settings.servers() if policy.servers is None or name in policy.servers]


def _where_it_works(
    db: Sql, conversation: Conversation, policy: ChannelPolicy, at_machine: bool
) -> dict[str, str]:
    facts = {}
    if policy.repository:
        facts["Repository"] = f"{code(policy.repository.name)} {policy.problem}".rstrip()
    directory = conversation.directory or policy.workspace
    if directory and at_machine:
        facts["Directory"] = code(str(directory))
    elif not policy.repository:
        facts["Directory"] = _name_of_workspace(conversation, policy)
    # A branch that is not pushed is named after ids, and is of use only on this machine.
    branch = conversation.branch if at_machine else conversation.forge_branch
    if branch:
        facts["Branch"] = code(branch)
    if conversation.forge_branch not in ("", branch):
        facts["Pushed as"] = code(conversation.forge_branch)
    if link := conversation.pull_request:
        ending = pull_requests.ending_of(db, link)
        facts["Pull request"] = f"{link.url} ({ending})" if ending else link.url
    return facts


def _name_of_workspace(conversation: Conversation, policy: ChannelPolicy) -> str:
    """A checkout of the conversation's own has a name that only we know."""
    shared = policy.workspace or ("" if conversation.branch else conversation.directory)
    name = PurePath(shared).name
    return code(name) if name else "the default workspace"


def _describe_fill(fill: ContextFill) -> str:
    if not fill.limit:
        return f"{fill.tokens:,} tokens"
    share = fill.tokens / fill.limit
    text = f"{share:.0%} full, {fill.tokens:,} of {fill.limit:,} tokens"
    if share >= _NEARLY_FULL:
        text += ". `!compact` makes room."
    return text


def _describe_queue(db: Sql, command: Turn) -> str:
    doing = "nothing running"
    waiting = 0
    for turn in queue.open_turns(db, command.owner, command.conversation):
        if turn.is_parked or _has_open_card(db, turn):
            doing = f"{plain(turn.requester_name)}'s turn waits for an answer to its card"
        elif turn.state is TurnState.RUNNING:
            elapsed = duration((db.now() - turn.started_at) / SECOND)
            doing = f"{plain(turn.requester_name)}'s turn has run for {elapsed}"
        elif turn.priority is not Priority.INSTANT:
            waiting += 1
    parts = [doing, f"{waiting} waiting"] if waiting else [doing]
    if paused := queue.waiting_for_a_press(db, command):
        parts.append(_describe_paused(paused))
    return ", ".join(parts)


def _describe_paused(paused: list[Turn]) -> str:
    if len(paused) > 1:
        return f"{len(paused)} requests wait for a button (`!stop` dismisses one)"
    whose = plain(paused[0].requester_name or "someone")
    return f"{whose}'s request waits for a button (`!stop` dismisses it)"


def _describe_tasks(db: Sql, tasks: list[StoredTask]) -> str:
    described = [
        f"{named([task.command])} for {duration((db.now() - task.left_at) / SECOND)}"
        for task in tasks
    ]
    return f"{', '.join(described)} (`!stop` ends {'it' if len(tasks) == 1 else 'them'})"


def _has_open_card(db: Sql, turn: Turn) -> bool:
    return any(card.state is ApprovalState.OPEN for card in approvals.unused(db, turn))


def _describe_spend(db: Sql, turn: Turn) -> str:
    since = ledger.today(db, less_days=_STATUS_DAYS - 1)
    spend = ledger.of_conversation(db, turn.conversation, since)
    if not spend.turns:
        return "nothing"
    cost = "cost unknown" if spend.cost_usd is None else spend.cost_in_words
    return f"{spend.total_tokens:,} tokens, {cost}"
