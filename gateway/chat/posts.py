"""Turns a reply into the posts that carry it."""

from dataclasses import replace

import structlog

from gateway.chat.markdown.dialect import MarkdownDialect
from gateway.chat.markdown.split import split
from gateway.model.chat import MAX_FOOTER, Form, Post, Reply

log = structlog.get_logger()


def split_reply(reply: Reply, dialect: MarkdownDialect, reserve: int = 0) -> list[Post]:
    """One post for each chunk of the text, and then one for each file.

    Each chunk leaves `reserve` characters free, for what the platform adds to a post's text.
    """
    form = Form.RICH
    try:
        chunks = split(reply.text, dialect, reserve)
    except Exception:  # a bug of ours must not cost the answer
        log.exception("cannot render a reply, so it is sent as plain text")
        form = Form.PLAIN
        chunks = _cut(reply.text, dialect.limit - reserve)
    files_alone = reply.files and not reply.footer and not reply.buttons
    if not chunks and not files_alone:
        chunks = [""]

    posts = [Post(chunk, title=reply.title, form=form) for chunk in chunks]
    if posts:
        posts[-1] = replace(
            posts[-1],
            footer=reply.footer[:MAX_FOOTER],
            buttons=reply.buttons,
            takes_words=reply.takes_words,
        )
    posts += [Post("", file=file, title=reply.title) for file in reply.files]
    posts[0] = replace(
        posts[0], notify=reply.notify, also_notify=reply.also_notify, reply_to=reply.reply_to
    )
    return [replace(post, private_to=reply.private_to) for post in posts]


def _cut(text: str, limit: int) -> list[str]:
    size = limit // 2  # a character may count twice in UTF-16
    return [text[start : start + size] for start in range(0, len(text), size)]
