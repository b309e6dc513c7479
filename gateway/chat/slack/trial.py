"""Slack's part of `doctor --channel`, with the points that its documentation leaves open."""

from __future__ import annotations

import json

from gateway.chat.slack import history, outbound
from gateway.chat.slack.api import Json, SlackApi, SlackRefused
from gateway.chat.slack.block_text import blocks_text
from gateway.chat.slack.encoding import escape
from gateway.chat.slack.ids import BotIdentity, to_timestamp
from gateway.chat.slack.payloads import SlackMessage
from gateway.chat.slack.posting import HISTORY_LAG_SECONDS
from gateway.chat.trial.posts import TrialPost, poll, within_limits
from gateway.chat.trial.steps import CODE, REPORT_IT, ChannelTrial, Finding, Step
from gateway.model.chat import Place, Reply
from gateway.model.chat_errors import ChatError
from gateway.model.platform import ChatPlatform

_TABLE = "| Name | Note |\n|---|---|\n| a | |\n| | b |"
_HARD_LAYOUT = f"# {'A long heading. ' * 12}\n\n{_TABLE}\n\nBetween two tables.\n\n{_TABLE}"
_ENTITIES = "As written: a < b & c, and &amp;lt; too"
_LINK = "A link that should get no preview: https://slack.com/"
_LAYOUT_REFUSED = f"Such answers still arrive, in a plainer layout. {REPORT_IT}"
_NO_UPLOAD = Finding("not tried, since nothing was uploaded", "warn")


