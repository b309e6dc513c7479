"""Draws the terminal chat: answers as Markdown, and a live view while the agent works."""

from __future__ import annotations

import asyncio
import signal
import sys
from pathlib import Path
from typing import ClassVar

from prompt_toolkit import PromptSession
from prompt_toolkit.history import FileHistory
from rich.console import Console, ConsoleOptions, Group, RenderResult
from rich.live import Live
from rich.markdown import CodeBlock, Markdown, MarkdownElement
from rich.spinner import Spinner
from rich.syntax import Syntax
from rich.text import Text

from gateway.chat.terminal import TerminalPlatform
from gateway.cli.printing import without_control_characters
from gateway.cli.terminal.screen import Screen
from gateway.hub.output.activity import tool_lines
from gateway.model.chat import Post
from gateway.model.runner import Progress

_LEAST_PREVIEW_LINES = 3


class _UnwrappedCodeBlock(CodeBlock):
    """Leaves long lines for the terminal to wrap, so that a command can be copied and run."""

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        if options.max_width < console.width:  # in a list or a quotation, which would crop it
            yield from super().__rich_console__(console, options)
            return
        syntax = Syntax("", self.lexer_name, theme="ansi_dark", background_color="default")
        highlighted = syntax.highlight(str(self.text).rstrip())
        unwrapped = options.update(no_wrap=True, overflow="ignore", justify="default")
        for line in highlighted.split("\n"):
            yield from console.render(Text(" ") + line, unwrapped)
        yield Text()


class _AnswerMarkdown(Markdown):
    elements: ClassVar[dict[str, type[MarkdownElement]]] = {
        **Markdown.elements,
        "fence": _UnwrappedCodeBlock,
    }


class ChatScreen(Screen):
    """The screen of `threadhand chat`. It also works when its input or output is a pipe."""

    def __init__(self, terminal: TerminalPlatform, history_file: Path) -> None:
        super().__init__(terminal)
        self._console = Console()
        self._live_view = Live()  # never started: `_start_live_view` replaces it
        self._spinner = Spinner("dots")
        self._line_editor = _line_editor(history_file)

    def show(self, post: Post) -> None:
        if post.text:
            self._console.print(_AnswerMarkdown(without_control_characters(post.text)), crop=False)
        if post.footer:
            self.show_note(post.footer)

    def show_note(self, text: str) -> None:
        self._console.print(Text(without_control_characters(text), style="dim"))

    async def read_line(self, prompt: str) -> str | None:
        """None at the end of the input."""
        if not self._line_editor:
            line = await asyncio.to_thread(sys.stdin.readline)
            return line or None
        try:
            return await self._line_editor.prompt_async(prompt, handle_sigint=False)
        except EOFError:
            return None

    async def read_decision(self, prompt: str) -> str | None:
        """A card comes in the middle of a turn, so the live view makes way for the question."""
        self._live_view.stop()
        try:
            return await self.read_line(prompt)
        except KeyboardInterrupt:
            return "deny"
        finally:
            self._start_live_view()

    async def follow_turn(self, message_id: str) -> Post:
        """Show a turn's progress, and then its answer. The first Ctrl-C meanwhile says `!stop`."""
        self.terminal.progress = Progress()
        loop = asyncio.get_running_loop()
        async with asyncio.TaskGroup() as tasks:
            saying_stop: asyncio.Task[str] | None = None

            def say_stop() -> None:
                nonlocal saying_stop
                if saying_stop is None:
                    saying_stop = tasks.create_task(self.terminal.say("!stop", is_request=False))

            loop.add_signal_handler(signal.SIGINT, say_stop)
            self._start_live_view()
            try:
                answer = await self.answer_to(message_id)
                if saying_stop is not None:
                    # `!stop` gets an answer of its own, which is awaited but not shown.
                    stop_message_id = await saying_stop
                    await self.answer_to(stop_message_id)
            finally:
                self._live_view.stop()
                loop.remove_signal_handler(signal.SIGINT)
        self.show(answer)
        return answer

    def _start_live_view(self) -> None:
        if not self._console.is_terminal:
            return
        # A new one each time: an old one would erase as many lines as it last drew.
        self._live_view = Live(self, console=self._console, transient=True, refresh_per_second=8)
        self._live_view.start()

    def __rich__(self) -> Group:
        """The live view's content: the tool calls, the end of the text so far, and a spinner."""
        progress = self.terminal.progress
        preview_lines = max(_LEAST_PREVIEW_LINES, self._console.height // 2)
        latest_text = "\n".join(progress.text.splitlines()[-preview_lines:])
        preview = f"{tool_lines(progress.tools)}\n\n{latest_text}"
        step = progress.blocked or progress.step or "Working"
        self._spinner.text = Text(f"{without_control_characters(step)} (Ctrl-C stops)", style="dim")
        return Group(Markdown(without_control_characters(preview)), self._spinner)


def _line_editor(history_file: Path) -> PromptSession[str] | None:
    """None when the input is a pipe or a file."""
    if not sys.stdin.isatty():
        return None
    return PromptSession[str](history=FileHistory(history_file))
