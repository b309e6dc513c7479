"""Validation and wiring: from settings to a running hub, or a running worker."""

from __future__ import annotations

import asyncio
import signal
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import structlog

from gateway import systemd
from gateway.hub.commands.table import COMMANDS
from gateway.hub.hub import Hub, open_hub
from gateway.model.observer import TurnObserver
from gateway.model.platform import ChatPlatform
from gateway.model.runner import Runner
from gateway.settings import Settings, SettingsError
from gateway.store import discord_guilds
from gateway.store.database import Database
from gateway.store.locks import sole_daemon

if TYPE_CHECKING:
    from gateway.runners.temporal.hub.runner import TemporalRunner

log = structlog.get_logger()


def create_platforms(settings: Settings, db: Database | None = None) -> list[ChatPlatform]:
    """Each SDK is imported only if its token is set. Platforms that are to serve need `db`."""
    platforms: list[ChatPlatform] = []
    if settings.slack_bot_token:
        from gateway.chat.slack import SlackPlatform

        platforms.append(
            SlackPlatform(
                bot_token=settings.slack_bot_token,
                app_token=settings.slack_app_token,
                api_url=settings.slack_api_url,
                named_people=settings.named_people(),
                socket_timeout=settings.socket_timeout_seconds,
            )
        )
    if settings.discord_bot_token:
        from gateway.chat.discord import DiscordPlatform

        async def first_seen(present: Sequence[str]) -> Sequence[str]:
            if db:
                return await db.write(discord_guilds.first_seen, present)
            return await asyncio.to_thread(discord_guilds.stored_in, settings.database) or present

        platforms.append(
            DiscordPlatform(
                token=settings.discord_bot_token,
                api_url=settings.discord_api_url,
                gateway_url=settings.discord_gateway_url,
                state_dir=settings.data_dir,
                dm_users=settings.allowed_users,
                guilds=settings.discord_guilds,
                first_seen=first_seen,
                commands=[command.for_menu(settings) for command in COMMANDS.values()],
                socket_timeout=settings.socket_timeout_seconds,
            )
        )
    return platforms


async def create_runner(
    settings: Settings, default_workspace: Path, *, prunes: bool = True, is_daemon: bool = True
) -> Runner:
    if settings.temporal_address:
        return await create_temporal_runner(settings)
    from gateway.runners.local import LocalRunner

    return LocalRunner(
        settings, default_workspace=default_workspace, prunes=prunes, is_daemon=is_daemon
    )


async def create_temporal_runner(settings: Settings) -> TemporalRunner:
    _need_temporal()
    from gateway.runners.temporal.hub.runner import TemporalRunner

    return await TemporalRunner.create(settings)


def _need_temporal() -> None:
    try:
        import temporalio  # noqa: F401
    except ImportError:
        raise SettingsError(
            "TEMPORAL_ADDRESS is set, but threadhand was installed without its `temporal` extra. "
            "Run `pip install '.[temporal]'` in its checkout, or unset TEMPORAL_ADDRESS."
        ) from None


def make_data_dir(settings: Settings) -> None:
    try:
        settings.data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        others_have_access = settings.data_dir.stat().st_mode & 0o077
        if others_have_access:
            settings.data_dir.chmod(0o700)
    except OSError as error:
        raise SettingsError(
            f"DATA_DIR: cannot use {settings.data_dir}: {error.strerror}. "
            "Name a folder that this user owns."
        ) from None


def _served_workspace(settings: Settings) -> Path:
    make_data_dir(settings)
    if settings.workspace_dir:
        return settings.workspace_dir
    workspace = settings.data_dir / "workspace"
    workspace.mkdir(exist_ok=True)
    return workspace


@asynccontextmanager
async def running(
    settings: Settings,
    workspace: Path,
    platforms: Sequence[ChatPlatform],
    *,
    db: Database | None = None,
    owner: str = "",
    observer: TurnObserver | None = None,
    prunes: bool = True,
) -> AsyncIterator[Hub]:
    """Open the database and the runner, and serve while the block runs.

    Pass `db` if the platforms need the database too; it is opened and closed here all the same.
    `open_hub` explains `owner`.
    """
    async with AsyncExitStack() as stack:
        for platform in platforms:
            stack.push_async_callback(platform.close)
        db = db or Database(settings.database)
        await stack.enter_async_context(db)
        runner = await create_runner(settings, workspace, prunes=prunes, is_daemon=not owner)
        stack.push_async_callback(runner.close)
        await runner.open()
        async with open_hub(
            settings, db, runner, platforms, owner=owner, observer=observer, prunes=prunes
        ) as hub:
            yield hub


async def serve(settings: Settings) -> None:
    """The daemon."""
    workspace = _served_workspace(settings)
    _on_signal(_this_task().cancel)  # during start-up there is nothing to finish
    with sole_daemon(settings.data_dir):
        async with AsyncExitStack() as stack:
            db = Database(settings.database)
            platforms = create_platforms(settings, db)
            hub = await stack.enter_async_context(running(settings, workspace, platforms, db=db))
            if settings.health_port:
                from gateway.health import serve_health

                await stack.enter_async_context(serve_health(hub.context))
            hub.context.tasks.create_task(systemd.keep_reporting(hub.context))
            stop = _stop_on_signal()
            log.info("serving", backend=settings.agent_backend, data=str(settings.data_dir))
            await stop.wait()
            log.info("stopping")
            systemd.notify("STOPPING=1")
            await hub.drain(settings.shutdown_grace_seconds)


async def work(settings: Settings) -> None:
    """A Temporal worker."""
    if not settings.temporal_address:
        raise SettingsError("TEMPORAL_ADDRESS: a worker needs it, such as localhost:7233.")
    if problems := settings.sandbox_problems() + settings.server_file.problems:
        raise SettingsError(*problems)
    _need_temporal()
    from gateway.runners.local import LocalRunner
    from gateway.runners.temporal.worker.worker import run_worker

    local = LocalRunner(settings, default_workspace=_served_workspace(settings))
    stop = _stop_on_signal()
    with sole_daemon(settings.data_dir):
        await run_worker(settings, local, stop)


def _stop_on_signal() -> asyncio.Event:
    """The first signal sets the event, for an orderly stop. A second cancels this task."""
    stop = asyncio.Event()
    task = _this_task()

    def received() -> None:
        if stop.is_set():
            task.cancel()
        stop.set()

    _on_signal(received)
    return stop


def _on_signal(handler: Callable[[], object]) -> None:
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, handler)


def _this_task() -> asyncio.Task[object]:
    task = asyncio.current_task()
    assert task
    return task
