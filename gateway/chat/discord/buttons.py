"""A post's buttons, as discord.py takes them."""

import discord

from gateway.chat.text import clip_utf16
from gateway.model.chat import Post

_MAX_BUTTON_LABEL = 80
_BUTTON_STYLES = {
    "plain": discord.ButtonStyle.secondary,
    "primary": discord.ButtonStyle.primary,
    "danger": discord.ButtonStyle.danger,
}


def view_for(post: Post) -> discord.ui.View | None:
    if not post.buttons:
        return None
    view = discord.ui.View(timeout=None)
    for number, button in enumerate(post.buttons):
        view.add_item(
            discord.ui.Button(
                label=clip_utf16(button.label, _MAX_BUTTON_LABEL).strip() or "…",
                style=_BUTTON_STYLES[button.style],
                custom_id=f"{number}:{button.action}",  # Discord refuses two that are alike
            )
        )
    view.stop()  # presses come back by their id alone, so discord.py need not keep the view
    return view


def action_of(custom_id: str) -> str:
    """The action of a button that `view_for` has made."""
    _button_number, _, action = custom_id.partition(":")
    return action
