"""The sandbox of one conversation: from a command to the command that runs it inside."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from backends.sandbox import Command, Needs
from gateway.host.layout import DataLayout, SandboxFolders
from gateway.host.permissions.paths import real_path
from gateway.host.sandbox.bubblewrap import command_line
from gateway.host.sandbox.checkout import add_checkout
from gateway.host.sandbox.mounts import MountPlan
from gateway.host.sandbox.outlet import Outlet
from gateway.host.sandbox.tool_settings import ToolSettings
from gateway.host.sandbox.views import Views

# What a closed sandbox does not inherit. The operator's proxy may have a password in its address.
_OUTSIDE_ONLY = (
    "HTTP_PROXY",
    "HTTPS_PROXY",
    "ALL_PROXY",
    "http_proxy",
    "https_proxy",
    "all_proxy",
    "DBUS_SESSION_BUS_ADDRESS",
    "TMPDIR",
)
# A full path, since it runs outside the sandbox and PATH may lead into the working directory.
_ENV_PROGRAM = "/usr/bin/env"


@dataclass(frozen=True, kw_only=True)
class Machine:
    """What all of a host's sandboxes are built from."""

    bubblewrap: str
    layout: DataLayout
    views: Views
    tool_settings: ToolSettings
    vendor_keys: Sequence[str]  # the names of the variables; AGENT_ENV may list them too


@dataclass(frozen=True, kw_only=True)
class ConversationSandbox:
    """A `backends.sandbox.Sandbox`. Whatever makes a command here blocks."""

    conversation: str
    is_closed: bool
    network_allow: tuple[str, ...] = ()  # compared, so that another list makes it another sandbox
    machine: Machine = field(compare=False, repr=False)
    # Without one, a closed sandbox has no network at all.
    outlet: Outlet | None = field(default=None, compare=False, repr=False)

    @property
    def folders(self) -> SandboxFolders:
        return self.machine.layout.sandbox(self.conversation)

    @property
    def handed_files(self) -> Path:
        return self.folders.handed_files

    @property
    def scratch(self) -> Path:
        return self.folders.scratch

    def own_folder(self, state: Path) -> Path:
        folder = self.folders.state(state)
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        return folder

    def enclose(
        self, argv: Sequence[str], directory: Path, env: Mapping[str, str], needs: Needs
    ) -> Command:
        plan = self._view(argv)
        if not self.is_closed:
            self.machine.views.add_named_files(plan, argv)
        return self._enclose(plan, argv, directory, env, needs)

    def enclose_tool(self, argv: Sequence[str], directory: Path, env: Mapping[str, str]) -> Command:
        """Enclose a command that the agent wrote. It gets no vendor's key, and no further files."""
        env = self._without(self.machine.vendor_keys, env)
        return self._enclose(self._view(argv), argv, directory, env, Needs())

    def _enclose(
        self,
        plan: MountPlan,
        argv: Sequence[str],
        directory: Path,
        env: Mapping[str, str],
        needs: Needs,
    ) -> Command:
        for path in sorted(needs.state):
            plan.own(path, self.own_folder(path))
        for path in sorted(needs.readable):
            plan.read_only(path)
        for path, substitute in needs.substitutes.items():
            plan.read_only(path, substitute)
        self._add_checkout(plan, directory)
        uploads = self.machine.layout.uploads_for(directory, self.conversation)
        uploads.mkdir(mode=0o700, parents=True, exist_ok=True)
        os.utime(uploads)  # or it could be pruned as old while this program has it mounted
        plan.read_only(uploads)
        plan.read_only(self.handed_files)
        plan.writable(self.scratch)

        command = self._finish(plan, argv, directory, needs)
        return Command(command.argv, self._without(_OUTSIDE_ONLY, env) | command.env)

    def confine(self, argv: Sequence[str], directory: Path, writable: Sequence[Path]) -> list[str]:
        """A `Confine` for the host's own commands, such as git. If closed, it has no network."""
        return self._confine(argv, directory, writable, None)

    def confine_with_proxy(
        self, argv: Sequence[str], directory: Path, writable: Sequence[Path]
    ) -> list[str]:
        """A `Confine` for the operator's commands, which may install or test things."""
        return self._confine(argv, directory, writable, Needs())

    def _confine(
        self, argv: Sequence[str], directory: Path, writable: Sequence[Path], needs: Needs | None
    ) -> list[str]:
        plan = self._view(argv)
        self._add_checkout(plan, directory, writable)
        shared_objects = self.machine.layout.shared_objects(self.conversation)
        if shared_objects.is_dir():
            plan.read_only(shared_objects)
        command = self._finish(plan, argv, directory, needs)
        if not self.is_closed:
            return command.argv
        # The variables are changed before bubblewrap starts. With its own --unsetenv, a program
        # inside could still read them from bubblewrap's process.
        removals = [f"--unset={name}" for name in (*_OUTSIDE_ONLY, *self.machine.vendor_keys)]
        settings = [f"{name}={value}" for name, value in command.env.items()]
        return [_ENV_PROGRAM, *removals, *settings, *command.argv]

    def _without(self, names: Sequence[str], env: Mapping[str, str]) -> dict[str, str]:
        """The variables less these names, if the sandbox is closed. An open one withholds none."""
        withheld = names if self.is_closed else ()
        return {name: value for name, value in env.items() if name not in withheld}

    def _view(self, argv: Sequence[str]) -> MountPlan:
        self.folders.make()
        if not self.is_closed:
            return self.machine.views.open(argv, self.folders)
        plan = self.machine.views.closed(argv, self.folders)
        for path, copy in self.machine.tool_settings.files.items():
            if not plan.shows(path):  # as when SANDBOX_READ names the original
                plan.read_only(path, copy)
        return plan

    def _add_checkout(self, plan: MountPlan, directory: Path, also: Sequence[Path] = ()) -> None:
        hidden_home = real_path(self.machine.views.home) if self.is_closed else None
        add_checkout(plan, directory, self.machine.layout, hidden_home=hidden_home, also=also)

    def _finish(
        self, plan: MountPlan, argv: Sequence[str], directory: Path, needs: Needs | None
    ) -> Command:
        """The command line, and the variables to add. Without `needs`, it gets no proxy."""
        variables: dict[str, str] = {}
        if self.is_closed:
            variables |= self.machine.tool_settings.variables
        if self.is_closed and self.outlet and needs is not None:
            bridge = self.outlet.bridge(argv, needs)
            argv = bridge.argv
            variables |= bridge.env
            for path in bridge.readable:
                plan.make_readable(path)
        self.machine.views.hide_private_files(plan)
        line = command_line(
            self.machine.bubblewrap, plan, directory, argv, shares_network=not self.is_closed
        )
        return Command(line, variables)
