"""Writes a scene down for a maintainer, and has each message checked on the way."""

import difflib
import re
import zlib
from dataclasses import replace

from gateway.chat.slack.ids import is_dm
from tests.snapshots.harness.readability import faults_of_post, faults_of_text
from tests.snapshots.harness.screens import NAMES, on_discord, on_slack

_LOCK_SCREEN_CHARS = 90
_KEPT_LINES = 5  # at each end
_MOST_LINES = 45  # of a text or a file; the middle of a longer one is left out
_HASH = re.compile(r"(?<![0-9a-z])[0-9a-f]{7,40}(?![0-9a-z]| bytes)")


class Transcript:
    def __init__(self, our_folder):
        self.faults = []
        self.is_quiet = False  # messages are checked, but not written down
        self._our_folder = our_folder
        self._lines = []

    def __str__(self):
        return self._repeatable("\n".join(self._lines).strip())

    def _repeatable(self, text):
        return _HASH.sub("abc1234", text.replace(str(self._our_folder), "/srv"))

    def event(self, words):
        self._write(["", words])

    def note(self, heading, text):
        """Something that is not a post."""
        self._check(text, faults_of_text(text, self._our_folder))
        self._write([f"  {heading}", *_indented(_text_lines(text))])

    def post(self, heading, post, place, earlier=None):
        """With the `earlier` version of an edited post, the text is given only if it changed."""
        if post.file:
            self._file(heading, post.file)
            return
        slack, discord = on_slack(post, place), on_discord(post)
        for screen in (slack, discord):
            self._check(post.text, faults_of_post(post, screen, self._our_folder))
        # Before it is cut, or part of a path or a hash would stay.
        slack = [replace(each, notification=self._repeatable(each.notification)) for each in slack]
        is_same_text = earlier is not None and earlier.text == post.text
        if earlier:  # an edit notifies nobody
            slack, discord = ([replace(each, notifies=()) for each in s] for s in (slack, discord))
        lines, other = _screen_lines(slack, is_same_text), _screen_lines(discord, is_same_text)
        phone = [line for each in slack for line in _notification_lines(each)]
        shown = _abridged(lines) + phone + _differences(lines, other)
        self._write([f"  {heading}", *_indented(shown)])

    def _file(self, heading, file):
        lines = [f"file: {file.name}"]
        self._check(file.name, faults_of_text(file.name, self._our_folder))
        if file.data and b"\0" not in file.data:
            content = file.data.decode()
            self._check(content, faults_of_text(f"```{content}```", self._our_folder))
            lines += _abridged(_text_lines(content.rstrip("\n")))
        self._write([f"  {heading}", *_indented(lines)])

    def _check(self, text, faults):
        self.faults += [f"{fault}, in {text[:200]!r}" for fault in dict.fromkeys(faults)]

    def _write(self, lines):
        if not self.is_quiet:
            self._lines += lines


def name_of(place):
    if is_dm(place.channel):
        return f"{NAMES['U' + place.channel[1:]]}'s DM"
    return f"{'a thread of ' if place.thread else ''}#{place.channel[1:].lower()}"


def _screen_lines(screen, is_same_text):
    lines = []
    for number, shown in enumerate(screen, 1):
        if number > 1 and not is_same_text:
            lines.append(f"message {number}:")
        if not is_same_text:
            lines += _text_lines(shown.text)
        if shown.small_print:
            lines.append(f"small print: {shown.small_print}")
        if shown.buttons:
            lines.append(" ".join(shown.buttons))
        if shown.notifies:
            lines.append(f"notifies {', '.join(sorted(shown.notifies))}")
    return lines


def _notification_lines(shown):
    """As much as a lock screen shows. It is left out where it only repeats the text."""
    words = shown.notification
    for name in shown.notifies:
        words = words.replace(f"@{name} ", "", 1)
    if not (shown.notifies and words) or words == shown.text.replace("**", "").replace("`", ""):
        return []
    words = " ".join(words.split())
    return [f"phone: {words[:_LOCK_SCREEN_CHARS]}{'…' * (len(words) > _LOCK_SCREEN_CHARS)}"]


def _differences(slack, discord):
    context = int("message 2:" in discord)  # shows where it is split
    changes = list(difflib.unified_diff(slack, discord, n=context, lineterm=""))[2:]
    changes = [line for line in changes if not line.startswith("@@")]
    return ["on Discord:", *_indented(_abridged(changes))] if changes else []


def _text_lines(text):
    return [f"│ {line}".rstrip() for line in text.splitlines()]


def _abridged(lines):
    if len(lines) <= _MOST_LINES:
        return lines
    middle = lines[_KEPT_LINES:-_KEPT_LINES]
    checksum = zlib.crc32("".join(middle).encode()) % 10_000
    gap = f"({len(middle)} more lines, checksum {checksum})"
    return [*lines[:_KEPT_LINES], gap, *lines[-_KEPT_LINES:]]


def _indented(lines):
    return [f"    {line}" for line in lines]
