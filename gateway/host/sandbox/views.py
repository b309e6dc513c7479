"""What an open and a closed sandbox show of the machine, apart from the working directory."""

from __future__ import annotations

import os
import stat
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from backends.process.environment import CERTIFICATE_PATH_VARIABLES
from backends.user_folders import home, xdg_home
from gateway.host.layout import DataLayout, SandboxFolders
from gateway.host.permissions.paths import real_path
from gateway.host.sandbox.installs import SYSTEM_FOLDERS, Installs
from gateway.host.sandbox.mounts import MountPlan
from gateway.host.subprocesses import gh_folders
from gateway.settings import Settings

# Each sandbox has its own: sockets there, such as Docker's or tmux's, lead straight out.
_SCRATCH_FOLDERS = ("/tmp", "/var/tmp", "/run")
_XDG_VARIABLES = ("XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME", "XDG_CACHE_HOME")
# The folders of `~/.cache` that an install must be able to write.
_PACKAGE_CACHES = {"composer", "deno", "go-build", "node", "node-gyp", "pip", "pnpm", "uv", "yarn"}


class Views:
    """Makes the first part of a mount plan, for the command `argv`. Every method here blocks."""

    def __init__(self, settings: Settings, layout: DataLayout, workspaces: Sequence[Path]) -> None:
        self._settings = settings
        self._environ = settings.environ
        self._data_dir = layout.real_root
        self._workspaces = [real_path(path) for path in workspaces]
        self.home = home(self._environ)
        self._agent_writable = [*self._workspaces, layout.worktrees, layout.sandboxes]
        self._agent_writable += map(real_path, settings.sandbox_write)
        self._installs = Installs(self._environ.get("PATH", ""), self.home, self._agent_writable)

    def open(self, argv: Sequence[str], own: SandboxFolders | None) -> MountPlan:
        """The whole machine, read-only. With `own` folders, its caches can be written."""
        plan = MountPlan()
        plan.read_only(Path("/"))
        for folder in (*_SCRATCH_FOLDERS, self._environ.get("TMPDIR") or "/tmp"):
            if os.path.isdir(folder):
                plan.temporary(Path(folder))
        # What a program cannot do without, even if it is kept in one of those.
        if str(self.home) not in _SCRATCH_FOLDERS:
            plan.make_readable(self.home)
        plan.make_readable(Path("/etc/resolv.conf"))
        if own:
            self._add_caches(plan, own)
        self._add_programs(plan, argv)  # npx and uvx install them in a cache
        for logins in gh_folders(self._environ):  # its token can push without a card
            plan.hide(logins)
        self._add_operators_choices(plan)
        return plan

    def closed(self, argv: Sequence[str], own: SandboxFolders) -> MountPlan:
        """The system and the installed programs, with a home folder of the conversation's own."""
        plan = MountPlan()
        for folder in SYSTEM_FOLDERS:
            plan.read_only(Path(folder))
        for folder in _SCRATCH_FOLDERS:
            plan.temporary(Path(folder))
        plan.own(Path("/tmp"), own.temporary)  # so that a file there outlasts one command
        plan.own(self.home, own.home)
        for path in self._paths_in(_XDG_VARIABLES):
            if not path.is_relative_to(self.home):
                plan.own(path, own.state(path))
        for path in self._private_system_files:
            plan.hide(path)
        self._add_programs(plan, argv)
        for path in self._workspaces:  # an install may hold one, as the system's folders may
            plan.hide(path)
        self._add_operators_choices(plan)
        return plan

    def add_named_files(self, plan: MountPlan, argv: Sequence[str]) -> None:
        """Show an open sandbox the files that an agent's command line names, even in `/tmp`."""
        for path in map(Path, argv):
            is_a_file = path.is_absolute() and os.path.isfile(path)
            if is_a_file and not real_path(path).is_relative_to(self._data_dir):
                plan.make_readable(path)

    def hide_private_files(self, plan: MountPlan) -> None:
        """Hide DATA_DIR and our secrets.

        Call it last, since any folder that is shown may hold them.
        """
        for path in (self._settings.data_dir, *self._settings.private_paths()):
            plan.hide(path)

    def _add_programs(self, plan: MountPlan, argv: Sequence[str]) -> None:
        certificates = self._without_agents_links(self._paths_in(CERTIFICATE_PATH_VARIABLES))
        paths = [*self._installs.on_path(), *certificates]
        if os.path.isabs(argv[0]):
            paths += self._installs.of_program(Path(argv[0]))
        for path in paths:
            plan.make_readable(path)

    def _add_operators_choices(self, plan: MountPlan) -> None:
        for path in self._without_agents_links(self._settings.sandbox_read):
            plan.read_only(path)
        for path in self._without_agents_links(self._settings.sandbox_write):
            plan.writable(path)

    def _without_agents_links(self, paths: Sequence[Path]) -> list[Path]:
        """Leaves out each path that leads through a link which an agent could have made."""
        return [path for path in paths if not any(map(self._is_agents_link, (path, *path.parents)))]

    def _is_agents_link(self, path: Path) -> bool:
        if not os.path.islink(path):
            return False
        return any(real_path(path.parent).is_relative_to(top) for top in self._agent_writable)

    def _add_caches(self, plan: MountPlan, own: SandboxFolders) -> None:
        """Give the conversation caches of its own, since shared ones would carry code to others.

        The operator's other caches stay readable, since they hold such things as test browsers.
        """
        cache = xdg_home(self._environ, "CACHE")
        for path in (cache, self.home / ".npm"):
            if not any(path.is_relative_to(shared) for shared in self._settings.sandbox_write):
                plan.own(path, own.state(path))
        with suppress(OSError):
            for path in cache.iterdir():
                if path.name not in _PACKAGE_CACHES:
                    plan.make_readable(path)

    def _paths_in(self, variables: Sequence[str]) -> list[Path]:
        values = [self._environ.get(name, "") for name in variables]
        return [Path(value) for value in values if os.path.isabs(value)]

    @cached_property
    def _private_system_files(self) -> list[Path]:
        """The files in /etc that we can read and others cannot, as root can read private keys."""
        found = []
        for parent, folders, files in os.walk("/etc"):
            private = [name for name in folders + files if _is_private(Path(parent, name))]
            found += [Path(parent, name) for name in private]
            folders[:] = [name for name in folders if name not in private]
        return found


def _is_private(path: Path) -> bool:
    try:
        return not path.lstat().st_mode & stat.S_IROTH and os.access(path, os.R_OK)
    except OSError:
        return False
