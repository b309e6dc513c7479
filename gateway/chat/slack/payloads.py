"""The parts of Slack's payloads that we read, under Slack's names."""

from __future__ import annotations

from typing import Annotated

from pydantic import Field

from gateway.chat.payloads import Count, Flag, Items, Payload, Text, Trees

Id = Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]{1,64}$")]
Timestamp = Annotated[str, Field(pattern=r"^[0-9]{1,12}\.[0-9]{1,6}$")]


class Style(Payload):
    code: Flag = False
    bold: Flag = False
    italic: Flag = False
    strike: Flag = False


class ChartPoint(Payload):
    label: Text = ""
    value: Text = ""


class ChartSeries(Payload):
    name: Text = ""
    data: Items[ChartPoint] = ()


class Chart(Payload):
    segments: Items[ChartPoint] = ()
    series: Items[ChartSeries] = ()


class Block(Payload):
    """A block of any type, or an element in one."""

    type: Text = ""
    text: Text | Block = ""
    style: Text | Style = ""  # a list's is a word
    elements: Items[Block] = ()
    fields: Items[Block] = ()
    rows: Items[Items[Block | None] | Block] = ()  # a table's are lists; an empty cell is null
    accessory: Block | None = None

    # The parts of cards, plans, containers, layouts, videos and forms.
    title: Text | Block = ""
    rich_text_title: Text | Block = ""
    label: Text | Block = ""
    caption: Text | Block = ""
    subtitle: Text | Block = ""
    description: Text | Block = ""
    body: Text | Block = ""
    details: Text | Block = ""
    output: Text | Block = ""
    subtext: Text | Block = ""
    hint: Text | Block = ""
    status: Text = ""
    title_url: Text = ""
    hero_image: Block | None = None
    element: Block | None = None
    block: Block | None = None
    chart: Chart | None = None
    child_blocks: Items[Block] = ()
    items: Items[Block] = ()
    tasks: Items[Block] = ()
    sources: Items[Block] = ()
    options: Items[Block] = ()
    actions: Items[Block] = ()

    indent: Annotated[int, Field(ge=0, le=16)] = 0
    offset: Count = 0
    url: Text = ""
    alt_text: Text = ""
    fallback: Text = ""
    value: Text = ""
    name: Text = ""
    range: Id = ""
    user_id: Id = ""
    channel_id: Id = ""
    usergroup_id: Id = ""


class TranscriptPreview(Payload):
    content: Text = ""
    has_more: Flag = True


class Transcription(Payload):
    status: Text = ""
    preview: TranscriptPreview = Field(default_factory=TranscriptPreview)


class SlackFile(Payload):
    id: Id
    name: Text = ""
    title: Text = ""
    size: Count = 0
    mimetype: Text = ""
    url_private: Text = ""
    mode: Text = ""
    transcription: Transcription | None = None
    vtt: Text = ""  # the address of a clip's whole transcript


class AttachmentField(Payload):
    title: Text = ""
    value: Text = ""


class SharedBlocks(Payload):
    blocks: Trees[Block] = ()


class SharedMessage(Payload):
    message: SharedBlocks


class Attachment(Payload):
    """A bot's layout, a link's preview, or a forwarded message."""

    pretext: Text = ""
    title: Text = ""
    title_link: Text = ""
    text: Text = ""
    fields: Items[AttachmentField] = ()
    blocks: Trees[Block] = ()
    fallback: Text = ""
    footer: Text = ""
    from_url: Flag = False
    original_url: Flag = False
    is_share: Flag = False
    is_msg_unfurl: Flag = False
    author_id: Id = ""
    author_name: Text = ""
    author_subname: Text = ""
    message_blocks: Items[SharedMessage] = ()
    files: Items[SlackFile] = ()


class BotProfile(Payload):
    app_id: Id = ""
    name: Text = ""


class MessagePosition(Payload):
    """Where a message is, and whether it has a thread."""

    ts: Timestamp
    thread_ts: Timestamp = ""
    latest_reply: Timestamp = "0.0"


class ThreadRoot(Payload):
    user: Id = ""


class SlackMessage(MessagePosition):
    subtype: Text = ""
    user: Id = ""
    bot_id: Id = ""
    app_id: Id = ""
    has_bot_id: Flag = Field(default=False, validation_alias="bot_id")
    username: Text = ""
    bot_profile: BotProfile | None = None
    parent_user_id: Id = ""
    root: ThreadRoot | None = None  # in its place, in a reply that was also sent to the channel
    edited: Flag = False
    text: Text = ""
    blocks: Trees[Block] = ()
    attachments: Items[Attachment] = ()
    files: Items[SlackFile] = ()

    @property
    def author(self) -> str:
        return self.user or self.bot_id

    @property
    def thread_author(self) -> str:
        return self.root.user if self.root and not self.parent_user_id else self.parent_user_id


class MessageEvent(Payload):
    channel: Id
    subtype: Text = ""


class HomeOpened(Payload):
    user: Id
    channel: Id = ""
    tab: Text = ""


class Deletion(Payload):
    deleted_ts: Timestamp
    previous_message: MessagePosition | None = None


class Change(Payload):
    message: SlackMessage
    previous_message: SlackMessage | None = None


class Identified(Payload):
    id: Id


class PressedButton(Payload):
    value: Text


class BlockActions(Payload):
    channel: Identified
    user: Identified
    message: MessagePosition | None = None
    actions: Annotated[Items[PressedButton], Field(min_length=1)]


class Profile(Payload):
    display_name: Text = ""
    real_name: Text = ""


class EnterpriseUser(Payload):
    enterprise_id: Id
    teams: Items[Id] = ()


class User(Payload):
    id: Id = ""
    name: Text = ""
    profile: Profile = Field(default_factory=Profile)
    tz: Text = ""
    team_id: Id = ""
    enterprise_user: EnterpriseUser | None = None
    deleted: Flag = False
    is_bot: Flag = False
    is_app_user: Flag = False
    is_restricted: Flag = False
    is_ultra_restricted: Flag = False
    is_stranger: Flag = False

    @property
    def is_guest(self) -> bool:
        return self.is_restricted or self.is_ultra_restricted or self.is_stranger


class UserGroup(Payload):
    id: Id
    handle: Text = ""
    users: Items[Id] = ()


class Channel(Payload):
    """A channel, a DM or a group DM."""

    id: Id = ""
    name: Text = ""
    user: Id = ""  # the person in a DM
    is_private: Flag = True
    is_mpim: Flag = False
    is_ext_shared: Flag = False
    is_pending_ext_shared: Flag = False
    is_org_shared: Flag = False  # with other workspaces of an Enterprise Grid
    is_archived: Flag = False
    is_read_only: Flag = False
    is_thread_only: Flag = False
    is_non_threadable: Flag = False


class LookUp(Payload):
    """The answer of users.info, users.list, conversations.info or usergroups.list."""

    user: User = Field(default_factory=User)
    channel: Channel = Field(default_factory=Channel)
    members: Items[User] = ()
    usergroups: Items[UserGroup] = ()
