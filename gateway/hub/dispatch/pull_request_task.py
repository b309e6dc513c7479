"""`!task ADDRESS`: a conversation that starts from a pull request which exists already.

Each step may be repeated, as after a restart. The recorder begins to follow the pull request, once
a host has found that it belongs to the conversation's repository.
"""

from __future__ import annotations

from dataclasses import dataclass

from backends.text import clip, paragraphs
from gateway.forge.interface import ForgeError, ForgeRefused, NotFound, PullRequest, PullState
from gateway.hub.commands.task_address import TaskAddress
from gateway.hub.context import HubContext
from gateway.hub.errors import Rejected
from gateway.hub.policy.repositories import RepositoryChoice, repository_choice_of
from gateway.hub.runs.thread_url import thread_url
from gateway.model.forge import PullRequestLink
from gateway.model.runner import Quote
from gateway.model.turn import Turn
from gateway.store import conversations, pull_requests, turns
from gateway.store.conversations import Conversation
from gateway.store.sql import Sql
from gateway.text import code, one_line, plain

_DESCRIPTION_CHARS = 8_000
_FORGE_ERROR_CHARS = 300
_SAY_WHERE_IT_STANDS = "Look at this pull request, and say where it stands. Change nothing yet."
_TO_ONLY_MENTION = "To only refer to it, put its address later in the text."


class ForgeIsAway(Exception):
    """The turn may work later. The message is for the thread."""


@dataclass(frozen=True)
class Briefing:
    """What the agent is told beside the person's own words."""

    request: str = ""
    quotes: tuple[Quote, ...] = ()


class PullRequestTask:
    def __init__(self, context: HubContext, address: TaskAddress) -> None:
        self._context = context
        self._address = address

    async def choose_repository(self, turn: Turn) -> bool:
        """Before admission, which checks the rights to it. True if the stored turn has changed."""
        if self._address.names_repository or turn.resumed:
            return False
        link = await self._context.forges.link_at(self._address.url)
        names = await self._repositories_of(link) if link else []
        choice = await self._repository_choice(turn)
        if not names or choice.name in names or choice.is_final:
            return False
        await self._context.db.write(turns.set_repository, turn, names[0])
        return True

    async def begin(self, turn: Turn) -> Briefing:
        """After admission. Ties the conversation to the pull request's branch, or raises."""
        link = await self._context.forges.link_at(self._address.url)
        if not link:
            raise Rejected(
                "That pull request is on no server that I can use. The operator can log `gh` in to "
                f"a GitHub server, or set `GITEA_URL` and `GITEA_TOKEN`. {_TO_ONLY_MENTION}"
            )
        names = await self._repositories_of(link)
        choice = await self._repository_choice(turn)
        if names and choice.name not in names:
            raise Rejected(
                "That pull request is of another repository than this conversation's. Send "
                f"`!task` and its address in a channel. {_TO_ONLY_MENTION}"
            )
        pull = await self._read(link)
        if holder := await self._context.db.write(_tie, turn, pull):
            raise Rejected(paragraphs(await self._where_to_go_on(holder), _TO_ONLY_MENTION))

        description = clip(pull.description, _DESCRIPTION_CHARS)
        author = f"pull request {link.number}"
        quote = Quote(author, paragraphs(pull.title, description), by_guest=True)
        return Briefing("" if self._address.has_text else _SAY_WHERE_IT_STANDS, (quote,))

    async def _where_to_go_on(self, holder: Turn) -> str:
        person = plain(holder.requester_name or "someone")
        url = await thread_url(self._context, holder)
        advice = f"Go on there: {url}" if url else "Ask them to go on there."
        return f"Another conversation is working on that pull request, for {person}. {advice}"

    async def _repository_choice(self, turn: Turn) -> RepositoryChoice:
        return await self._context.db.read(repository_choice_of, self._context.settings, turn)

    async def _repositories_of(self, link: PullRequestLink) -> list[str]:
        """The repositories whose `url` is this project's. We do not know a `path`'s remote."""
        names = []
        for name, policy in self._context.settings.repositories().items():
            url = policy.repository.url if policy.repository else ""
            if url and await self._context.forges.project_of(url) == link.project:
                names.append(name)
        return names

    async def _read(self, link: PullRequestLink) -> PullRequest:
        try:
            return await self._context.forges.of(link.project).get(link)
        except NotFound:
            raise Rejected(
                "There is no such pull request, or the bot's account may not see it."
            ) from None
        except ForgeError as error:
            cause = code(one_line(str(error), _FORGE_ERROR_CHARS))
            problem = f"**Not started.** The pull request could not be read: {cause}"
            failure = Rejected if isinstance(error, ForgeRefused) else ForgeIsAway
            raise failure(problem) from None


def _tie(db: Sql, turn: Turn, pull: PullRequest) -> Turn | None:
    """Tie the conversation to the pull request. If another one has it, return a turn of that."""
    conversation = conversations.get(db, turn.conversation)
    if conversation.pull_request == pull.link:
        return None
    if refusal := _why_not_start_from(pull, conversation):
        raise Rejected(f"{refusal} {_TO_ONLY_MENTION}")
    if holder := pull_requests.turn_of_other_conversation(
        db, pull.link, except_in=turn.conversation
    ):
        return holder
    conversations.tie_to_branch(db, turn.conversation, pull.branch, pull.base, pull.link)
    return None


def _why_not_start_from(pull: PullRequest, conversation: Conversation) -> str:
    if conversation.directory:
        return "This thread has work of its own. Send `!task` and the address in a channel."
    if pull.state is PullState.MERGED:
        return "That pull request is merged, so there is no branch to go on with."
    if pull.state is PullState.CLOSED:
        return "That pull request is closed. Reopen it, and send this again."
    if pull.is_from_fork:
        return "That pull request comes from a fork, to which I do not push."
    return ""
