"""The part of a `RunSpec` that comes from the database and the settings."""

from __future__ import annotations

import hashlib
import re
from typing import cast, get_args

from backends.types import Access
from gateway.hub.errors import Rejected
from gateway.hub.policy.choices import allowed_backend, backend_of
from gateway.hub.policy.limits import access_for, scope_for
from gateway.hub.runs.grants import grants_for
from gateway.hub.runs.publishing import publishing_for, unseen_blockers
from gateway.hub.tools.offer import tool_offer
from gateway.model.runner import Job, RunSpec, Tier
from gateway.model.turn import OriginKind, Turn
from gateway.settings import ChannelPolicy, Settings
from gateway.store import approvals, conversations, runs, turns
from gateway.store.conversations import Conversation
from gateway.store.sql import Sql, new_id


def stored_spec(
    db: Sql, settings: Settings, turn: Turn, job: Job, *, is_admin: bool = False
) -> RunSpec:
    """All but the request's text, its files and its thread, which `chat_context.py` adds."""
    conversation = conversations.get(db, turn.conversation)
    policy = settings.policy_of(turn)
    if turn.run_id and turn.repository.lower() != conversation.repository.lower():
        raise Rejected("`!repo` switched this conversation just as this started. Send it again.")
    if job is Job.REVIEW and turn.text:
        backend = allowed_backend(turn.text, policy)
    else:
        backend = backend_of(conversation, policy)
    model, tier = _model_and_tier(conversation, policy, backend)
    access = access_for(db, turn, policy)
    grants = grants_for(db, settings, turn)
    blockers = unseen_blockers(db, conversation, backend) if job is Job.PROMPT else ()
    return RunSpec(
        run_id=turn.run_id or new_id(),  # an instant turn is never claimed, so it has none
        turn_id=turn.tag,
        conversation=_as_file_name(turn.conversation),
        job=job,
        host=conversation.host,
        author=turn.requester_name,
        context=(*blockers, *turn.quotes),
        tickets=turn.tickets,
        about_turn=turn.text if _is_button_of_answer(turn, job) else "",
        own_turns=_own_turns(db, turn, job, is_admin),
        backend=backend,
        fallbacks=tuple(name for name in policy.fallbacks if name != backend),
        alternatives=_alternatives(policy, backend) if job is Job.PROMPT else (),
        shortens_paths=not turn.is_in_terminal,  # at a terminal, a whole path can be opened
        model=model,
        tier=tier,
        access=access,
        within_boundary=Access.AUTO in (access, policy.access),
        tools=tool_offer(settings, turn),
        may_stay_silent=turn.may_stay_silent,
        is_first_turn=not conversation.directory and not turn.resumed,
        led_by_outsiders=turn.origin.kind is OriginKind.ALERT,
        grants=grants.of_conversation,
        always_allowed=grants.of_workspace,
        denied_hosts=approvals.denied_hosts(db, turn) if turn.resumed else (),
        system_prompt=policy.system_prompt,
        workspace=str(policy.workspace or ""),
        repository=policy.repository,
        worktree=conversation.keeps_checkout or _wants_worktree(settings, turn),
        publishing=publishing_for(db, settings, turn),
        constraints=policy.constraints,
        scope=scope_for(db, turn),
        check_command=policy.check_command,
        sessions=tuple(conversations.sessions(db, turn.conversation).values()),
        history=conversations.recent_exchanges(db, conversation),
        interrupted=runs.tool_calls(db, turn) if turn.resumed else None,
        answers=(
            *approvals.reasons_given_since(db, turn),
            *(approvals.unheard_answers(db, turn) if turn.resumed else ()),
        ),
    )


def _alternatives(policy: ChannelPolicy, backend: str) -> tuple[str, ...]:
    """A fallback is none: the run has tried it by the time that a person is asked."""
    tried = (backend, *policy.fallbacks)
    return tuple(name for name in policy.allowed_backends if name not in tried)


def _is_button_of_answer(turn: Turn, job: Job) -> bool:
    return job in (Job.DIFF, Job.UNDO) and turn.origin.kind is OriginKind.BUTTON


def _own_turns(db: Sql, turn: Turn, job: Job, is_admin: bool) -> tuple[str, ...] | None:
    if job is not Job.UNDO or is_admin or turn.is_in_terminal:
        return None
    return turns.tags_of_requester(db, turn)


def _model_and_tier(
    conversation: Conversation, policy: ChannelPolicy, backend: str
) -> tuple[str, Tier]:
    """`!model` holds only for the backend that the conversation was on at the time."""
    chosen_for = conversation.backend or policy.backend
    if backend != chosen_for:
        return "", "default"
    if conversation.model in get_args(Tier):
        return "", cast(Tier, conversation.model)
    return conversation.model, "default"


def _wants_worktree(settings: Settings, turn: Turn) -> bool:
    if settings.worktrees == "threads":
        return not turn.shares_channel
    return settings.worktrees == "all"


def _as_file_name(conversation: str) -> str:
    """Worktrees and branches are stored under this name, so it must never change."""
    readable = re.sub(r"[^a-z0-9]+", "-", conversation.lower())[:60].strip("-")
    digest = hashlib.sha256(conversation.encode()).hexdigest()[:6]
    return f"{readable}-{digest}"
