"""The Slack app that an operator creates."""

import json
from urllib.parse import quote

# What stops working without each scope.
REQUIRED_SCOPES = {
    "chat:write": "answers",
    "channels:history": "public channels",
    "groups:history": "private channels",
    "im:history": "DMs",
    "channels:read": "catching up in public channels",
    "groups:read": "catching up in private channels",
    "im:read": "catching up in DMs",
    "users:read": "names, and telling members from guests",
}
OPTIONAL_SCOPES = {
    "usergroups:read": "rights by user group",
    "reactions:write": "marking a message as seen",
    "files:read": "reading attachments",
    "files:write": "sending files and long answers",
    "app_mentions:read": "hearing the mention that invites the bot, however old it is",
    "mpim:history": "group DMs",
    "mpim:read": "catching up in group DMs",
}
_EVENTS = [
    "message.channels",
    "message.groups",
    "message.im",
    "message.mpim",
    "app_mention",
    "app_home_opened",
]

MANIFEST = {
    "display_information": {"name": "threadhand", "description": "Talk to coding agents."},
    "features": {
        "bot_user": {"display_name": "threadhand", "always_online": False},
        "app_home": {
            "home_tab_enabled": True,
            "messages_tab_enabled": True,
            "messages_tab_read_only_enabled": False,
        },
    },
    "oauth_config": {"scopes": {"bot": [*REQUIRED_SCOPES, *OPTIONAL_SCOPES]}},
    "settings": {
        "socket_mode_enabled": True,
        "interactivity": {"is_enabled": True},
        "event_subscriptions": {"bot_events": _EVENTS},
        "token_rotation_enabled": False,
    },
}


def creation_link() -> str:
    """Opens Slack's page for a new app, with the manifest filled in."""
    manifest = quote(json.dumps(MANIFEST, separators=(",", ":")), safe="")
    return f"https://api.slack.com/apps?new_app=1&manifest_json={manifest}"
