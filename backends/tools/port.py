"""One port on loopback for every adapter's MCP server. A request's token says whose it is."""

from __future__ import annotations

import asyncio
import atexit
import socket
import threading
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager

import uvicorn
from starlette.datastructures import Headers
from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

Admits = Callable[[str], object]  # truthy for an Authorization header that it knows


class SharedPort:
    """It keeps its number for good, but answers there only while it leads to a server."""

    def __init__(self) -> None:
        self._listener: socket.socket | None = None
        self._binding = threading.Lock()
        self._apps: dict[ASGIApp, Admits] = {}
        self._answering: tuple[_HttpServer, asyncio.Task[None]] | None = None

    @property
    def number(self) -> int:
        return int(self._listening().getsockname()[1])

    @asynccontextmanager
    async def leading_to(self, app: ASGIApp, admits: Admits) -> AsyncIterator[None]:
        """Lets the requests that it admits through to `app`."""
        if not self._answering:
            http = _HttpServer(self._answer)
            # It is given a duplicate, since it closes its socket when it ends.
            self._answering = (http, asyncio.create_task(http.serve([self._listening().dup()])))
        self._apps[app] = admits
        try:
            yield
        finally:
            del self._apps[app]
            if not self._apps and self._answering:
                http, serving = self._answering
                self._answering = None
                http.should_exit = True
                await serving

    def _listening(self) -> socket.socket:
        with self._binding:
            if not self._listener:
                self._listener = socket.create_server(("127.0.0.1", 0))
                atexit.register(self._listener.close)
            return self._listener

    async def _answer(self, scope: Scope, receive: Receive, send: Send) -> None:
        given = Headers(scope=scope).get("authorization", "")
        apps = [app for app, admits in self._apps.items() if admits(given)]
        if not apps:
            await Response(status_code=401)(scope, receive, send)
        elif scope["method"] == "GET":  # it opens a stream for messages that we never send
            await Response(status_code=405)(scope, receive, send)
        else:
            await apps[0](scope, receive, send)


class _HttpServer(uvicorn.Server):
    """A uvicorn server that leaves the process's logging and signals alone."""

    def __init__(self, app: ASGIApp) -> None:
        config = uvicorn.Config(
            app,
            interface="asgi3",
            lifespan="off",
            ws="none",
            log_config=None,
            log_level="warning",
            access_log=False,
            timeout_graceful_shutdown=1,
        )
        super().__init__(config)

    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield
