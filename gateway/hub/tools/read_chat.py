"""The tool `read_chat`: this channel since a time, or a thread that all who read here may see."""

from __future__ import annotations

from contextlib import suppress
from zoneinfo import ZoneInfo

from pydantic import Field

from backends.text import paragraphs
from backends.tools.arguments import Arguments
from backends.tools.calls import ToolError
from backends.tools.catalog import Tool
from backends.types import ToolKind
from gateway.clock import DAY, MINUTE
from gateway.hub.policy.audience import audience_in
from gateway.hub.retry import with_retries
from gateway.hub.tools.chat_tool import ChatTool, ToolUse
from gateway.hub.tools.moments import Moments
from gateway.hub.tools.transcript import Transcript, transcript_of
from gateway.model.chat import Person, Place
from gateway.model.chat_errors import Refused
from gateway.model.excerpt import Excerpt
from gateway.model.quotation import quotation
from gateway.model.timing import zone_named

MAX_MESSAGES = 200
_ATTEMPTS = 2
_CLOCK_ERROR = 5 * MINUTE  # ours may be behind the platform's

# The same words whatever the reason, so that they do not tell whether a thread exists.
CLOSED_THREAD = (
    "That thread cannot be read from here. Either it does not exist, or the bot is not in its "
    "channel, or the person who asked or someone who reads here may not see it. `thread` takes "
    "the link of a message or a thread, or an id that this tool gave. The person can paste what "
    "matters, or ask in a DM with the bot."
)
_CLOSED_CHANNEL = (
    "This channel's history is closed to the bot, to the person who asked, or to someone who "
    "reads here. The person can paste what matters."
)

_DESCRIPTION = (
    "Read the team's chat. Without `thread`, it gives the latest messages of the channel that you "
    "were asked in, without their replies. With `thread`, it gives that thread. Use it when a "
    "request refers to a discussion that you have not seen, or holds a link to a chat message. "
    "The result states the current time."
)


class ReadChatArguments(Arguments):
    thread: str = Field(
        default="",
        description="A link to a message or a thread, or a thread's id from an earlier result.",
    )
    since: str = Field(
        default="",
        description=(
            "How long ago, such as `90m`, `2h` or `3d`, or an ISO date or time. "
            "Default: `24h` for the channel, and all of a thread."
        ),
    )
    until: str = Field(default="", description="In the same form. Default: now.")


async def _run(use: ToolUse, arguments: ReadChatArguments) -> str:
    context, here = use.context, use.turn.place
    requester = await use.rights.person(use.turn.requester, here, _ATTEMPTS)
    moments = Moments(context.clock.now(), _zone_of(use, requester))
    after, before = _span(arguments, moments)

    reference = arguments.thread.strip(" \t\n<>")  # Discord hides a link's preview with these
    platform = context.platform_of(here)
    closed = ToolError(CLOSED_THREAD if reference else _CLOSED_CHANNEL)
    try:
        place = await platform.thread_at(reference, here) if reference else here.parent
        if place is None or not await _may_read(use, requester, place):
            raise closed
        excerpt = await with_retries(
            lambda: platform.excerpt(place, after, before, MAX_MESSAGES),
            attempts=_ATTEMPTS,
            clock=context.clock,
        )
    except Refused:
        raise closed from None

    transcript = await transcript_of(context, place, excerpt, moments)
    title = _title(place, transcript.count, after, before, moments)
    return paragraphs(
        f"It is now {moments.shown(moments.now)}. All times are in {moments.zone.key}.",
        quotation(title, transcript.text) if transcript.count else title,
        _what_is_left_out(excerpt, transcript, moments),
    )


def _zone_of(use: ToolUse, requester: Person) -> ZoneInfo:
    with suppress(ValueError):
        return zone_named(requester.timezone)
    return zone_named(use.context.settings.timezone)


def _span(arguments: ReadChatArguments, moments: Moments) -> tuple[int, int]:
    """The times between which to read. Neither is included."""
    until = moments.now
    if arguments.until:
        until = min(until, moments.parse("until", arguments.until))
    since = 0 if arguments.thread else until - DAY
    if arguments.since:
        since = moments.parse("since", arguments.since)
    if since >= until:
        raise ToolError(
            "`since` must be earlier than now and than `until`. "
            f"It is now {moments.exact(moments.now)}."
        )
    return max(since - 1, 0), until + _CLOCK_ERROR if until == moments.now else until


async def _may_read(use: ToolUse, requester: Person, place: Place) -> bool:
    """Outside a DM, all who read here must be allowed to, since they share the agent's session."""
    turn = use.turn
    # A private thread may share its channel's session, and then has the channel's readers too.
    here = turn.place.parent if turn.shares_channel else turn.place
    audience = await audience_in(use.context, use.rights, here, requester, is_private=turn.is_in_dm)
    return await audience.may_read(place)


def _title(place: Place, count: int, after: int, before: int, moments: Moments) -> str:
    words = [{0: "No messages", 1: "1 message"}.get(count, f"{count} messages")]
    words.append("in the thread" if place.thread else "in this channel")
    if after:
        words.append(f"since {moments.shown(after + 1)}")
    if before <= moments.now:
        words.append(f"until {moments.shown(before)}")
    return " ".join(words) + "."


def _what_is_left_out(excerpt: Excerpt, transcript: Transcript, moments: Moments) -> str:
    notes = []
    if transcript.omits_before:
        until = moments.exact(transcript.omits_before)
        notes.append(f"Earlier messages are left out. For those, call again with `until` {until}.")
    if excerpt.omits_later and excerpt.messages:
        since = moments.exact(excerpt.messages[-1].at + 1)
        notes.append(f"Later messages are left out. For those, call again with `since` {since}.")
    if excerpt.with_replies:
        notes.append("Replies are left out. For those, call again with a thread's id as `thread`.")
    return "\n".join(notes)


READ_CHAT = ChatTool(Tool("read_chat", ToolKind.READ, _DESCRIPTION, ReadChatArguments), _run)
