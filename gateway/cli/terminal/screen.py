"""Shows the hub's posts to the person at the terminal, and asks them to decide its cards."""

from __future__ import annotations

import sys

from gateway.chat.terminal import TerminalPlatform
from gateway.cli.printing import without_control_characters
from gateway.hub.commands.parse import parse
from gateway.hub.policy.card_replies import DENY_COMMAND
from gateway.model.chat import Button, Post
from gateway.model.denials import reason_in

# The buttons that y and n stand for. The card for a network host has no plain `Allow`.
_YES = ("allow", "allow for this conversation")
_SHORT_ANSWERS = {"y": _YES, "yes": _YES, "n": ("deny",), "no": ("deny",)}
_NO_TERMINAL = (
    "There is no terminal in which to ask you, so this is denied. Run it in a terminal, "
    "or allow it beforehand: a tool in ALLOW_RULES, a host in NETWORK_ALLOW."
)


def chosen_button(buttons: tuple[Button, ...], typed: str) -> Button | None:
    """The button that the person named, by its number, by its label, or with yes or no."""
    word = typed.strip().lower()
    labels = _SHORT_ANSWERS.get(word, (word,))
    for number, button in enumerate(buttons, start=1):
        if word == str(number) or button.label.lower() in labels:
            return button
    return None


class Screen:
    """Prints plain lines on stderr, for `ask`. `ChatScreen` draws the same things more richly."""

    def __init__(self, terminal: TerminalPlatform) -> None:
        self.terminal = terminal
        self._answers: dict[str, Post] = {}  # by the id of the message that each one answers

    def show(self, post: Post) -> None:
        text = "\n".join(part for part in (post.text, post.footer) if part)
        if text:
            print(without_control_characters(text), file=sys.stderr)

    async def read_decision(self, prompt: str) -> str | None:
        """Read what the person says to a card. None when nobody is there to answer."""
        if not sys.stdin.isatty():
            return None
        # Slow to import, and most requests bring no card.
        from prompt_toolkit import PromptSession
        from prompt_toolkit.output import create_output

        try:
            return await PromptSession[str](output=create_output(sys.stderr)).prompt_async(prompt)
        except (EOFError, KeyboardInterrupt):
            return "deny"

    async def answer_to(self, message_id: str) -> Post:
        """Wait for the answer to a message. Meanwhile show other posts, and have cards decided."""
        while message_id not in self._answers:
            post = await self.terminal.posts.get()
            if post.reply_to:
                self._answers[post.reply_to] = post
                continue
            self.show(post)
            if post.buttons:
                await self._decide(post)
        return self._answers.pop(message_id)

    async def _decide(self, card: Post) -> None:
        """Ask until the person picks a button, denies in words, or replies."""
        menu = "  ".join(
            f"[{number}] {button.label}" for number, button in enumerate(card.buttons, start=1)
        )
        while True:
            typed = await self.read_decision(f"{without_control_characters(menu)} > ")
            if typed is None:
                await self._deny(card)
                return
            if button := chosen_button(card.buttons, typed):
                await self.terminal.press(button.action)
                return
            is_command = typed.lstrip().startswith("!")
            denies = reason_in(typed) is not None or parse(typed).command == DENY_COMMAND
            if denies or (card.takes_words and typed.strip() and not is_command):
                await self.terminal.say(typed, is_request=False)
                return

    async def _deny(self, card: Post) -> None:
        self.show(Post(_NO_TERMINAL))
        deny = card.buttons[-1]  # every card ends with the button that refuses
        await self.terminal.press(deny.action)
