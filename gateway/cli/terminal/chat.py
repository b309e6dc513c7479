"""`threadhand chat`: a conversation with the agent, in this terminal."""

from __future__ import annotations

import hashlib
from pathlib import Path

from rich.console import Console
from rich.markdown import Markdown

from backends.files import git_top
from backends.types import Access
from gateway.cli.loading import load_and_start_log
from gateway.cli.terminal.chat_screen import ChatScreen
from gateway.cli.terminal.hub import open_terminal
from gateway.cli.terminal.screen import chosen_button
from gateway.cli.terminal.substitute import find_substitute
from gateway.model.chat import Post
from gateway.settings import load_settings

_WORDS_TO_LEAVE = ("exit", "quit", "/exit", "/quit")
_ENTERED_TASK = "You are now in the task. !status names its directory; Ctrl-D goes back."
_WORKS_IN_A_CLONE = (
    "The agent works in a clone, without your uncommitted changes. !status names its directory."
)
_HAS_REPOSITORIES = "!repo shows which repository this conversation works in, and picks another."
_NO_ANSWER_YET = Post("")


async def chat(env_file: Path | None, conversation: str | None) -> None:
    substitute = find_substitute(load_settings(env_file))
    overrides = substitute.variables if substitute else None
    settings = load_and_start_log(env_file, quiet=True, overrides=overrides)
    directory = settings.workspace_dir or Path.cwd()
    if conversation is None:
        conversation = _conversation_of(directory)
    if substitute:
        Console().print(Markdown(substitute.explanation))

    async with open_terminal(settings, conversation) as terminal:
        screen = ChatScreen(terminal, settings.data_dir / "chat-history")
        about = f"{settings.agent_backend} in {directory}, access {settings.agent_access}"
        screen.show_note(f"threadhand: {about}. !help lists commands; Ctrl-D leaves.")
        if settings.repositories():
            screen.show_note(_HAS_REPOSITORIES)
        if settings.agent_access is Access.AUTO and git_top(directory):
            screen.show_note(_WORKS_IN_A_CLONE)
        await _converse(screen)


def _conversation_of(directory: Path) -> str:
    digest = hashlib.sha256(bytes(directory)).hexdigest()
    return f"chat-{digest[:10]}"


async def _converse(screen: ChatScreen) -> None:
    """Read and answer lines until the person leaves. Leaving a `!task` only goes back from it."""
    terminal = screen.terminal
    last_answer = _NO_ANSWER_YET
    while True:
        was_in_task = bool(terminal.place.thread)
        try:
            typed = await screen.read_line("task> " if was_in_task else "> ")
        except KeyboardInterrupt:
            continue

        if typed is None or typed.strip().lower() in _WORDS_TO_LEAVE:
            if not was_in_task:
                return
            terminal.place = terminal.place.parent
            last_answer = _NO_ANSWER_YET
            continue

        if button := chosen_button(last_answer.buttons, typed):
            await terminal.press(button.action)
            last_answer = await screen.follow_turn(last_answer.reply_to)
        elif typed.strip():
            message_id = await terminal.say(typed.rstrip("\n"))
            last_answer = await screen.follow_turn(message_id)

        if terminal.place.thread and not was_in_task:
            screen.show_note(_ENTERED_TASK)
        if last_answer.buttons:
            labels = " or ".join(f'"{button.label}"' for button in last_answer.buttons)
            screen.show_note(f"You can type {labels}.")
