"""Files whose content Slack shows in the message."""

import pytest

from gateway.chat.slack import transcripts
from gateway.model.chat_errors import Refused
from gateway.model.runner import File
from tests.files import downloaded

CANVAS = b'<div class="quip-canvas-content"><h1>Plan</h1></div>'
VTT = b"WEBVTT\n\n00:00.000 --> 00:02.000\nFix the build.\n"


async def shared(rig, file):
    return await rig.arrival(await rig.chat.say_raw({"user": rig.chat.alice, "files": [file]}))


async def test_a_canvas_arrives_as_html_and_a_sign_in_page_does_not(chat, rig):
    file = chat.add_file("Plan", CANVAS, "text/html")
    described = {"mode": "quip", "mimetype": "application/vnd.slack-docs", "size": 7}
    message = await shared(rig, file | described)
    fetched = await downloaded(rig.platform, message, message.files[0])
    assert fetched == File("Plan.html", CANVAS, "text/html")
    chat.scopes.remove("files:read")
    with pytest.raises(Refused, match="did not hand over"):
        await downloaded(rig.platform, message, message.files[0])


async def test_a_short_clips_words_are_in_the_message(chat, rig):
    transcription = {"status": "complete", "preview": {"content": "Is a < b?", "has_more": False}}
    clip = chat.add_file("audio.m4a", b"sound", "audio/mp4") | {"transcription": transcription}
    message = await shared(rig, clip)
    assert await rig.platform.readable(message.text, rig.channel) == "[transcript: Is a < b?]"
    assert [file.name for file in message.files] == ["audio.m4a"]


async def test_a_transcript_that_comes_later_is_fetched_as_a_file(chat, rig, monkeypatch):
    monkeypatch.setattr(transcripts, "_PAUSE_SECONDS", 0)
    clip = chat.add_file("audio.m4a", b"sound", "audio/mp4")
    clip["transcription"] = {"status": "processing"}
    message = await shared(rig, clip)
    with pytest.raises(Refused, match="no transcript"):
        await downloaded(rig.platform, message, message.files[1])
    clip["vtt"] = chat.add_file("file.vtt", VTT, "text/vtt")["url_private"]
    clip["transcription"] = {"status": "complete"}
    fetched = await downloaded(rig.platform, message, message.files[1])
    assert fetched == File("audio.m4a.transcript.vtt", VTT, "text/vtt")
