"""What Slack's reference says of each method: scopes, rate tiers, sizes and mentions."""

import json
import re

# method: (scope, calls a minute). The scope for reading a channel depends on its type.
METHODS = {
    "apps.connections.open": ("", 50),
    "assistant.threads.setStatus": ("chat:write", 600),
    "auth.test": ("", 600),
    "chat.delete": ("chat:write", 50),
    "chat.getPermalink": ("", 200),  # "hundreds"
    "chat.postEphemeral": ("chat:write", 100),
    "chat.postMessage": ("chat:write", 60),  # in each channel
    "chat.update": ("chat:write", 50),
    "conversations.history": ("", 50),
    "conversations.info": ("", 50),
    "conversations.members": ("", 100),
    "conversations.replies": ("", 50),
    "files.completeUploadExternal": ("files:write", 100),
    "files.delete": ("files:write", 50),
    "files.getUploadURLExternal": ("files:write", 100),
    "files.info": ("files:read", 100),
    "files.list": ("files:read", 50),
    "reactions.add": ("reactions:write", 50),
    "reactions.remove": ("reactions:write", 20),
    "usergroups.list": ("usergroups:read", 20),
    "users.conversations": ("", 50),
    "users.info": ("users:read", 100),
    "users.list": ("users:read", 20),
    "views.publish": ("", 100),
}
# A type of channel, and the word for it in its scopes and its event.
CHANNEL_TYPES = {
    "public_channel": "channels",
    "private_channel": "groups",
    "im": "im",
    "mpim": "mpim",
}
SCOPES = {
    *(scope for scope, _ in METHODS.values() if scope),
    *(f"{word}:{use}" for word in CHANNEL_TYPES.values() for use in ("history", "read")),
    "app_mentions:read",
}
EVENTS = {*(f"message.{word}" for word in CHANNEL_TYPES.values()), "app_mention", "app_home_opened"}
HOME_BLOCKS = {"actions", "context", "divider", "header", "image", "input", "rich_text", "section"}
POST_BURST = 25  # Slack allows "short bursts" above one a second, and gives no number

# The refusals of a place that hold for only some of a channel's posts.
REFUSALS_OF_REPLIES = {
    "cannot_reply_to_message",
    "restricted_action_non_threadable_channel",
    "restricted_action_thread_locked",
}
REFUSAL_OF_TOP_LEVEL = "restricted_action_thread_only_channel"

_MENTION = re.compile(r"<(?:@|!subteam\^|!(?=here|channel|everyone))(\w+)(?:\|[^<>]*)?>")
_MENTION_AS_LINK = re.compile(r"\]\(\s*\\?[@!](\w+)\s*\)")
_CODE = re.compile(r"(?m)^(`{3,})[^`\n]*\n[\s\S]*?^\1$|\\[\\`]|(`++).*?(?<!`)\2(?!`)")
_BARE_MENTION = re.compile(r"(?<![\w/])@(here|channel|everyone)\b")


class SlackError(Exception):
    def __init__(self, code, **extra):
        self.body = {"ok": False, "error": code, **extra}


def refuses(code, thread):
    """Whether a channel that is set to this refusal gives it for a post in `thread`."""
    if code in REFUSALS_OF_REPLIES:
        return bool(thread)
    return not thread if code == REFUSAL_OF_TOP_LEVEL else bool(code)


def length(text):
    return len(text.encode("utf-16-le", "surrogatepass")) // 2


def escape(text):
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def texts(blocks):
    """The text objects that a reader sees, less the buttons."""
    for block in blocks:
        if block["type"] == "markdown":
            yield block
        elif block["type"] == "context":
            yield from (element for element in block["elements"] if "text" in element)
        elif block["type"] in ("section", "header"):
            yield from filter(None, [block.get("text"), *block.get("fields", ())])


def buttons(blocks):
    return [e for block in blocks if block["type"] == "actions" for e in block["elements"]]


def pinged(message):
    """Errs towards a ping: mentions count inside code, and in the fallback text."""
    found = _MENTION.findall(message.get("text", ""))
    for text in texts(message.get("blocks", ())):
        if text["type"] != "plain_text":
            found += _MENTION.findall(text["text"])
        if text["type"] == "markdown":
            found += _MENTION_AS_LINK.findall(_CODE.sub(" ", text["text"]))
        if text["type"] == "mrkdwn" and not text.get("verbatim"):
            found += _BARE_MENTION.findall(text["text"])
    return list(dict.fromkeys(found))


def expanded(markdown):
    """How many blocks Slack makes of one Markdown block."""
    count, last, fence = 0, "", ""
    for line in map(str.strip, markdown.split("\n")):
        if fence:
            fence = "" if line.startswith(fence) else fence
        elif opener := re.match("`{3,}(?!.*`)", line):
            count, last, fence = count + 1, "code", opener[0]
        elif re.match(r"#{1,6} |(---+|\*\*\*+)$", line):
            count, last = count + 1, "heading"
        elif line:
            kind = "table" if line.startswith("|") else "text"
            count, last = count + (kind != last), kind
    return count


def check_blocks(blocks):
    markdown = [block["text"] for block in blocks if block["type"] == "markdown"]
    sizes = [length(text["text"]) for text in texts(blocks)]
    if sum(map(length, markdown)) > 12_000 or sum(sizes) > 13_200:
        raise SlackError("msg_blocks_too_long")
    ids = [button["action_id"] for button in buttons(blocks)]
    faults = (
        len(blocks) - len(markdown) + sum(map(expanded, markdown)) > 50,
        0 in sizes,
        any(length(t["text"]) > 3000 for t in texts(blocks) if t["type"] != "markdown"),
        any(not 1 <= len(b["elements"]) <= 10 for b in blocks if b["type"] == "context"),
        any(not 1 <= len(b["elements"]) <= 25 for b in blocks if b["type"] == "actions"),
        any(not 1 <= len(button["text"]["text"]) <= 75 for button in buttons(blocks)),
        any(len(button.get("value", "")) > 2000 for button in buttons(blocks)),
        any(b.get("style", "primary") not in ("primary", "danger") for b in buttons(blocks)),
        len(ids) != len(set(ids)),
    )
    if any(faults):
        raise SlackError("invalid_blocks")


def check_home(view):
    blocks = view["blocks"]
    if len(json.dumps(view)) > 250_000:
        raise SlackError("view_too_large")
    is_empty = re.search(r'"text": ""|"elements": \[\]', json.dumps(blocks))
    has_other_types = any(block["type"] not in HOME_BLOCKS for block in blocks)
    if view["type"] != "home" or len(blocks) > 100 or is_empty or has_other_types:
        raise SlackError("invalid_arguments")
