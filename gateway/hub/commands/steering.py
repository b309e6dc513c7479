"""Carries out the commands that act at once."""

from __future__ import annotations

import json
import re
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import TypeVar, get_args

from backends.types import Access
from gateway.hub.commands import parse, reports
from gateway.hub.dispatch.turns import Dispatcher
from gateway.hub.policy.budgets import lift
from gateway.hub.runs import spec as brief
from gateway.hub.runs.follower import Services
from gateway.hub.runs.spec import Rejected
from gateway.model.chat import Person, Reply
from gateway.model.runner import Outcome, RunLost, RunSpec
from gateway.settings import ChannelPolicy
from gateway.store import approvals, conversations, cursors, ledger, turns
from gateway.store.conversations import Conversation, SessionManager, Setting
from gateway.store.turns import Lane, Turn
from gateway.text import code, plain

NOT_YOURS = "That is someone else's request. Only they or an admin can stop it."

Choice = TypeVar("Choice", bound=str)
Handler = Callable[[Turn, Person], Awaitable[str | Reply | None]]


class Control:
    """A handler returns the reply, or None when it has passed the turn on or ended it."""

    def __init__(self, hub: Services, dispatcher: Dispatcher) -> None:
        self._hub = hub
        self._core, self._db, self._settings = hub.core, hub.core.db, hub.core.settings
        self._dispatcher = dispatcher
        self._sessions = SessionManager(self._db, self._settings.session_scope)
        self._limit = self._settings.max_queued_per_user
        self._too_many = (
            f"You have {self._limit} messages waiting, which is the limit "
            "(`MAX_QUEUED_PER_USER`). Send this one again when some have run."
        )
        self._handlers: dict[str, Handler] = {
            "status": self._status,
            "new": self._new,
            "stop": self._stop,
            "steer": self._steer,
            "backend": self._backend,
            "model": self._model,
            "access": self._access,
            "scope": self._scope,
            "skills": self._skills,
            "diff": self._diff,
            "usage": self._usage,
            "lift": self._lift,
            "resume": self.resume,
            parse.ANSWER: self._answer,
        }

    async def obey(self, turn: Turn, person: Person) -> None:
        handler = self._handlers.get(turn.command, self._explain)
        if reply := await handler(turn, person):
            reply = Reply(reply) if isinstance(reply, str) else reply
            await self._hub.replies.close(turn, "answered", reply)

    async def _explain(self, turn: Turn, person: Person) -> str:
        if turn.command == parse.MISTYPED:
            raise Rejected(parse.suggestion(turn.text))
        if turn.command == parse.TOO_MANY:
            raise Rejected(self._too_many)
        if turn.command == "task":
            raise Rejected("Write `!task` and what to do, in a channel: it opens a new thread.")
        return parse.help_text()

    def _policy(self, turn: Turn) -> ChannelPolicy:
        return self._settings.policy(turn.place.channel)

    async def _conversation(self, turn: Turn) -> Conversation:
        return await self._db.read(conversations.find, turn.conversation) or Conversation("")

    async def _set(self, turn: Turn, changes: dict[Setting, str]) -> None:
        await self._db.write(conversations.update, turn.conversation, changes)

    async def _argument(self, turn: Turn) -> str:
        return await brief.ChatContext(self._core, self._hub.rights, turn).read(turn.text)

    async def _enqueue(self, turn: Turn, lane: Lane, text: str) -> None:
        self._dispatcher.arrived(
            await self._db.write(turns.reword, turn, turn.message, lane, "", text)
        )

    async def _status(self, turn: Turn, person: Person) -> str:
        return await self._db.read(reports.status, self._settings, turn)

    async def _usage(self, turn: Turn, person: Person) -> str:
        by: ledger.Grouping = _choose(turn.text or "person", get_args(ledger.Grouping))
        return await self._db.read(reports.usage, self._settings, turn, by)

    async def _new(self, turn: Turn, person: Person) -> str:
        spec = await self._db.read(brief.stored_spec, self._settings, turn)
        current = await self._db.read(turns.current, turn.owner, turn.conversation)
        await self._sessions.clear(turn.conversation)
        await self._db.write(cursors.mark_unread, turn.place)
        if current and current.state == "running":
            return "The running turn goes on; the next one starts a new session."
        if spec.sessions:
            await self._on_host(spec)
        return "Forgotten. The next message starts a new session."

    async def _stop(self, turn: Turn, person: Person) -> str:
        stopped = await self._interrupt(turn, person, f"Stopped by {person.name}")
        return "Stopped. The session is kept." if stopped else "Nothing is running here."

    async def _steer(self, turn: Turn, person: Person) -> None:
        if not turn.text:
            raise Rejected("Write the correction after `!steer`.")
        note = f"Interrupted by {person.name}'s correction"
        interrupted = await self._interrupt(turn, person, note, only_started=True)
        if not interrupted and await self._db.read(turns.waiting_count, turn.author) > self._limit:
            raise Rejected(self._too_many)
        await self._enqueue(turn, "front" if interrupted else "queue", turn.text)

    async def _interrupt(
        self, turn: Turn, person: Person, note: str, only_started: bool = False
    ) -> bool:
        target = await self._db.write(turns.target, turn)
        if not target or (only_started and not target.run_id):
            return False
        if not self._hub.rights.may_stop(person, target.author):
            raise Rejected(NOT_YOURS)
        if run := await self._dispatcher.stop(target, note):
            await run.ended.wait()
        return True

    async def _backend(self, turn: Turn, person: Person) -> str:
        policy = self._policy(turn)
        current = brief.backend_of(await self._conversation(turn), policy)
        if not turn.text:
            return f"This is {current}. Allowed here: {', '.join(policy.allowed_backends)}."
        if (name := brief.allowed_backend(turn.text, policy)) == current:
            return f"This is {name} already."
        await self._set(turn, {"backend": name, "model": ""})
        known = await self._sessions.get(turn.conversation, name)
        if not known:
            await self._db.write(cursors.mark_unread, turn.place)
        told = "resumes its session and is told what it missed" if known else "gets a recap"
        return f"Switched to {name}. With the next message it {told}."

    async def _model(self, turn: Turn, person: Person) -> str:
        names = parse.words(await self._argument(turn))
        if not names:
            chosen = (await self._conversation(turn)).model or "default"
            return f"The model is {code(chosen)}. Name another, or cheap or strong."
        name = names[0].lower() if names[0].lower() in ("cheap", "default", "strong") else names[0]
        if len(names) > 1 or not re.fullmatch(r"\w[\w.:/@+\[\]-]{0,199}", name):
            raise Rejected("That is no model's name. Give one word, or cheap, default or strong.")
        await self._set(turn, {"model": name})
        return f"The model is {code(name)} from the next turn."

    async def _access(self, turn: Turn, person: Person) -> str:
        policy = self._policy(turn)
        if not turn.text:
            access = brief.access_of(await self._conversation(turn), policy)
            return f"Access is `{access}`. The operator allows up to `{policy.access}`."
        wanted = _choose(turn.text, list(Access))
        if wanted.within(policy.access) is not wanted:
            raise Rejected(f"The operator allows at most `{policy.access}` here (`AGENT_ACCESS`).")
        await self._set(turn, {"access": wanted})
        return f"Access is `{wanted}` from the next turn."

    async def _scope(self, turn: Turn, person: Person) -> str:
        globs = parse.words(await self._argument(turn))
        if any(glob.startswith(("/", "!")) or ".." in glob.split("/") for glob in globs):
            raise Rejected("Give globs from the repository's root, such as `src/api/**`.")
        if not globs:
            globs = list((await self._conversation(turn)).scope)
        else:
            globs = [] if globs[0].lower() == "all" else globs
            await self._set(turn, {"scope": json.dumps(globs)})
        if not globs:
            return "Only the operator's contract, if any, limits which files may change."
        listed = ", ".join(map(code, globs))
        return f"Only files matching {listed} may change, within the operator's contract."

    async def _skills(self, turn: Turn, person: Person) -> Reply:
        spec = await self._db.read(brief.stored_spec, self._settings, turn)
        if not (await self._conversation(turn)).branch:  # a list is not worth making a worktree
            spec = replace(spec, worktree=False)
        return await self._hosts_reply(spec)

    async def _diff(self, turn: Turn, person: Person) -> Reply:
        return await self._hosts_reply(await self._db.read(brief.stored_spec, self._settings, turn))

    async def _hosts_reply(self, spec: RunSpec) -> Reply:
        outcome = await self._on_host(spec)
        if outcome.is_error and not outcome.files:
            raise Rejected(outcome.text)
        return Reply(outcome.text, files=outcome.files)

    async def _on_host(self, spec: RunSpec) -> Outcome:
        """A short job, which does not wait for a host that is away."""
        runner, why = self._core.runner, "The host was lost. Try again."
        await runner.start(replace(spec, history=()))
        with suppress(RunLost):
            async for update in runner.watch(spec.run_id):
                if isinstance(update, Outcome):
                    return Outcome(text=why, is_error=True) if update.stopped else update
                if update.blocked:
                    why = update.blocked
                    await runner.cancel(spec.run_id)
        return Outcome(text=why, is_error=True)

    async def _lift(self, turn: Turn, person: Person) -> str:
        if not self._hub.rights.is_admin(person):
            raise Rejected("Only an admin can lift a budget. The operator names them in `ADMINS`.")
        word = "".join(parse.words(turn.text)[:1])
        key = {"install": "install", "channel": turn.place.channel, "me": person.id}.get(
            word.lower()
        )
        if not key and (named := re.search(r"\b[A-Z0-9]{5,}\b", word)):  # an id, or a mention of it
            key = named[0]
        if not key:
            raise Rejected("Say which: `!lift install`, `!lift channel`, or mention a person.")
        await self._db.write(lift, key, person.id)
        return f"Lifted until 00:00 UTC: the daily budget of {code(key)}."

    async def resume(self, turn: Turn, person: Person) -> str:
        if not (await self._conversation(turn)).held_by:
            return "Nobody has this conversation in a terminal."
        await self._set(turn, {"held_by": ""})
        self._dispatcher.wake(turn.conversation)
        return f"Taken back by {plain(person.name)}. Close the terminal's session first."

    async def _answer(self, turn: Turn, person: Person) -> None:
        """Free text for the agent's question. From anyone who may not answer, it is a request."""
        question = await self._db.read(approvals.open_question, turn.conversation, turn.message)
        text = await self._argument(turn)
        if question and not await self._hub.approvals.answer(question.id, person, "", text):
            await self._hub.replies.close(turn, "answered", None)  # the card shows it
        else:
            await self._enqueue(turn, "queue", turn.text)


def _choose(argument: str, choices: Sequence[Choice]) -> Choice:
    word = "".join(parse.words(argument)).lower().replace("-", "").replace("_", "")
    for choice in choices:
        if word == choice.replace("-", ""):
            return choice
    raise Rejected(f"Choose one of: {', '.join(choices)}.")
