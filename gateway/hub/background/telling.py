"""Gives a background task's conversation its one follow-up turn, or else its one notice."""

from __future__ import annotations

from backends.background import BackgroundTask, TaskState
from backends.text import paragraphs
from gateway.hub.context import HubContext
from gateway.hub.look_ups import if_it_answers
from gateway.hub.output import posts
from gateway.hub.policy import wakes
from gateway.hub.policy.rights import Rights
from gateway.hub.turns.submit import TurnQueue
from gateway.model.runner import Quote
from gateway.model.turn import Intent, NewTurn, Origin, OriginKind, Turn, TurnKind
from gateway.store import background, conversations, outbox, queue, turns
from gateway.store.background import StoredTask
from gateway.store.sql import Sql
from gateway.text import code

_REQUEST = (
    "A command that was left running in the background has ended. Its outcome is quoted above. "
    "Say what came of it, and carry on with any work that was waiting for it."
)
_FORGOTTEN = "was ended, because the conversation was started anew"
_SHUT_OUT = "Whoever asked for it can no longer use the bot"
_LOST = "was lost, because the bot or its worker was restarted or went away. Ask for it again"


class Teller:
    """Marks a task as settled in the transaction that tells its thread, so it is told only once."""

    def __init__(self, context: HubContext, turn_queue: TurnQueue) -> None:
        self._context = context
        self._queue = turn_queue
        self._rights = Rights(context)

    async def consider(self, task: StoredTask, news: BackgroundTask) -> None:
        """Does nothing while it is running and wanted, or while its thread is not ready."""
        if not await self._context.db.read(self._is_due, task, news):
            return
        is_shut_out = news.state is TaskState.ENDED and await self._is_requester_shut_out(task)
        await self._queue.submit(lambda db: self._tell(db, task, news, is_shut_out))

    async def tell_of_loss(self, task: StoredTask) -> None:
        def store(db: Sql) -> None:
            if background.settle(db, task) and (starter := self._starter(db, task)):
                self._post(db, starter, task, _LOST)
            background.delete(db, task)

        await self._context.db.write(store)

    def _is_due(self, db: Sql, task: StoredTask, news: BackgroundTask) -> bool:
        starter = self._starter(db, task)
        if not starter or _was_forgotten(db, starter):
            return True
        if news.state is not TaskState.ENDED:
            return news.state is TaskState.CUT_SHORT
        # One follow-up at a time, since the limit on wakes counts only those that have run.
        open_turns = queue.open_turns(db, starter.owner, starter.conversation)
        is_following_up = any(turn.origin.kind is OriginKind.BACKGROUND for turn in open_turns)
        is_thread_open = not starter.heading
        return is_thread_open and not is_following_up

    async def _is_requester_shut_out(self, task: StoredTask) -> bool:
        """Whether they have lost their rights, so that a follow-up would be refused in silence."""
        starter = await self._context.db.read(self._starter, task)
        if not starter:
            return False
        look_up = self._rights.person(starter.requester, starter.place, attempts=1)
        requester = await if_it_answers(self._context, look_up)
        if not requester:
            return False
        return requester.has_left or not self._rights.may_use(requester, starter.place)

    def _tell(
        self, db: Sql, task: StoredTask, news: BackgroundTask, is_shut_out: bool
    ) -> NewTurn | None:
        starter = self._starter(db, task)
        if not background.settle(db, task) or not starter:
            return None
        if _was_forgotten(db, starter):
            has_ended_itself = news.state is TaskState.ENDED
            self._post(db, starter, task, news.ending if has_ended_itself else _FORGOTTEN)
        elif news.state is TaskState.CUT_SHORT:
            self._post(db, starter, task, news.ending)
        elif why_not := (_SHUT_OUT if is_shut_out else _why_no_follow_up(db, starter)):
            ending = f"{news.ending}. {why_not}, so the agent looks at that only if someone asks"
            self._post(db, starter, task, ending)
        else:
            return _follow_up(db, starter, task, news)
        return None

    def _starter(self, db: Sql, task: StoredTask) -> Turn | None:
        """None if there is nowhere to tell: the turn was pruned, or its platform is not served."""
        turn = turns.get(db, task.turn_id)
        return turn if turn and turn.place.platform in self._context.platforms else None

    def _post(self, db: Sql, starter: Turn, task: StoredTask, ending: str) -> None:
        text = f"The background command {code(task.command)} {ending}."
        outbox.add(db, starter.owner, posts.for_notice(self._context, starter, text))


def _was_forgotten(db: Sql, starter: Turn) -> bool:
    """Whether the conversation has started afresh since that turn, as by `!new` or `!repo`."""
    return conversations.get(db, starter.conversation).epoch != starter.epoch


def _why_no_follow_up(db: Sql, starter: Turn) -> str:
    if starter.origin.kind is OriginKind.ALERT:  # a follow-up would have more tools than it had
        return "An alert started it"
    if starter.kind is TurnKind.MEND:  # likewise
        return "A pull request's fix started it"
    if wakes.are_used_up(db, starter.conversation):
        return f"I have started {wakes.MOST_WAKES} turns since anyone wrote here"
    if wakes.keep_failing(db, starter.conversation, OriginKind.BACKGROUND):
        return f"The last {wakes.MOST_FAILURES} follow-ups failed"
    return ""


def _follow_up(db: Sql, starter: Turn, task: StoredTask, news: BackgroundTask) -> NewTurn:
    output = news.output.strip()
    outcome = paragraphs(
        f"The command {news.ending}.",
        f"The end of its output:\n{output}" if output else "",
    )
    return NewTurn(
        origin=Origin(OriginKind.BACKGROUND, f"background:{task.key}"),
        requester=starter.requester,
        requested_at=db.now(),
        place=starter.place,
        conversation=starter.conversation,
        repository=starter.repository,
        intent=Intent(text=_REQUEST),
        access_limit=task.access,
        quotes=(
            Quote("background command", task.command, is_cause=True),
            Quote("its outcome", outcome, is_cause=True),
        ),
    )
