"""Slack's messages as plain text, for the manual."""

import re

_LINK = re.compile(r"\[([^\]]+)\]\(\S+?\)")
_MARKUP = re.compile(r"`+|\*\*")


def as_shown(post, slack):
    """Every word that Slack shows, without formatting or empty lines. Buttons are in brackets."""
    text = _MARKUP.sub("", _LINK.sub(r"\1", post.text))
    text = text.replace(f"<@{slack.bot}>", "@threadhand")
    text = re.sub(f"<@{slack.alice}>\\s*", "@alice ", text)
    buttons = " ".join(f"[{label}]" for label in post.buttons)
    return "\n".join(line.rstrip() for line in (*text.splitlines(), buttons) if line.strip())