class SlackTrial(ChannelTrial):
    preview_seconds = 4.0  # how long a link preview is waited for
    left_to_people = (
        "That a press of a button arrives. Ask the running bot for something slow, and press Stop.",
        "That an answer notifies its asker on a phone, and that tables and code look right there.",
        "That the app's Home tab shows what waits on whom.",
    )

    def __init__(
        self, platform: ChatPlatform, channel: Place, api: SlackApi, me: BotIdentity
    ) -> None:
        super().__init__(platform, channel)
        self._api = api
        self._me = me

    def _assumptions(self) -> dict[str, Step]:
        return {
            "An upload's mark": self._uploads_mark,
            "An upload is completed once": self._second_completion,
            "Entities in text": self._entities_in_text,
            "Two tables, empty cells, a long heading": self._hard_layout,
            "No link preview after an edit": self._preview_after_edit,
            "Thinking status": self._thinking_status,
            "A thread read from time zero": self._read_from_zero,
        }

    async def _has_threads(self) -> bool:
        return True

    async def _read_back_mark(self) -> Finding:
        raw = await self._read_back(self._first)
        delay = self._first.age
        if outbound.key_of(raw) != self._first.key:
            return Finding("Slack dropped it, so a post could be doubled", "fail", REPORT_IT)
        detail = f"in history within {delay:.1f} s"
        if delay > HISTORY_LAG_SECONDS:
            detail += f", and the bot waits {HISTORY_LAG_SECONDS:g} s before it posts again"
            return Finding(detail, "warn", REPORT_IT)
        return Finding(detail)

    async def _judge_layout(self, sent: TrialPost) -> Finding:
        raw = await self._read_back(sent)
        if not _has_rich_layout(raw):
            return Finding("Slack refused the Markdown block", "warn", _LAYOUT_REFUSED)
        if "markdown" in _block_types(raw):
            return Finding("taken; Slack does not say how it shows them")
        if escape(CODE) not in blocks_text(SlackMessage.read(raw).blocks):
            return Finding("Slack has changed the entities in code", "warn", REPORT_IT)
        return Finding(f"shown as {', '.join(_block_types(raw))}, with the code as written")

    async def _button_labels(self, sent: TrialPost) -> list[str]:
        raw = await self._read_back(sent)
        rows = [block for block in raw.get("blocks", ()) if block["type"] == "actions"]
        return [button["text"]["text"] for row in rows for button in row["elements"]]

    async def _uploads_mark(self) -> Finding:
        upload = self._sent_file()
        if not upload:
            return _NO_UPLOAD
        if outbound.key_of(await self._read_back(upload)) == upload.key:
            return Finding("its caption and the mark in it are kept")
        return Finding("dropped, so an upload is recognised by name and size", "warn", REPORT_IT)

    async def _second_completion(self) -> Finding:
        """The daemon asks again when the answer was lost. With no channel, this shares nothing."""
        upload = self._sent_file()
        if not upload:
            return _NO_UPLOAD
        files = json.dumps([{"id": upload.id}])
        try:
            await within_limits(lambda: self._api.get("files.completeUploadExternal", files=files))
        except SlackRefused as refusal:
            return Finding(f"a second time, Slack answers {refusal.code}")
        return Finding("Slack takes it again, so a file could be doubled", "warn", REPORT_IT)

    def _sent_file(self) -> TrialPost | None:
        return next((sent for sent in self._posts.in_chat if sent.post.file and sent.id), None)

    async def _entities_in_text(self) -> Finding:
        raw = await self._read_back(await self._posts.send(self._place, Reply(_ENTITIES)))
        if "markdown" in _block_types(raw):
            return Finding("taken; Slack does not say how it shows them")
        if escape(_ENTITIES) in blocks_text(SlackMessage.read(raw).blocks):
            return Finding("shown as written")
        return Finding("Slack shows them otherwise than written", "warn", REPORT_IT)

    async def _hard_layout(self) -> Finding:
        for sent in await self._posts.send_in_parts(self._place, Reply(_HARD_LAYOUT)):
            if not _has_rich_layout(await self._read_back(sent)):
                return Finding("Slack refused the Markdown block", "warn", _LAYOUT_REFUSED)
        return Finding("taken")

    async def _preview_after_edit(self) -> Finding:
        sent = await self._posts.send(self._place, Reply(_LINK))
        (edited,) = self._platform.split(Reply(f"{_LINK} and https://api.slack.com/"))
        await within_limits(lambda: self._platform.edit(sent.place, sent.id, edited))

        async def has_preview() -> bool:
            return bool((await self._read_back(sent)).get("attachments"))

        if await poll(has_preview, self.preview_seconds):
            return Finding("Slack fetched a link's preview", "warn", REPORT_IT)
        return Finding(f"none came in {self.preview_seconds:g} s")

    async def _thinking_status(self) -> Finding:
        async def set_status(status: str) -> None:
            where = {"channel_id": self._channel.channel, "thread_ts": self._first.id}
            await within_limits(
                lambda: self._api.post("assistant.threads.setStatus", status=status, **where)
            )

        try:
            await set_status("is trying this channel")
            await set_status("")
        except ChatError as error:
            return Finding(str(error), "warn", "The bot works without it.")
        return Finding("set and cleared")

    async def _read_from_zero(self) -> Finding:
        """Either answer will do. It is only of interest to a bug report."""
        thread = {"channel": self._channel.channel, "ts": self._first.id}
        try:
            await within_limits(
                lambda: self._api.get("conversations.replies", oldest="0.000000", **thread)
            )
        except SlackRefused as refusal:
            return Finding(f"Slack answers {refusal.code}; the bot never asks in that way")
        return Finding("Slack takes it; the bot never asks in that way")

    async def _remove(self, sent: TrialPost) -> None:
        """An upload has its file's id. Its message would stay behind, so that goes first."""
        if not sent.post.file:
            await within_limits(lambda: self._platform.delete(sent.place, sent.id))
            return
        if raw := await within_limits(lambda: self._look_up(sent)):
            await within_limits(lambda: self._platform.delete(sent.place, raw["ts"]))
        try:
            await within_limits(lambda: self._api.get("files.delete", file=sent.id))
        except SlackRefused as refusal:
            if refusal.code not in ("file_deleted", "file_not_found"):
                raise

    async def _close_thread(self, thread: Place) -> str:
        return ""  # it has gone with its messages

    async def _read_back(self, sent: TrialPost) -> Json:
        raw = await poll(lambda: self._look_up(sent), self.patience_seconds)
        if not raw:
            raise ChatError(f"history does not show the post after {sent.age:.1f} s")
        return raw

    async def _look_up(self, sent: TrialPost) -> Json | None:
        oldest = to_timestamp(self._posts.since)
        pages = history.pages(self._api, sent.place, oldest=oldest, include_all_metadata="true")
        async for page in pages:
            for raw in page:
                ids = [raw.get("ts"), *(file.get("id") for file in raw.get("files", ()))]
                if self._me.wrote(raw) and sent.id in ids:
                    return raw
        return None


def _block_types(raw: Json) -> list[str]:
    return list(dict.fromkeys(block["type"] for block in raw.get("blocks") or ()))


def _has_rich_layout(raw: Json) -> bool:
    """Slack may keep a Markdown block or expand it. Our plainer layouts have no table."""
    return not {"markdown", "table"}.isdisjoint(_block_types(raw))
