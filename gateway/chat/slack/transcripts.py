"""What is said in a voice or video clip. Slack writes it down some seconds after the post."""

import asyncio
from dataclasses import replace

from gateway.chat.slack.api import SlackApi
from gateway.chat.slack.encoding import escape
from gateway.chat.slack.payloads import SlackFile
from gateway.model.chat import FileRef
from gateway.model.chat_errors import Refused

_ID_SUFFIX = "-transcript"
_ATTEMPTS = 6
_PAUSE_SECONDS = 2


def as_text(clip: SlackFile) -> str:
    """As much of the transcript as the message holds."""
    if not (clip.transcription and clip.transcription.preview.content):
        return ""
    preview = clip.transcription.preview
    return f"[transcript: {escape(preview.content)}{'…' if preview.has_more else ''}]"


def as_files(clip: SlackFile) -> list[FileRef]:
    """The whole transcript, if there is or will be more of it than the message holds."""
    transcription = clip.transcription
    if not transcription or transcription.status not in ("processing", "complete"):
        return []
    if transcription.preview.content and not transcription.preview.has_more:
        return []
    name = f"{clip.name or 'clip'}.transcript.vtt"
    return [FileRef(id=clip.id + _ID_SUFFIX, name=name, media_type="text/vtt", url=clip.vtt)]


def is_transcript(file: FileRef) -> bool:
    return file.id.endswith(_ID_SUFFIX)


async def with_address(api: SlackApi, transcript: FileRef) -> FileRef:
    """Waits a little, if Slack is still writing it."""
    for attempt in range(_ATTEMPTS):
        if attempt:
            await asyncio.sleep(_PAUSE_SECONDS)
        answer = await api.get("files.info", file=transcript.id.removesuffix(_ID_SUFFIX))
        clip = SlackFile.read(answer.get("file"))
        if clip.vtt:
            return replace(transcript, url=clip.vtt)
        if not clip.transcription or clip.transcription.status != "processing":
            break
    raise Refused("Slack has no transcript of the clip yet. Ask again in a moment, or type it.")
