"""A button that only stands for a command can be left out without a word."""

from gateway.chat.terminal import TerminalPlatform
from gateway.model.chat import Button, Post, Reply

CONTINUE = Button("Continue", "continue:1")
UNDO = Button("Undo", "undo:1", is_shortcut=True)


async def test_a_terminal_offers_none_so_that_a_typed_reply_presses_none():
    (post,) = TerminalPlatform("chat").split(Reply("Done.", buttons=(CONTINUE, UNDO)))
    assert post.buttons == (CONTINUE,)


def test_a_post_says_that_it_lost_its_buttons_only_if_one_was_needed():
    assert Post("Done.", "3 s", buttons=(UNDO,)).without_buttons() == Post("Done.", "3 s")
    assert "could not be shown" in Post("", buttons=(CONTINUE, UNDO)).without_buttons().footer
