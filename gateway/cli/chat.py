"""`threadhand chat`: the same pipeline, drawn in a terminal."""

from __future__ import annotations

import asyncio
import hashlib
import shutil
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

from backends.registry import create_backend
from gateway.chat.terminal import TerminalPlatform
from gateway.cli.loading import load
from gateway.cli.terminal_io import Screen, chosen, harmless, open_terminal
from gateway.hub.wording import tool_lines
from gateway.model.chat import Post
from gateway.model.runner import Progress
from gateway.settings import Settings, load_settings

CLIS = ("codex", "gemini", "opencode", "copilot")
APIS = {
    "anthropic": ("ANTHROPIC_API_KEY", "ANTHROPIC_MODEL"),
    "openai": ("OPENAI_API_KEY", "OPENAI_MODEL"),
}
LEAVE = ("exit", "quit", "/exit", "/quit")
IN_TASK = "You are now in the task. !status names its directory; Ctrl-D goes back."
NO_AGENT = (
    "No agent was found, so this chat is on `echo`, which only repeats you. To get one, run "
    "`npm install -g @anthropic-ai/claude-code` and then `claude` once to log in."
)


def _stand_in(settings: Settings) -> tuple[dict[str, str], str]:
    """Variables to set, and what to say, when no backend was chosen and the default is missing."""
    if settings.backend_was_set or settings.temporal_address:
        return {}, ""
    if settings.backend_config(settings.agent_backend).cli_path or shutil.which("claude"):
        return {}, ""
    uses = "`claude` is not installed, so this chat uses {}. AGENT_BACKEND picks another.".format
    if found := next(filter(shutil.which, CLIS), None):
        return {"AGENT_BACKEND": found}, uses(f"`{found}`, found on PATH")
    note = NO_AGENT
    for name, (key, variable) in APIS.items():
        if not settings.environ.get(key):
            continue
        config = settings.backend_config(name)
        named = settings.backend_model or config.model or settings.environ.get(variable)
        if model := named or create_backend(name, config).capabilities.cheap_model:
            overrides = {"AGENT_BACKEND": name, "BACKEND_MODEL": model}
            return overrides, uses(f"`{name}` with `{model}`, since {key} is set")
        note += f" Or, to use the {key} that is set, name a model in {variable}."
    return {"AGENT_BACKEND": "echo"}, note


class _WholeLines(CodeBlock):
    """The terminal wraps these itself, so a long command can be copied and run."""

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        if options.max_width < console.width:  # in a list or a quotation, which would crop it
            yield from super().__rich_console__(console, options)
            return
        syntax = Syntax("", self.lexer_name, theme="ansi_dark", background_color="default")
        unwrapped = options.update(no_wrap=True, overflow="ignore", justify="default")
        for line in syntax.highlight(str(self.text).rstrip()).split():
            yield from console.render(Text(" ") + line, unwrapped)
        yield Text()


class _Answer(Markdown):
    elements: ClassVar[dict[str, type[MarkdownElement]]] = Markdown.elements | {
        "fence": _WholeLines
    }


class ChatScreen(Screen):
    def __init__(self, terminal: TerminalPlatform, history: Path) -> None:
        super().__init__(terminal)
        terminal.on_progress = self._draw
        self._console = Console()
        self._live = Live()
        self._progress = Progress()
        self._spinner = Spinner("dots")
        self._prompt = None
        if sys.stdin.isatty():
            self._prompt = PromptSession[str](history=FileHistory(history))

    def show(self, post: Post) -> None:
        if post.text:
            self._console.print(_Answer(harmless(post.text)), crop=False)
        if post.footer:
            self._console.print(Text(harmless(post.footer), "dim"))

    def _draw(self, progress: Progress) -> None:
        self._progress = progress

    def __rich__(self) -> Group:
        progress, room = self._progress, max(3, self._console.height // 2)
        tools = tool_lines(progress.tools)
        tail = "\n".join(progress.text.splitlines()[-room:])
        step = progress.blocked or progress.step or "Working"
        self._spinner.text = Text(f"{harmless(step)} (Ctrl-C stops)", "dim")
        return Group(Markdown(harmless(f"{tools}\n\n{tail}")), self._spinner)

    async def read(self, prompt: str) -> str | None:
        """For a card, in the middle of a turn."""
        self._live.stop()
        try:
            return await self.line(prompt)
        except KeyboardInterrupt:
            return "deny"
        finally:
            self._watch()

    async def line(self, prompt: str) -> str | None:
        if not self._prompt:
            return (await asyncio.to_thread(sys.stdin.readline)) or None
        try:
            return await self._prompt.prompt_async(prompt, handle_sigint=False)
        except EOFError:
            return None

    def _watch(self) -> None:
        if self._console.is_terminal:
            # A new one each time: an old one would erase as many lines as it last drew.
            self._live = Live(self, console=self._console, transient=True, refresh_per_second=8)
            self._live.start()

    async def converse(self, message_id: str) -> Post:
        loop, self._progress = asyncio.get_running_loop(), Progress()
        async with asyncio.TaskGroup() as tasks:
            stops: list[asyncio.Task[str]] = []

            def stop() -> None:
                if not stops:
                    stops.append(tasks.create_task(self.terminal.say("!stop", is_request=False)))

            loop.add_signal_handler(signal.SIGINT, stop)
            self._watch()
            try:
                answer = await self.answer_to(message_id)
                for sent in stops:
                    await self.answer_to(await sent)
            finally:
                self._live.stop()
                loop.remove_signal_handler(signal.SIGINT)
        self.show(answer)
        return answer


async def chat(env_file: Path | None, conversation: str | None) -> int:
    overrides, note = _stand_in(load_settings(env_file))
    settings = load(env_file, quiet=True, overrides=overrides)
    directory = settings.workspace_dir or Path.cwd()
    if conversation is None:
        conversation = f"chat-{hashlib.sha256(bytes(directory)).hexdigest()[:10]}"
    if note:
        Console().print(Markdown(note))
    async with open_terminal(settings, conversation) as terminal:
        screen = ChatScreen(terminal, settings.data_dir / "chat-history")
        about = f"{settings.agent_backend} in {directory}, access {settings.agent_access}"
        screen.show(Post("", f"threadhand: {about}. !help lists commands; Ctrl-D leaves."))
        last = Post("")
        while True:
            in_task = bool(terminal.place.thread)
            try:
                typed = await screen.line("task> " if in_task else "> ")
            except KeyboardInterrupt:
                continue
            if typed is None or typed.strip().lower() in LEAVE:
                if not in_task:
                    return 0
                terminal.place, last = terminal.place.parent, Post("")
                continue
            if button := chosen(last.buttons, typed):
                await terminal.press(button.action)
                last = await screen.converse(last.reply_to)
            elif typed.strip():
                last = await screen.converse(await terminal.say(typed.rstrip("\n")))
            if terminal.place.thread and not in_task:
                screen.show(Post("", IN_TASK))
            if last.buttons:
                labels = " or ".join(f'"{button.label}"' for button in last.buttons)
                screen.show(Post("", f"You can type {labels}."))
