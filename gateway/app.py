"""Validation and wiring: from settings to a running hub, or a running worker."""

from __future__ import annotations

import asyncio
import signal
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path

import structlog

from gateway import systemd
from gateway.hub.commands.parse import COMMANDS
from gateway.hub.context import Console
from gateway.hub.hub import Hub, open_hub
from gateway.hub.retry import with_retries
from gateway.model.chat import ChatPlatform
from gateway.model.runner import Runner
from gateway.settings import Settings, SettingsError
from gateway.store.database import Database
from gateway.store.locks import sole_daemon

log = structlog.get_logger()


def create_platforms(settings: Settings) -> list[ChatPlatform]:
    """Each SDK is imported only if its token is set."""
    platforms: list[ChatPlatform] = []
    if settings.slack_bot_token:
        from gateway.chat.slack import SlackPlatform

        platforms.append(
            SlackPlatform(
                bot_token=settings.slack_bot_token,
                app_token=settings.slack_app_token,
                api_url=settings.slack_api_url,
                socket_timeout=settings.socket_timeout_seconds,
            )
        )
    if settings.discord_bot_token:
        from gateway.chat.discord import DiscordPlatform

        platforms.append(
            DiscordPlatform(
                token=settings.discord_bot_token,
                api_url=settings.discord_api_url,
                gateway_url=settings.discord_gateway_url,
                state_dir=settings.data_dir,
                dm_users=settings.allowed_users,
                commands=[(name, c.summary, c.argument) for name, c in COMMANDS.items()],
                socket_timeout=settings.socket_timeout_seconds,
            )
        )
    return platforms


async def create_runner(settings: Settings, default_workspace: Path) -> Runner:
    if settings.temporal_address:
        _need_temporal()
        from gateway.runners.temporal.hub.runner import TemporalRunner

        return await TemporalRunner.create(settings)
    from gateway.runners.local import LocalRunner

    return LocalRunner(settings, default_workspace=default_workspace)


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
        if settings.data_dir.stat().st_mode & 0o077:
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
    console: Console | None = None,
) -> AsyncIterator[Hub]:
    """Checks the database, the backends and the tokens, and then serves."""
    async with AsyncExitStack() as stack:
        for platform in platforms:
            stack.push_async_callback(platform.close)
        db = Database(settings.database)
        await stack.enter_async_context(db)
        runner = await create_runner(settings, workspace)
        stack.push_async_callback(runner.close)
        await runner.open()
        for platform in platforms:
            await with_retries(db.clock, platform.login, attempts=4)
        yield await stack.enter_async_context(open_hub(settings, db, runner, platforms, console))


async def serve(settings: Settings) -> None:
    workspace = _served_workspace(settings)
    stop = _on_signals()
    with sole_daemon(settings.data_dir):
        async with AsyncExitStack() as stack:
            platforms = create_platforms(settings)
            hub = await stack.enter_async_context(running(settings, workspace, platforms))
            if settings.health_port:
                from gateway.health import serve_health

                await stack.enter_async_context(serve_health(hub.core))
            hub.core.tasks.create_task(systemd.report(hub.core))
            stop.armed = True
            log.info("serving", backend=settings.agent_backend, data=str(settings.data_dir))
            await stop.wait()
            log.info("stopping")
            systemd.notify("STOPPING=1")
            await hub.drain(settings.shutdown_grace_seconds)


async def work(settings: Settings) -> None:
    if not settings.temporal_address:
        raise SettingsError("TEMPORAL_ADDRESS: a worker needs it, such as localhost:7233.")
    _need_temporal()
    from gateway.runners.local import LocalRunner
    from gateway.runners.temporal.worker.worker import run_worker

    local = LocalRunner(settings, default_workspace=_served_workspace(settings))
    stop = _on_signals()
    stop.armed = True
    with sole_daemon(settings.data_dir):
        await run_worker(settings, local, stop)


class _Stop(asyncio.Event):
    armed = False  # something waits for it


def _on_signals() -> _Stop:
    """The first signal asks for an orderly stop. A second, or one during start-up, cancels."""
    stop, task = _Stop(), asyncio.current_task()
    assert task

    def received() -> None:
        if stop.is_set() or not stop.armed:
            task.cancel()
        stop.set()

    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, received)
    return stop
