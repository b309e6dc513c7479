"""The `threadhand` command. Each subcommand imports only what it needs."""

import asyncio
import io
import sys
from collections.abc import Callable, Coroutine
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

app = typer.Typer(
    help="Talk to coding agents from Slack or Discord.",
    no_args_is_help=True,
    add_completion=False,
    context_settings={"help_option_names": ["-h", "--help"]},
    pretty_exceptions_enable=False,
)

EnvFile = Annotated[Path | None, typer.Option(help="Read settings from this file, not ./.env.")]
Name = Annotated[str | None, typer.Option(help="The same name resumes the same session.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Csv = Annotated[bool, typer.Option("--csv", help="Print CSV.")]
Since = Annotated[str, typer.Option(help="A UTC date or time, or an age such as 12h or 7d.")]
Until = Annotated[str, typer.Option(help="The same forms. A date is included whole.")]


class Grouping(StrEnum):
    person = "person"
    channel = "channel"
    backend = "backend"
    day = "day"


@app.callback(invoke_without_command=True)
def _options(
    context: typer.Context,
    env_file: EnvFile = None,
    version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    if version:
        from importlib.metadata import version as installed

        print(f"threadhand {installed('threadhand')}")
        raise typer.Exit
    context.obj = env_file


def _exit_with(action: Callable[[], Coroutine[Any, Any, int | None] | int]) -> None:
    """A failure that has a known cause is one message and exit 1, never a traceback."""
    from backends.types import BackendError
    from gateway.model.chat import ChatError, Fatal
    from gateway.settings import SettingsError
    from gateway.store.database import StoreError
    from gateway.store.locks import AlreadyRunning

    try:
        result = action()
        raise typer.Exit(result if isinstance(result, int) else asyncio.run(result) or 0)
    except (
        SettingsError,
        BackendError,
        StoreError,
        AlreadyRunning,
        ChatError,
        Fatal,
        OSError,
    ) as error:
        if not isinstance(error, BrokenPipeError):
            print(f"threadhand: {error}", file=sys.stderr)
        raise typer.Exit(1) from None
    except asyncio.CancelledError:
        raise typer.Exit(130) from None


@app.command()
def serve(context: typer.Context, env_file: EnvFile = None) -> None:
    """Serve Slack, Discord or both."""
    from gateway.app import serve
    from gateway.cli.loading import load

    _exit_with(lambda: serve(load(env_file or context.obj, serving=True)))


@app.command()
def run(context: typer.Context, env_file: EnvFile = None) -> None:
    """Serve if a chat token is set, and otherwise chat in this terminal."""
    from gateway.cli.loading import has_chat_tokens

    if has_chat_tokens(env_file or context.obj):
        serve(context, env_file)
    else:
        chat(context, None, env_file)


@app.command()
def chat(context: typer.Context, conversation: Name = None, env_file: EnvFile = None) -> None:
    """Chat in this terminal. Without a name, each directory has its own conversation."""
    from gateway.cli.chat import chat

    _exit_with(lambda: chat(env_file or context.obj, conversation))


@app.command()
def ask(
    context: typer.Context,
    text: Annotated[str, typer.Argument(help="The request in quotes, or - to read stdin.")],
    conversation: Name = None,
    json: Json = False,
    env_file: EnvFile = None,
) -> None:
    """Run one turn and print its answer."""
    from gateway.cli.ask import ask

    _exit_with(lambda: ask(env_file or context.obj, text, conversation, json))


@app.command()
def worker(context: typer.Context, env_file: EnvFile = None) -> None:
    """Run agents for a hub, through Temporal."""
    from gateway.app import work
    from gateway.cli.loading import load

    _exit_with(lambda: work(load(env_file or context.obj)))


@app.command()
def init(context: typer.Context, env_file: EnvFile = None) -> None:
    """Ask a few questions and write the env file."""
    from gateway.cli.init import run

    _exit_with(lambda: run(env_file or context.obj or Path(".env")))


@app.command()
def doctor(context: typer.Context, env_file: EnvFile = None) -> None:
    """Check the whole set-up, and say how to mend it."""
    from gateway.cli.doctor import run

    _exit_with(lambda: run(env_file or context.obj))


@app.command()
def status(context: typer.Context, json: Json = False, env_file: EnvFile = None) -> None:
    """Show running and waiting work."""
    from gateway.cli.reports import status

    _exit_with(lambda: status(env_file or context.obj, json))


@app.command()
def usage(
    context: typer.Context,
    by: Annotated[Grouping | None, typer.Option(case_sensitive=False, help="Just one.")] = None,
    since: Since = "30d",
    until: Until = "",
    json: Json = False,
    csv: Csv = False,
    env_file: EnvFile = None,
) -> None:
    """Show spend by person, channel, backend and day."""
    from gateway.cli.reports import usage

    groupings = [grouping.value for grouping in ([by] if by else Grouping)]
    _exit_with(lambda: usage(env_file or context.obj, groupings, since, until, json, csv))


@app.command()
def audit(
    context: typer.Context,
    person: Annotated[str, typer.Option(help="A user id or name.")] = "",
    channel: Annotated[str, typer.Option(help="A channel id.")] = "",
    file: Annotated[str, typer.Option(help="A path, the end of one, or a glob.")] = "",
    since: Since = "30d",
    until: Until = "",
    json: Json = False,
    csv: Csv = False,
    env_file: EnvFile = None,
) -> None:
    """Show who asked for what, what ran, and who allowed it."""
    from gateway.cli.reports import audit

    only = (person, channel, file)
    _exit_with(lambda: audit(env_file or context.obj, only, since, until, json, csv))


@app.command()
def backup(context: typer.Context, file: Path, env_file: EnvFile = None) -> None:
    """Write a consistent copy of the live database."""
    from gateway.cli.reports import backup

    _exit_with(lambda: backup(env_file or context.obj, file))


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # its locale may lack an answer's characters
        sys.stdout.reconfigure(errors="replace")
    app()
