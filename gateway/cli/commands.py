"""The subcommands and their options. Each imports its code only when it runs, to start quickly."""

import asyncio
import io
import signal
import sys
from collections.abc import Callable, Coroutine
from pathlib import Path
from typing import Annotated, Any, NoReturn

import typer

from gateway.cli.reports.grouping import Grouping

app = typer.Typer(
    help="Talk to coding agents from Slack or Discord.",
    no_args_is_help=True,
    add_completion=False,
    context_settings={"help_option_names": ["-h", "--help"]},
    pretty_exceptions_enable=False,
)

EnvFile = Annotated[Path | None, typer.Option(help="Read settings from this file, not ./.env.")]
Conversation = Annotated[
    str | None, typer.Option(help="A name. Give it again to go on where you left off.")
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Csv = Annotated[bool, typer.Option("--csv", help="Print CSV.")]
Since = Annotated[str, typer.Option(help="A UTC date or time, or an age such as 12h or 7d.")]
Until = Annotated[str, typer.Option(help="As for --since. A date counts to the end of its day.")]

_EXIT_INTERRUPTED = 128 + signal.SIGINT  # as a shell reports it


@app.callback(invoke_without_command=True)
def _global_options(
    context: typer.Context,
    env_file: EnvFile = None,
    version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    if version:
        from importlib import metadata

        print(f"threadhand {metadata.version('threadhand')}")
        raise typer.Exit
    context.obj = env_file


def _chosen_env_file(context: typer.Context, env_file: Path | None) -> Path | None:
    """`--env-file` may stand before the subcommand or after it. The one after it wins."""
    before_subcommand: Path | None = context.obj
    return env_file or before_subcommand


def _run_and_exit(action: Callable[[], Coroutine[Any, Any, int | None] | int | None]) -> NoReturn:
    """Run a plain or an async action, and exit with the code that it returns, or else 0.

    A failure that has a known cause becomes one message and exit code 1, never a traceback.
    """
    from backends.types import BackendError
    from gateway.model.chat_errors import ChatError, Fatal
    from gateway.settings import SettingsError
    from gateway.store.errors import StoreError
    from gateway.store.locks import AlreadyRunning

    try:
        result = action()
        exit_code = asyncio.run(result) if isinstance(result, Coroutine) else result
    except BrokenPipeError:  # whoever read the output, such as `head`, has had enough
        exit_code = 1
    except (
        SettingsError,
        BackendError,
        StoreError,
        AlreadyRunning,
        ChatError,
        Fatal,
        OSError,
    ) as error:
        print(f"threadhand: {error}", file=sys.stderr)
        exit_code = 1
    except asyncio.CancelledError:
        exit_code = _EXIT_INTERRUPTED
    raise typer.Exit(exit_code or 0)


@app.command()
def serve(context: typer.Context, env_file: EnvFile = None) -> None:
    """Run the bot on Slack, Discord or both."""
    from gateway.app import serve
    from gateway.cli.loading import load_and_start_log

    env_file = _chosen_env_file(context, env_file)
    _run_and_exit(lambda: serve(load_and_start_log(env_file, serving=True)))


@app.command()
def run(context: typer.Context, env_file: EnvFile = None) -> None:
    """Run the bot if a Slack or Discord token is set, and otherwise chat in this terminal."""
    from gateway.cli.loading import has_chat_token

    if has_chat_token(_chosen_env_file(context, env_file)):
        serve(context, env_file=env_file)
    else:
        chat(context, env_file=env_file)


@app.command()
def chat(
    context: typer.Context, conversation: Conversation = None, env_file: EnvFile = None
) -> None:
    """Chat with the agent in this terminal. By default each directory has its own conversation."""
    from gateway.cli.terminal.chat import chat

    env_file = _chosen_env_file(context, env_file)
    _run_and_exit(lambda: chat(env_file, conversation))


@app.command()
def ask(
    context: typer.Context,
    text: Annotated[str, typer.Argument(help="The request in quotes, or - to read stdin.")],
    conversation: Conversation = None,
    json: Json = False,
    env_file: EnvFile = None,
) -> None:
    """Send the agent one request, and print its answer."""
    from gateway.cli.terminal.ask import ask

    env_file = _chosen_env_file(context, env_file)
    _run_and_exit(lambda: ask(env_file, text, conversation, json))


@app.command()
def enter(
    context: typer.Context,
    conversation: Annotated[str, typer.Argument(help="The name that !handoff gave.")],
    env_file: EnvFile = None,
) -> None:
    """Continue a conversation from chat in this terminal, inside its sandbox."""
    from gateway.cli.enter import enter

    env_file = _chosen_env_file(context, env_file)
    _run_and_exit(lambda: enter(env_file, conversation))


@app.command()
def worker(context: typer.Context, env_file: EnvFile = None) -> None:
    """Run agents on this machine for a bot that runs on another, through Temporal."""
    from gateway.app import work
    from gateway.cli.loading import load_and_start_log

    env_file = _chosen_env_file(context, env_file)
    _run_and_exit(lambda: work(load_and_start_log(env_file)))


@app.command()
def init(context: typer.Context, env_file: EnvFile = None) -> None:
    """Ask a few questions, and write the settings to .env."""
    from gateway.cli.init.command import DEFAULT_ENV_FILE, init

    env_file = _chosen_env_file(context, env_file)
    _run_and_exit(lambda: init(env_file or DEFAULT_ENV_FILE))


@app.command()
def doctor(
    context: typer.Context,
    channel: Annotated[
        str | None,
        typer.Option(metavar="ID", help="Also post test messages there, and then remove them."),
    ] = None,
    env_file: EnvFile = None,
) -> None:
    """Check the whole set-up, and say how to mend it."""
    from gateway.cli.doctor.command import doctor

    env_file = _chosen_env_file(context, env_file)
    _run_and_exit(lambda: doctor(env_file, channel))


@app.command()
def status(context: typer.Context, json: Json = False, env_file: EnvFile = None) -> None:
    """Show running and waiting requests, and any part that does not work."""
    from gateway.cli.reports.status import status

    env_file = _chosen_env_file(context, env_file)
    _run_and_exit(lambda: status(env_file, json))


@app.command()
def usage(
    context: typer.Context,
    by: Annotated[
        Grouping | None, typer.Option(case_sensitive=False, help="Show only this table.")
    ] = None,
    since: Since = "30d",
    until: Until = "",
    json: Json = False,
    csv: Csv = False,
    env_file: EnvFile = None,
) -> None:
    """Show spend by person, channel, backend, day, repository and merged pull request."""
    from gateway.cli.reports.usage import usage

    env_file = _chosen_env_file(context, env_file)
    _run_and_exit(lambda: usage(env_file, by, since=since, until=until, as_json=json, as_csv=csv))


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
    from gateway.cli.reports.audit import audit

    env_file = _chosen_env_file(context, env_file)
    _run_and_exit(
        lambda: audit(
            env_file,
            person=person,
            channel=channel,
            file=file,
            since=since,
            until=until,
            as_json=json,
            as_csv=csv,
        )
    )


@app.command()
def backup(
    context: typer.Context,
    file: Annotated[Path, typer.Argument(help="Where to write the copy.")],
    env_file: EnvFile = None,
) -> None:
    """Copy the database. This is safe while the bot runs."""
    from gateway.cli.reports.backup import backup

    env_file = _chosen_env_file(context, env_file)
    _run_and_exit(lambda: backup(env_file, file))


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        # The locale's encoding may lack some of the characters in an answer.
        sys.stdout.reconfigure(errors="replace")
    app()
