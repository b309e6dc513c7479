"""The parts of Discord's payloads that we read, under Discord's names.

discord.py is given only these, so an attribute of its objects that is not here is always empty.
"""

from __future__ import annotations

from datetime import UTC, datetime
from typing import Annotated, Any, ClassVar, Literal

from pydantic import AfterValidator, Field, SerializerFunctionWrapHandler, model_serializer

from gateway.chat.payloads import Count, Flag, Items, Payload, Text, Trees

UNKNOWN_TIME = datetime(2015, 1, 1, tzinfo=UTC)  # before anything on Discord
_ALL_PERMISSIONS = 2**64 - 1


def _with_time_zone(text: str) -> str:
    if datetime.fromisoformat(text).tzinfo is None:
        raise ValueError("no time zone")
    return text


Id = Annotated[int, Field(gt=0, lt=2**64)]
Bits = Annotated[int, Field(ge=0)]
Time = Annotated[str, AfterValidator(_with_time_zone)]


class DiscordPayload(Payload):
    # Keys that discord.py insists on and we never read. They always get these values.
    fillers: ClassVar[dict[str, object]] = {}

    def for_library(self) -> Any:
        """As discord.py takes it. That copes with most keys missing, but with few of them null."""
        return self.model_dump(exclude_none=True)

    @model_serializer(mode="wrap")
    def _with_fillers(self, serialize: SerializerFunctionWrapHandler) -> dict[str, object]:
        return {**self.fillers, **serialize(self)}


class Identified(DiscordPayload):
    id: Id


# People


class User(Identified):
    fillers: ClassVar = {"discriminator": "0", "avatar": None}
    username: Text = "someone"
    global_name: Text | None = None
    bot: Flag = False


class Membership(DiscordPayload):
    flags: Count  # it marks guests, so no default is safe
    roles: Items[Id] = ()
    nick: Text | None = None


class Member(Membership):
    user: User


# Messages


class Attachment(Identified):
    fillers: ClassVar = {"proxy_url": ""}
    filename: Text = "file"
    title: Text | None = None
    size: Count = 0
    url: Text = ""
    content_type: Text | None = None


class EmbedPart(DiscordPayload):
    """An embed's author, its footer, or one of its fields."""

    name: Text = ""
    text: Text = ""
    value: Text = ""


class Embed(DiscordPayload):
    title: Text | None = None
    url: Text | None = None
    description: Text | None = None
    author: EmbedPart | None = None
    footer: EmbedPart | None = None
    fields: Items[EmbedPart] = ()


class Component(DiscordPayload):
    fillers: ClassVar = {"accessory": {"type": 0}}
    type: Literal[9, 10, 17]  # a section, a text and a container; the others hold no text
    content: Text = ""
    components: Items[Component] = ()


class Sticker(Identified):
    fillers: ClassVar = {"format_type": 1}
    name: Text = ""


class PollText(DiscordPayload):
    text: Text = ""


class PollAnswer(DiscordPayload):
    answer_id: Count
    poll_media: PollText


class Poll(DiscordPayload):
    fillers: ClassVar = {"expiry": UNKNOWN_TIME.isoformat()}
    question: PollText = Field(default_factory=PollText)
    answers: Items[PollAnswer] = ()


class Content(DiscordPayload):
    """What a message and a forwarded copy of it both have."""

    fillers: ClassVar = {"timestamp": UNKNOWN_TIME.isoformat(), "edited_timestamp": None}
    type: Count = 0
    flags: Count = 0
    content: Text = ""
    attachments: Items[Attachment] = ()
    embeds: Items[Embed] = ()
    components: Trees[Component] = ()
    sticker_items: Items[Sticker] = ()


class Forward(DiscordPayload):
    message: Content


class InteractionMetadata(Identified):
    fillers: ClassVar = {"type": 2}
    user: User


class Reference(DiscordPayload):
    channel_id: Id


class RepliedMessage(Content):
    id: Id
    channel_id: Id
    author: User
    webhook_id: Id | None = None
    application_id: Id | None = None
    edited_timestamp: Time | None = None
    poll: Poll | None = None
    message_snapshots: Items[Forward] = ()


class DiscordMessage(RepliedMessage):
    guild_id: Id | None = None
    member: Membership | None = None
    interaction_metadata: InteractionMetadata | None = None
    message_reference: Reference | None = None
    referenced_message: RepliedMessage | None = None


class Deletion(Identified):
    channel_id: Id


class BulkDeletion(DiscordPayload):
    channel_id: Id
    ids: Items[Id]


# Channels and servers


class Overwrite(Identified):
    type: Count
    allow: Bits = 0
    deny: Bits = 0


class ThreadMetadata(DiscordPayload):
    fillers: ClassVar = {"auto_archive_duration": 1440}
    archived: Flag = False
    locked: Flag = False
    archive_timestamp: Time = UNKNOWN_TIME.isoformat()


class Channel(Identified):
    """Of any type, so also a DM or a thread."""

    fillers: ClassVar = {
        **dict.fromkeys(("position", "bitrate", "user_limit"), 0),
        **dict.fromkeys(("owner_id", "message_count", "member_count"), 0),
    }
    type: Count
    guild_id: Id | None = None
    parent_id: Id | None = None
    name: Text = "unknown"
    last_message_id: Id | None = None
    permission_overwrites: Items[Overwrite] = ()
    recipients: Items[User] = ()
    thread_metadata: ThreadMetadata = Field(default_factory=ThreadMetadata)


class Thread(Channel):
    type: Count = 11  # a public one
    parent_id: Id


class ThreadEvent(Thread):
    guild_id: Id


class ChannelList(DiscordPayload):
    channels: Items[Channel]


class ThreadList(DiscordPayload):
    threads: Items[Thread]
    has_more: Flag = False


class ThreadSync(DiscordPayload):
    guild_id: Id
    channel_ids: Items[Id] | None = None
    threads: Items[Thread] = ()


class RoleTags(DiscordPayload):
    bot_id: Id


class Role(Identified):
    name: Text = "unknown-role"
    permissions: Bits = 0
    mentionable: Flag = False
    tags: RoleTags | None = None


class RoleEvent(DiscordPayload):
    guild_id: Id
    role: Role


class Guild(Identified):
    name: Text = ""
    unavailable: bool | None = None
    owner_id: Id | None = None
    premium_tier: Annotated[int, Field(ge=0, le=3)] = 0  # it decides how large a file may be
    roles: Items[Role] = ()
    members: Items[Member] = ()
    channels: Items[Channel] = ()
    threads: Items[Thread] = ()


# Buttons and slash commands


class Option(DiscordPayload):
    name: Text = ""
    value: Text


class InteractionData(DiscordPayload):
    fillers: ClassVar = {"component_type": 2}
    custom_id: Text = ""
    name: Text = ""
    options: Items[Option] = ()


class Interaction(Identified):
    fillers: ClassVar = {"version": 1, "attachment_size_limit": 0}
    type: Literal[2, 3]  # a slash command and a press; we offer nothing else
    application_id: Id
    token: Text
    app_permissions: Bits = _ALL_PERMISSIONS  # unless Discord says otherwise, posting is tried
    data: InteractionData
    channel: Channel
    guild_id: Id | None = None
    member: Member | None = None
    user: User | None = None
