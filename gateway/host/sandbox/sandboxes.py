"""A host's sandboxes: which kind a run gets, and what outlasts the run."""

from __future__ import annotations

import asyncio
import os
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Self

from backends.files import write_atomically
from backends.registry import key_variables
from backends.types import Access, BackendError
from gateway.host.layout import DataLayout
from gateway.host.permissions.paths import real_path
from gateway.host.retiring import retire
from gateway.host.sandbox.bubblewrap import command_line, find_bubblewrap, why_unavailable
from gateway.host.sandbox.checkout import add_checkout
from gateway.host.sandbox.conversation import ConversationSandbox, Machine
from gateway.host.sandbox.outlet import Outlet
from gateway.host.sandbox.tool_settings import copy_tool_settings
from gateway.host.sandbox.views import Views
from gateway.host.workspace.storage import writing
from gateway.model.runner import RunSpec
from gateway.settings import Settings

if TYPE_CHECKING:
    from gateway.host.network.transport.switchboard import Switchboard

_NO_CONVERSATION = "_host"  # no conversation's name has an underscore


class Sandboxes:
    def __init__(self, settings: Settings, machine: Machine) -> None:
        self._settings = settings
        self._machine = machine
        self._switchboard: Switchboard | None = None  # opened for the first closed sandbox
        self._opening = asyncio.Lock()
        self._outlets: dict[str, Outlet] = {}  # by conversation
        repositories = [policy.repository for policy in settings.repositories().values()]
        self._lists_hosts = bool(settings.network_allow) or any(
            repository.network_allow for repository in repositories if repository
        )

    @classmethod
    async def open(
        cls, settings: Settings, default_workspace: Path, *, keep_files_in: Path | None = None
    ) -> Self | None:
        """The host's sandboxes, or None if SANDBOX is off. Raises `BackendError` if none can start.

        Their files are in DATA_DIR. A trial that must leave that untouched passes `keep_files_in`.
        """
        if settings.sandbox == "off":
            return None
        if problem := await why_unavailable(settings.environ):
            raise BackendError(
                f"SANDBOX=bubblewrap, but {problem} "
                "Or set SANDBOX=off, and go without `auto` and NETWORK_ALLOW."
            )
        bubblewrap = find_bubblewrap(settings.environ)
        assert bubblewrap
        layout = DataLayout(real_path(keep_files_in or settings.data_dir))
        layout.root.mkdir(mode=0o700, parents=True, exist_ok=True)
        policies = [*settings.policies().values(), *settings.repositories().values()]
        configured = [policy.workspace for policy in policies]
        views = Views(settings, layout, [default_workspace, *filter(None, configured)])
        tool_settings = await copy_tool_settings(settings.environ, layout.tool_settings)
        vendor_keys: set[str] = set()
        for backend in settings.backends_of_all_channels():
            vendor_keys |= key_variables(backend, settings.backend_config(backend))
        machine = Machine(
            bubblewrap=bubblewrap,
            layout=layout,
            views=views,
            tool_settings=tool_settings,
            vendor_keys=sorted(vendor_keys),
        )
        return cls(settings, machine)

    async def close(self) -> None:
        self._outlets.clear()
        if self._switchboard:
            await self._switchboard.close()

    def keep_within_boundary(self, spec: RunSpec) -> bool:
        """Whether the run needs a closed sandbox because its conversation has run under `auto`.

        That is remembered, since what an agent wrote without approval must not run in an open
        sandbox just because access was narrowed. Only a run with full access ends it.
        """
        mark = self._machine.layout.boundary_mark(spec.conversation)
        if spec.within_boundary:
            mark.parent.mkdir(exist_ok=True)
            mark.touch()
        elif spec.access is Access.FULL:
            mark.unlink(missing_ok=True)
        return mark.exists()

    def dedicate(self, conversation: str, repository: str) -> None:
        """Start its sandbox afresh if it has served another repository or workspace.

        That happens in a channel after `!repo`. Its sessions and temporary files then hold what the
        next repository's users may not read.
        """
        folders = self._machine.layout.sandbox(conversation)
        wanted = os.fsencode(repository)
        with suppress(FileNotFoundError):  # it is new
            if folders.dedication.read_bytes() == wanted:
                return
            retire(folders.root)  # the next pruning deletes it
        with writing("this conversation's sandbox"):
            folders.make()
            write_atomically(folders.dedication, wanted, sync=False)

    @asynccontextmanager
    async def of_conversation(
        self,
        conversation: str,
        *,
        within_boundary: bool,
        network_allow: Sequence[str] | None = None,
    ) -> AsyncIterator[ConversationSandbox]:
        """The conversation's sandbox. It is closed if `within_boundary`, or if hosts are listed.

        `network_allow` takes the place of NETWORK_ALLOW, for a repository that adds to that.
        """
        listed = tuple(self._settings.network_allow if network_allow is None else network_allow)
        self._machine.layout.sandbox(conversation).note_use()
        if not (within_boundary or listed):
            yield ConversationSandbox(
                conversation=conversation, is_closed=False, machine=self._machine
            )
            return
        outlet = await self._outlet_of(conversation, listed)
        outlet.runs += 1
        try:
            yield ConversationSandbox(
                conversation=conversation,
                is_closed=True,
                network_allow=listed,
                machine=self._machine,
                outlet=outlet,
            )
        finally:
            outlet.runs -= 1
            if not outlet.runs and self._outlets.get(conversation, outlet) is not outlet:
                outlet.close()

    def forget_idle(self) -> None:
        for conversation, outlet in list(self._outlets.items()):
            if not outlet.is_in_use:
                outlet.close()
                del self._outlets[conversation]

    def forget(self, conversation: str) -> None:
        if outlet := self._outlets.pop(conversation, None):
            outlet.close()

    def confine(self, argv: Sequence[str], directory: Path, state: Sequence[Path]) -> list[str]:
        """A `Confine` for what belongs to no run, such as pruning, and for plug-ins. Blocks."""
        directory = real_path(directory)
        layout = self._machine.layout
        if self._lists_hosts or layout.clone_around(directory):
            conversation = layout.owner_of(directory) or _NO_CONVERSATION
            closed = ConversationSandbox(
                conversation=conversation, is_closed=True, machine=self._machine
            )
            return closed.confine(argv, directory, state)

        plan = self._machine.views.open(argv, None)
        self._machine.views.add_named_files(plan, argv)
        uploads = layout.all_uploads_for(directory)
        uploads.mkdir(mode=0o700, parents=True, exist_ok=True)
        plan.read_only(uploads)
        add_checkout(plan, directory, layout, hidden_home=None, also=state)
        self._machine.views.hide_private_files(plan)
        return command_line(self._machine.bubblewrap, plan, directory, argv, shares_network=True)

    async def _outlet_of(self, conversation: str, listed: tuple[str, ...]) -> Outlet:
        from gateway.host.network.transport.switchboard import Switchboard  # slow to import

        async with self._opening:
            if not self._switchboard:
                self._switchboard = await Switchboard.open(self._settings.environ)
        earlier = self._outlets.get(conversation)
        if earlier and earlier.listed == listed:
            return earlier
        if earlier and not earlier.runs:  # otherwise the last run that uses it closes it
            earlier.close()
        self._outlets[conversation] = Outlet(self._switchboard, listed)
        return self._outlets[conversation]
