"""Gathers all that a host needs to know of a turn."""

from __future__ import annotations

import hashlib
import re
from dataclasses import replace
from functools import partial
from typing import cast, get_args

from backends.types import Access
from gateway.hub.commands import parse
from gateway.hub.context import HubContext
from gateway.hub.policy.rights import Rights
from gateway.hub.retry import with_retries
from gateway.model.chat import ChatError, Fatal, Message
from gateway.model.runner import File, Job, Quote, RunSpec, Tier
from gateway.settings import ChannelPolicy, Settings
from gateway.store import conversations, runs, turns
from gateway.store.conversations import Conversation
from gateway.store.database import Sql, new_id
from gateway.store.turns import Turn
from gateway.text import code, one_line

CONTEXT_MESSAGES = 50
CONTEXT_FILES = 5

_JOBS = {
    "review": Job.REVIEW,
    "compact": Job.COMPACT,
    "skills": Job.SKILLS,
    "diff": Job.DIFF,
    "undo": Job.UNDO,
    "pr": Job.PUBLISH,
    "handoff": Job.HANDOFF,
    "new": Job.RELEASE,
}


class Rejected(Exception):
    """The request cannot run as it stands. The message is its reply."""


def job_of(turn: Turn) -> Job:
    return _JOBS.get(turn.command, Job.PROMPT)


def backend_of(conversation: Conversation, policy: ChannelPolicy) -> str:
    """A choice made in chat holds only while the operator still allows it."""
    chosen = conversation.backend
    return chosen if chosen in policy.allowed_backends else policy.backend


def access_of(conversation: Conversation, policy: ChannelPolicy) -> Access:
    return Access(conversation.access or policy.access).within(policy.access)


def allowed_backend(argument: str, policy: ChannelPolicy) -> str:
    name = "_".join(parse.words(argument)).lower().replace("claude_code", "claude")
    if name not in policy.allowed_backends:
        raise Rejected(
            f"{code(one_line(name, 40) or argument)} is not allowed here. Choose from "
            f"{', '.join(policy.allowed_backends)}, or have it added to `ALLOWED_BACKENDS`."
        )
    return name


def _slug(key: str) -> str:
    readable = re.sub(r"[^a-z0-9]+", "-", key.lower())[:60].strip("-")
    return f"{readable}-{hashlib.sha256(key.encode()).hexdigest()[:6]}"


def stored_spec(
    db: Sql, settings: Settings, turn: Turn, budget_usd: float | None = None
) -> RunSpec:
    """The part that comes from the database and the settings."""
    memory = conversations.recall(
        db, turn.conversation, "" if settings.self_approval else turn.author
    )
    policy = settings.policy(turn.place.channel)
    conversation, job = memory.conversation, job_of(turn)
    backend, model = backend_of(conversation, policy), conversation.model
    if job is Job.REVIEW and turn.text:
        backend = allowed_backend(turn.text, policy)
    if backend != (conversation.backend or policy.backend):
        model = ""
    is_tier = model in get_args(Tier)
    is_thread = turn.conversation != turn.place.parent.key
    return RunSpec(
        run_id=turn.run_id or new_id(),
        turn_id=turn.tag,
        conversation=_slug(turn.conversation),
        job=job,
        host=conversation.host,
        author=turn.author_name,
        needs_skill=turn.command == "skill",
        tickets=turn.tickets,
        backend=backend,
        fallbacks=tuple(name for name in policy.fallbacks if name != backend),
        model="" if is_tier else model,
        tier=cast(Tier, model) if is_tier else "default",
        access=access_of(conversation, policy),
        grants=memory.grants,
        system_prompt=policy.system_prompt,
        workspace=str(policy.workspace or ""),
        worktree=settings.worktrees == "all" or (settings.worktrees == "threads" and is_thread),
        constraints=policy.constraints,
        scope=conversation.scope,
        check_command=policy.check_command,
        sessions=memory.sessions,
        history=memory.history,
        interrupted=runs.calls(db, turn) if turn.resumed else None,
        budget_usd=budget_usd,
    )


class ChatContext:
    """Adds the part that comes from chat: the request, the thread above it, and files."""

    def __init__(self, core: HubContext, rights: Rights, turn: Turn) -> None:
        self._db = core.db
        self._clock = core.clock
        self._platform = core.platforms[turn.place.platform]
        self._rights = rights
        self._turn = turn
        self.problems: list[str] = []

    async def complete(self, spec: RunSpec, unread_since: int | None) -> RunSpec:
        turn, message = self._turn, self._turn.message
        if spec.job is not Job.PROMPT:
            return replace(spec, text="" if spec.job is Job.REVIEW else await self.read(turn.text))
        text = await self.read(turn.text)
        if spec.needs_skill:
            text = parse.as_invocation(text)
        above = await self._above(unread_since) if unread_since is not None else []
        context = [await self._quote(earlier) for earlier in above]
        if message.quoted:
            context.append(Quote(f"quoted by {spec.author}", await self.read(message.quoted)))

        wanted = [(earlier, ref) for earlier in above for ref in earlier.files][-CONTEXT_FILES:]
        files: list[File] = []
        for holder, ref in [*wanted, *((message, ref) for ref in message.files)]:
            try:
                file = await with_retries(
                    self._clock, partial(self._platform.download, holder, ref), 3
                )
            except Fatal:
                raise
            except ChatError as error:
                self.problems.append(f"The agent did not get {code(ref.name)}: {error}")
                continue
            if ref.is_paste and holder is message:
                text = f"{text}\n\n{file.data.decode(errors='replace')}".lstrip("\n")
            else:
                files.append(file)
        if not (text.strip() or files or context):
            raise Rejected("\n\n".join(self.problems) or "What shall I do? `!help` lists commands.")
        return replace(spec, text=text, context=tuple(context), files=tuple(files))

    async def read(self, text: str) -> str:
        try:
            return await with_retries(
                self._clock, lambda: self._platform.readable(text, self._turn.place), 3
            )
        except Fatal:
            raise
        except ChatError:
            return text

    async def _quote(self, message: Message) -> Quote:
        author = message.bot_name or (await self._rights.person(message.author, message.place)).name
        parts = [message.text, message.quoted, *(f"[file: {ref.name}]" for ref in message.files)]
        return Quote(author, await self.read("\n".join(filter(None, parts))))

    async def _above(self, after: int) -> list[Message]:
        message = self._turn.message
        if not message.place.thread or message.place.thread == message.id:
            return []
        try:
            found = await with_retries(
                self._clock, lambda: self._platform.above(message, after, CONTEXT_MESSAGES), 3
            )
        except Fatal:
            raise
        except ChatError as error:
            self.problems.append(f"The agent could not read the thread above: {error}")
            return []

        def unseen(db: Sql) -> list[Message]:
            return [
                earlier
                for earlier in found
                if earlier.at > after
                and (
                    (earlier.id == earlier.place.thread and not after and earlier.own)
                    or not (earlier.own or turns.was_served(db, earlier))
                )
            ]

        return await self._db.read(unseen)
