"""Messages with every part that we read, and some that we do not, as the services send them."""


def slack_parts(chat):
    """One of these is added to a message. Each can be lost without losing the mention."""
    words = [
        {"type": "user", "user_id": chat.bot},
        {"type": "text", "text": " see ", "style": {"bold": True, "code": False}},
        {"type": "link", "url": "https://example.com/", "text": "this"},
        {"type": "channel", "channel_id": chat.channel},
        {"type": "usergroup", "usergroup_id": chat.group},
        {"type": "broadcast", "range": "here"},
        {"type": "emoji", "name": "tada", "unicode": "1f389"},
        {"type": "date", "timestamp": 1700000000, "format": "{date}", "fallback": "today"},
    ]
    plain = [{"type": "text", "text": "words"}]
    item = {"type": "rich_text_section", "elements": plain}
    typed = [
        {"type": "rich_text_section", "elements": words},
        {"type": "rich_text_quote", "elements": plain},
        {"type": "rich_text_preformatted", "elements": plain, "border": 0},
        {
            "type": "rich_text_list",
            "style": "ordered",
            "indent": 1,
            "offset": 2,
            "elements": [item],
        },
    ]
    label = {"type": "plain_text", "text": "Open", "emoji": True}
    button = {"type": "button", "text": label, "url": "https://example.com/", "value": "1"}
    layout = [
        {"type": "header", "text": label},
        {"type": "section", "text": label, "fields": [label], "accessory": button},
        {"type": "image", "image_url": "https://example.com/a.png", "alt_text": "a graph"},
        {"type": "table", "rows": [[{"type": "raw_text", "text": "cell"}, item]]},
        {"type": "markdown", "text": "**bold**"},
    ]
    alert = {
        "id": 1,
        "color": "danger",
        "pretext": "Alert",
        "title": "Build failed",
        "title_link": "https://example.com/",
        "text": "on main",
        "fields": [{"title": "Branch", "value": "main", "short": True}],
        "footer": "CI",
        "fallback": "Build failed",
        "blocks": layout[:2],
    }
    file = chat.add_file("notes.txt", b"notes", "text/plain")
    forward = {
        "is_share": True,
        "author_id": chat.bob,
        "author_name": "bob",
        "text": "it broke",
        "files": [file],
        "message_blocks": [{"message": {"blocks": [{"type": "rich_text", "elements": [item]}]}}],
    }
    return [
        {"blocks": [{"type": "rich_text", "block_id": "a1", "elements": typed}]},
        {"blocks": layout},
        {"attachments": [alert, {"from_url": "https://example.com/", "title": "A preview"}]},
        {"attachments": [forward]},
        {"files": [file, {"id": "F0GONE", "mode": "tombstone"}]},
        {
            "edited": {"user": chat.bob, "ts": "1700000000.000100"},
            "reactions": [{"name": "eyes", "users": [chat.alice], "count": 1}],
            "metadata": {"event_type": "build", "event_payload": {"id": 1}},
        },
    ]


def discord_parts(chat, earlier):
    """As `slack_parts`. `earlier` is a message to reply to or to forward."""
    embed = {
        "type": "rich",
        "title": "Disk full",
        "url": "https://example.com/",
        "description": "on db1",
        "color": 15158332,
        "timestamp": "2030-01-15T12:00:00+00:00",
        "author": {"name": "monitor"},
        "fields": [{"name": "host", "value": "db1", "inline": True}],
        "footer": {"text": "since noon"},
    }
    poll = {
        "question": {"text": "Lunch?"},
        "answers": [{"answer_id": 1, "poll_media": {"text": "Yes", "emoji": {"name": "🍕"}}}],
        "expiry": "2030-01-15T12:00:00+00:00",
        "allow_multiselect": False,
        "layout_type": 1,
        "results": {"is_finalized": False, "answer_counts": [{"id": 1, "count": 2}]},
    }
    text = {"type": 10, "id": 1, "content": "since noon"}
    button = {"type": 2, "style": 1, "label": "Open", "custom_id": "open"}
    section = {"type": 9, "components": [text], "accessory": button}
    components = [{"type": 17, "components": [text, section]}, {"type": 1, "components": [button]}]
    file = chat.world.attachment("notes.txt", b"notes", "text/plain")
    url = f"{chat.world.url}/attachments/{file['id']}?hm={chat.world.signature}"
    file |= {"url": url, "proxy_url": url}
    quoted = earlier | {"embeds": [embed], "attachments": [file]}
    reference = {"message_id": earlier["id"], "channel_id": earlier["channel_id"]}
    return [
        {"embeds": [embed]},
        {"poll": poll},
        {"components": components},
        {"attachments": [file]},
        {"type": 19, "message_reference": reference, "referenced_message": quoted},
        {"message_reference": reference | {"type": 1}, "message_snapshots": [{"message": quoted}]},
        {
            "sticker_items": [{"id": chat.group, "name": "wave", "format_type": 1}],
            "reactions": [{"count": 1, "me": False, "emoji": {"id": None, "name": "👀"}}],
        },
    ]
