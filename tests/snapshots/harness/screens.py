"""What Slack and Discord show of one reply, read back from the bodies that their code makes."""

import re
from dataclasses import dataclass, replace

from gateway.chat.discord import render as discord
from gateway.chat.discord.buttons import view_for
from gateway.chat.discord.pings import Pings
from gateway.chat.slack import outbound as slack
from gateway.chat.slack.home import home_view
from gateway.chat.slack.ids import is_dm
from gateway.chat.slack.posting import _without_mention_in_dm
from gateway.model.chat import Reply
from tests.hub.harness.chat import ALICE, BOB, CAROL, GROUP, GUEST

NAMES = {ALICE: "alice", BOB: "bob", CAROL: "carol", GUEST: "guest", GROUP: "developers"}
_DISCORD_IDS = {entry: str(10**17 + number) for number, entry in enumerate(NAMES)}
_NAMES_ON_DISCORD = {_DISCORD_IDS[entry]: name for entry, name in NAMES.items()}

_SLACK_MENTION = re.compile(r"<(?:@|!subteam\^)(\w+)>")
_DISCORD_MENTION = re.compile(r"<@&?(\d+)>")
_DISCORD_CONTENT = re.compile(
    r"(?P<mentions>(?:<@&?\d+>\s?)*)(?P<text>.*?)(?:(?:\A|\n)-# (?P<small_print>[^\n]*))?",
    re.DOTALL,
)
_DISCORD_ESCAPE = re.compile(r"\\([\\*_~`|<\[])")
_BUTTON_SIGNS = {"primary": "+", "danger": "-"}


@dataclass(frozen=True)
class Shown:
    """One message on a screen."""

    text: str = ""
    small_print: str = ""
    buttons: tuple[str, ...] = ()
    notifies: tuple[str, ...] = ()
    notification: str = ""  # Slack's; Discord's is the message itself


def on_slack(post, place):
    screen = []
    for part in _parts(slack.split, post):
        shown = _from_slack_body(next(slack.bodies(_without_mention_in_dm(place, part))))
        if is_dm(place.channel) and part.notify:  # a DM notifies without a mention
            shown = replace(shown, notifies=(NAMES[part.notify],))
        screen.append(shown)
    return screen


def on_discord(post):
    post = replace(
        post,
        notify=_DISCORD_IDS.get(post.notify, ""),
        also_notify=tuple(_DISCORD_IDS[entry] for entry in post.also_notify),
    )
    return [_from_discord_post(part) for part in _parts(discord.split, post)]


def _parts(split, post):
    """`post` holds a whole reply's text, since the platform in memory has not split it."""
    reply = Reply(
        post.text,
        post.footer,
        notify=post.notify,
        also_notify=post.also_notify,
        buttons=post.buttons,
        takes_words=post.takes_words,
    )
    return [replace(part, form=post.form) for part in split(reply)]


def _from_slack_body(body):
    texts, small_print, buttons, mentions = [], "", (), ""
    for block in body["blocks"]:
        match block["type"]:
            case "markdown":
                texts.append(block["text"])
            case "section":
                texts.append(block["text"]["text"])
            case "context":
                by_type = {element["type"]: element["text"] for element in block["elements"]}
                small_print, mentions = by_type.get("plain_text", ""), by_type.get("mrkdwn", "")
            case "actions":
                buttons = tuple(
                    _button(each["text"]["text"], each.get("style")) for each in block["elements"]
                )
            case other:
                raise AssertionError(f"teach this file to read a {other} block")
    notification = _SLACK_MENTION.sub(lambda match: f"@{NAMES[match[1]]}", body["text"])
    if not body["blocks"]:
        texts, mentions = [_SLACK_MENTION.sub("", body["text"]).lstrip()], body["text"]
        notification = ""  # Slack makes it of the text, whose markup it reads
    notifies = tuple(NAMES[entry] for entry in _SLACK_MENTION.findall(mentions))
    return Shown("\n".join(texts), small_print, buttons, notifies, notification)


def _from_discord_post(post):
    entries = [entry for entry in dict.fromkeys((post.notify, *post.also_notify)) if entry]
    roles = tuple(entry for entry in entries if entry == _DISCORD_IDS[GROUP])
    pings = Pings(tuple(entry for entry in entries if entry not in roles), roles)
    content = _DISCORD_CONTENT.fullmatch(discord.content(post, pings=pings))
    view = view_for(post)
    return Shown(
        content["text"],
        _DISCORD_ESCAPE.sub(r"\1", content["small_print"] or ""),
        tuple(_button(each.label, each.style.name) for each in view.children) if view else (),
        tuple(_NAMES_ON_DISCORD[each] for each in _DISCORD_MENTION.findall(content["mentions"])),
    )


def _button(label, style):
    return f"[{_BUTTON_SIGNS.get(style, '')}{label}]"


def app_home(markdown):
    """Slack's rich text, written as Markdown again."""
    lines = []
    for block in home_view(markdown)["blocks"]:
        (part,) = block["elements"]
        if part["type"] == "rich_text_list":
            lines += ["  " * part["indent"] + f"• {_rich_text(item)}" for item in part["elements"]]
        else:
            lines.append(_rich_text(part))
    return "\n".join(lines)


def _rich_text(section):
    def styled(element):
        text = element["text"]
        for style in element.get("style", ()):
            sign = {"bold": "**", "italic": "_", "code": "`"}[style]
            text = f"{sign}{text}{sign}"
        return f"[{text}]({element['url']})" if "url" in element else text

    return "".join(map(styled, section["elements"]))
