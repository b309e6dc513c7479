"""`!repo`: lists the repositories, or picks one for the conversation."""

from __future__ import annotations

from dataclasses import replace

from backends.text import paragraphs
from gateway.hub.arguments import words
from gateway.hub.commands.invocation import Invocation
from gateway.hub.errors import Rejected
from gateway.hub.policy import repositories
from gateway.hub.policy.repositories import RepositoryChoice, in_words
from gateway.model.chat import Reply
from gateway.model.runner import Job
from gateway.store.conversations import Conversation
from gateway.text import code

_CHANNELS_OWN = "default"  # unless a repository has this name
_NONE_NAMED = (
    "There are no repositories to choose from. "
    "The operator names them under `repositories` in `CONFIG_FILE`."
)


async def repo(invocation: Invocation) -> Reply:
    choice = await invocation.db.read(
        repositories.repository_choice_of, invocation.settings, invocation.turn
    )
    match words(await invocation.readable_argument()):
        case []:
            return _list(invocation, choice)
        case [typed]:
            return await _pick(invocation, choice, _name_for(invocation, typed))
        case [typed, link] if link.startswith("(http"):  # chat took the name for an address
            return await _pick(invocation, choice, _name_for(invocation, typed))
    raise Rejected("Write `!repo NAME` alone, or start a request with `repo:NAME`.")


def _list(invocation: Invocation, choice: RepositoryChoice) -> Reply:
    if not invocation.settings.repositories() and not choice.name:
        return Reply(_NONE_NAMED)
    turn = invocation.turn
    names = invocation.tools.rights.repositories_for(invocation.person, turn.place)
    lines = [f"- {code(name)}{' (current)' if name == choice.name else ''}" for name in names]
    if not names:
        advice = "No repository is open to you here."
    elif turn.shares_channel or not choice.is_final:
        advice = "`!repo NAME` picks one here, and `!task repo:NAME …` for a new thread."
    else:
        advice = "A thread keeps its own. `!task repo:NAME …` picks one for a new thread."
    current = f"This conversation works in {in_words(choice.name)}."
    return Reply(paragraphs(current, "\n".join(lines), advice))


def _name_for(invocation: Invocation, typed: str) -> str:
    settings, turn = invocation.settings, invocation.turn
    typed = typed.lower().removeprefix("repo:").strip("*_").rstrip(".!?")
    if typed == _CHANNELS_OWN and not settings.repository_named(typed):
        return repositories.name_in_settings(settings, turn, None)
    if not settings.repositories():
        raise Rejected(_NONE_NAMED)
    rights = invocation.tools.rights
    return repositories.picked_name(settings, rights, typed, invocation.person, turn)


async def _pick(invocation: Invocation, choice: RepositoryChoice, name: str) -> Reply:
    turn = invocation.turn
    rights = invocation.tools.rights
    if refusal := rights.why_not_use_repository(invocation.person, replace(turn, repository=name)):
        raise Rejected(refusal)
    if not choice.is_final:
        await invocation.db.write(repositories.pick_first, turn, name)
        return Reply(f"This conversation works in {in_words(name)}.")
    if name == choice.name and not choice.problem:
        return Reply(f"This conversation works in {in_words(name)} already.")
    if not turn.shares_channel:
        raise repositories.refusal_to_change(turn, choice.name, name)
    _require_right_to_leave(invocation, choice.name, name)

    before = await invocation.conversation()
    release = await invocation.spec_for(Job.RELEASE)  # names the sessions, so it is read first
    await invocation.db.write(repositories.switch, turn, name)
    if release.sessions:
        await invocation.run_on_host(release)
    return Reply(_describe_switch(before, name, with_path=invocation.is_at_the_machine))


def _require_right_to_leave(invocation: Invocation, current: str, wanted: str) -> None:
    """A switch ends the session of those who work in this channel."""
    turn, person, rights = invocation.turn, invocation.person, invocation.tools.rights
    is_unusable = bool(invocation.settings.policy(turn.place.channel, current).problem)
    if turn.is_in_dm or is_unusable or rights.is_admin(person, turn.place):
        return
    if not rights.may_use_repository(person, turn.place, current):
        raise Rejected(
            f"This conversation works in {in_words(current)}, and only its users or an admin can "
            f"switch it. For a thread of your own, write `!task repo:{wanted}` and what to do."
        )


def _describe_switch(before: Conversation, name: str, *, with_path: bool) -> str:
    parts = [f"Switched to {in_words(name)}. The next message starts a new session."]
    if before.directory and with_path:
        parts.append(f"The earlier files stay in {code(before.directory)}.")
    elif before.branch:
        parts.append(f"The earlier files stay on the branch {code(before.branch)}.")
    elif before.directory:
        parts.append("The earlier files stay as they are.")
    if before.pull_request:
        parts.append(f"Nothing more is pushed from here to {before.pull_request.url}")
    if before.scope:
        parts.append("`!scope` still holds; `!scope all` lifts it.")
    return "\n".join(parts)
