"""Turns a reply into the posts that carry it."""

from dataclasses import replace

from gateway.chat.markdown.dialect import MarkdownDialect
from gateway.chat.markdown.split import split
from gateway.model.chat import MAX_FOOTER, Post, Reply


def split_reply(reply: Reply, dialect: MarkdownDialect, reserve: int = 0) -> list[Post]:
    """One post for each chunk of the text, and then one for each file.

    Each chunk leaves `reserve` characters free, for what the platform adds to a post's text.
    """
    chunks = split(reply.text, dialect, reserve)
    files_alone = reply.files and not reply.footer and not reply.buttons
    if not chunks and not files_alone:
        chunks = [""]

    posts = [Post(chunk, title=reply.title) for chunk in chunks]
    if posts:
        posts[-1] = replace(posts[-1], footer=reply.footer[:MAX_FOOTER], buttons=reply.buttons)
    posts += [Post("", file=file, title=reply.title) for file in reply.files]
    posts[0] = replace(posts[0], notify=reply.notify, reply_to=reply.reply_to)
    return posts
