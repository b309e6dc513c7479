"""One person at a terminal: what `chat` and `ask` share."""

from __future__ import annotations

import asyncio
import os
import re
import signal
import sys
import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from gateway import app
from gateway.chat.terminal import TerminalPlatform
from gateway.model.chat import Button, Post
from gateway.model.runner import File
from gateway.settings import Settings, SettingsError
from gateway.store.locks import this_process

MAX_REQUEST = 1_000_000
_PRUNING = ("retention_days", "worktree_idle_days")
_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def harmless(text: str) -> str:
    """An agent's text must not steer the terminal."""
    return _CONTROLS.sub("", text)


@asynccontextmanager
async def open_terminal(settings: Settings, conversation: str) -> AsyncIterator[TerminalPlatform]:
    if not re.fullmatch(r"[^:\x00-\x1f]{1,200}", conversation):
        raise SettingsError("--conversation: give a name of up to 200 characters, with no colon.")
    app.make_data_dir(settings)
    if (settings.data_dir / "daemon.lock").exists():
        # The daemon prunes this folder, by its own settings, which may not be ours.
        settings = settings.model_copy(update=dict.fromkeys(_PRUNING, 36_500))
    task, loop = asyncio.current_task(), asyncio.get_running_loop()
    assert task
    for number in (signal.SIGTERM, signal.SIGHUP):
        loop.add_signal_handler(number, task.cancel)
    terminal = TerminalPlatform(conversation, this_process())
    async with app.running(settings, settings.workspace_dir or Path.cwd(), [terminal], terminal):
        yield terminal


def chosen(buttons: tuple[Button, ...], typed: str) -> Button | None:
    word = typed.strip().lower()
    word = {"y": "allow", "yes": "allow", "n": "deny", "no": "deny"}.get(word, word)
    numbered = enumerate(buttons, 1)
    return next((b for n, b in numbered if word in (str(n), b.label.lower())), None)


class Screen:
    """Plain lines on stderr, for `ask`. The chat draws the same things more richly."""

    def __init__(self, terminal: TerminalPlatform) -> None:
        self.terminal = terminal
        self._answers: dict[str, Post] = {}

    def show(self, post: Post) -> None:
        if text := "\n".join(filter(None, (post.text, post.footer))):
            print(harmless(text), file=sys.stderr)

    async def read(self, prompt: str) -> str | None:
        """None when nobody is there to answer."""
        if not sys.stdin.isatty():
            return None
        from prompt_toolkit import PromptSession
        from prompt_toolkit.output import create_output

        try:
            return await PromptSession[str](output=create_output(sys.stderr)).prompt_async(prompt)
        except (EOFError, KeyboardInterrupt):
            return "deny"

    async def answer_to(self, message_id: str) -> Post:
        """Show what comes before the answer, and put its cards to the person."""
        while message_id not in self._answers:
            post = await self.terminal.posts.get()
            if post.reply_to:
                self._answers[post.reply_to] = post
                continue
            self.show(_described(post.file) if post.file else post)
            if post.buttons:
                await self._decide(post)
        return self._answers.pop(message_id)

    async def _decide(self, card: Post) -> None:
        menu = "  ".join(f"[{n}] {button.label}" for n, button in enumerate(card.buttons, 1))
        takes_text = card.footer.startswith("Or reply")
        while (typed := await self.read(f"{harmless(menu)} > ")) is not None:
            if button := chosen(card.buttons, typed):
                await self.terminal.press(button.action)
                return
            if takes_text and typed.strip() and not typed.lstrip().startswith("!"):
                await self.terminal.say(typed, is_request=False)
                return
        why = "There is no terminal to ask, so this is denied. Use one, or set ALLOW_RULES."
        self.show(Post(why))
        await self.terminal.press(card.buttons[-1].action)


def _described(file: File) -> Post:
    path = Path(tempfile.mkdtemp(prefix="threadhand-")) / os.path.basename(file.name)
    path.write_bytes(file.data)
    return Post(f"Attached: `{path}`")
