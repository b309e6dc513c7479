"""Finds the repository in which a turn runs, and holds its requester to that one's rights."""

from __future__ import annotations

import re
from dataclasses import replace

from gateway.hub.context import HubContext
from gateway.hub.errors import Rejected
from gateway.hub.output import posts
from gateway.hub.policy import repositories
from gateway.hub.policy.repositories import RepositoryChoice, in_words
from gateway.hub.policy.repository_picks import Picks, find_picks
from gateway.hub.policy.rights import Rights
from gateway.hub.turns.closing import TurnCloser, store_refusal
from gateway.model.chat import Person, Reply
from gateway.model.turn import OriginKind, Priority, Turn, TurnKind, TurnResult
from gateway.store import turns
from gateway.store.sql import Sql

# These neither touch a repository nor change how others work in it, or they check for themselves.
_COMMANDS_FOR_EVERYONE = (
    "help",
    "status",
    "stop",
    "deny",
    "task",
    "repo",
    "usage",
    "lift",
    "schedules",
)
_KINDS_FOR_EVERYONE = (TurnKind.ANSWER, TurnKind.MISTYPED, TurnKind.OVER_LIMIT, TurnKind.REMINDER)
_COMMAND = re.compile(r"[!！][a-zA-Z]{2}")


class RepositoryCheck:
    def __init__(self, context: HubContext, rights: Rights, closer: TurnCloser) -> None:
        self._context = context
        self._settings = context.settings
        self._rights = rights
        self._closer = closer

    async def assign(self, turn: Turn, requester: Person) -> Turn | None:
        """Returns the turn as it is now stored, or None if it was closed. May raise `Rejected`.

        Nothing is stored until the requester is known to have the right.
        """
        if not turn.repository and not self._settings.repositories():
            return turn
        if turn.command in _COMMANDS_FOR_EVERYONE or turn.kind in _KINDS_FOR_EVERYONE:
            return turn

        choice = await self._context.db.read(
            repositories.repository_choice_of, self._settings, turn
        )
        picks = self._picks_in(turn)
        if picks.names:
            choice = self._with_pick(choice, picks, turn, requester)
        if choice.problem:
            raise Rejected(choice.problem)
        self._refuse_if_left_behind(turn, choice)
        assigned = replace(turn, repository=choice.name, text=picks.request)
        if problem := self._settings.policy_of(assigned).problem:
            raise Rejected(f"{problem} `!repo` lists the others.")
        if refusal := self._rights.why_not_use_repository(requester, assigned):
            reply = Reply(refusal) if _expects_a_reply(turn) else None
            await self._refuse(turn, reply)
            return None

        await self._store(turn, assigned, choice)
        if picks.names and _is_empty(assigned):
            reply = Reply(f"This conversation works in {in_words(choice.name)}. What shall I do?")
            await self._closer.close(turn, TurnResult.ANSWERED, reply)
            return None
        return assigned

    async def _refuse(self, turn: Turn, reply: Reply | None) -> None:
        deliveries = posts.for_answer(self._context, turn, reply) if reply else []
        await self._closer.close_with(
            lambda db: store_refusal(db, self._settings, turn, deliveries), turn, TurnResult.REFUSED
        )

    def _picks_in(self, turn: Turn) -> Picks:
        is_request = turn.kind is TurnKind.PROMPT or turn.command in ("skill", "schedule")
        if is_request and turn.origin.kind is OriginKind.MESSAGE and not turn.run_id:
            return find_picks(turn.text, self._settings.repository_named)
        return Picks((), turn.text)

    def _with_pick(
        self, choice: RepositoryChoice, picks: Picks, turn: Turn, person: Person
    ) -> RepositoryChoice:
        name, *others = (
            repositories.picked_name(self._settings, self._rights, typed, person, turn)
            for typed in picks.names
        )
        if others:
            raise Rejected(
                f"That names both `{name}` and `{others[0]}`, and a conversation works in one "
                "repository. Keep one `repo:`, or put the other between backticks."
            )
        if _COMMAND.match(picks.request):
            raise Rejected(
                f"A command comes first, as in `!task repo:{name} …`. "
                f"Before any other, send `!repo {name}`."
            )
        if not choice.is_final:
            return RepositoryChoice(name, is_final=False, is_stored=False)
        if name != choice.name:
            raise repositories.refusal_to_change(turn, choice.name, name)
        return choice

    def _refuse_if_left_behind(self, turn: Turn, choice: RepositoryChoice) -> None:
        """As when Continue or an old answer's button is pressed after `!repo` has switched."""
        if _belongs_anywhere(turn, choice):
            return
        own = repositories.name_in_settings(self._settings, turn, turn.repository)
        if own != choice.name:
            raise Rejected(
                f"That belongs to {in_words(own)}, and this conversation now works in "
                f"{in_words(choice.name)}. Nothing was done."
            )

    async def _store(self, turn: Turn, assigned: Turn, choice: RepositoryChoice) -> None:
        # A look at the files, or a choice of model, leaves a new conversation free to pick.
        may_store_choice = choice.is_final or turn.priority is not Priority.INSTANT
        stores_choice = may_store_choice and not choice.is_stored

        def store(db: Sql) -> None:
            if stores_choice:
                repositories.store_choice(db, turn, choice)
            turns.set_repository(db, turn, assigned.repository)
            if assigned.text != turn.text:
                turns.set_text(db, turn, assigned.text)

        if stores_choice or assigned != turn:
            await self._context.db.write(store)


def _belongs_anywhere(turn: Turn, choice: RepositoryChoice) -> bool:
    """Whether it may run in the current repository, whichever one it was stored with."""
    if not choice.is_final:
        return not (turn.shares_channel and turn.repository)
    if turn.repository:
        return False
    is_new_message = turn.origin.kind is OriginKind.MESSAGE and not turn.confirmed_at
    workspace_gets_its_name = not choice.is_stored and not choice.leaves_files
    return is_new_message or workspace_gets_its_name or not turn.shares_channel


def _expects_a_reply(turn: Turn) -> bool:
    """Not if no person started it, nor if its writer only talks in a thread of ours."""
    message = turn.message
    if turn.origin.kind is not OriginKind.MESSAGE or not message:
        return turn.origin.kind is OriginKind.BUTTON
    is_command = turn.kind is TurnKind.COMMAND or turn.starts_thread
    return is_command or message.addressed or message.direct


def _is_empty(turn: Turn) -> bool:
    has_enclosures = turn.message is not None and bool(turn.message.files or turn.message.quoted)
    return not turn.text.strip() and not has_enclosures
