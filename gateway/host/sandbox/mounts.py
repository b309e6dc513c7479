"""What a sandbox shows at each path. The deepest entry above a path decides."""

from __future__ import annotations

import os
from contextlib import suppress
from dataclasses import dataclass
from enum import Enum, auto
from pathlib import Path

from backends.beneath import clear_way_beneath, remove_empty_beneath
from gateway.host.permissions.paths import real_path

_ROOT = Path("/")


class _Kind(Enum):
    READ_ONLY = auto()
    WRITABLE = auto()
    OWN = auto()  # a writable folder of the conversation's, in place of the machine's
    TEMPORARY = auto()  # an empty, writable folder that ends with the sandbox
    HIDDEN_FOLDER = auto()
    HIDDEN_FILE = auto()
    DEVICES = auto()
    PROCESSES = auto()


@dataclass(frozen=True)
class _Mount:
    kind: _Kind
    source: Path = _ROOT  # on the machine, for the first three kinds

    @property
    def shows_machine(self) -> bool:
        return self.kind in (_Kind.READ_ONLY, _Kind.WRITABLE)

    @property
    def is_folder(self) -> bool:
        if self.shows_machine:
            return self.source.is_dir()
        return self.kind is not _Kind.HIDDEN_FILE

    def arguments(self, place: str) -> list[str]:
        match self.kind:
            case _Kind.READ_ONLY:
                return ["--ro-bind-try", str(self.source), place]
            case _Kind.WRITABLE | _Kind.OWN:
                return ["--bind", str(self.source), place]
            case _Kind.TEMPORARY | _Kind.HIDDEN_FOLDER:
                return ["--tmpfs", place]
            case _Kind.HIDDEN_FILE:
                return ["--ro-bind", os.devnull, place]
            case _Kind.DEVICES:
                return ["--dev", place]
            case _Kind.PROCESSES:
                return ["--proc", place]


class MountPlan:
    """Add a folder before what lies inside it. Every method here blocks.

    bubblewrap follows links in a source, so no source may lie where an agent can write.
    """

    def __init__(self) -> None:
        self._mounts = {
            _ROOT: _Mount(_Kind.HIDDEN_FOLDER),
            Path("/dev"): _Mount(_Kind.DEVICES),
            Path("/proc"): _Mount(_Kind.PROCESSES),
        }
        self._missing: list[Path] = []

    def read_only(self, path: Path, source: Path | None = None) -> None:
        """Show the machine's file or folder, or `source` in its place. A missing one is skipped."""
        source = real_path(source or path)
        place = self._place_of(path)
        if os.path.exists(source):
            self._mounts[place] = _Mount(_Kind.READ_ONLY, source)
        else:
            self._missing.append(place)

    def make_readable(self, path: Path) -> None:
        """As `read_only`, unless the plan shows the path already."""
        if not self.shows(path):
            self.read_only(path)

    def writable(self, path: Path) -> None:
        if os.path.exists(path):
            self._mounts[self._place_of(path)] = _Mount(_Kind.WRITABLE, real_path(path))

    def own(self, path: Path, source: Path) -> None:
        """Show a folder of the conversation's at this path."""
        source.mkdir(mode=0o700, parents=True, exist_ok=True)
        source.chmod(0o700)  # an agent may have locked itself out
        place = self._place_of(path)
        if self.shows(place):
            with suppress(OSError):
                place.mkdir(parents=True, exist_ok=True)
            if not place.is_dir():  # nothing can be mounted there, as in a read-only HOME
                return
        self._mounts[place] = _Mount(_Kind.OWN, source)

    def temporary(self, path: Path) -> None:
        self._mounts[self._place_of(path)] = _Mount(_Kind.TEMPORARY)

    def hide(self, path: Path) -> None:
        """Cover the machine's file or folder, wherever the plan so far would show it."""
        real = real_path(path)
        if not os.path.exists(real):
            return
        cover = _Mount(_Kind.HIDDEN_FOLDER if real.is_dir() else _Kind.HIDDEN_FILE)
        sources = {real, *real.parents}
        for top, mount in list(self._mounts.items()):
            if mount.shows_machine and mount.source in sources:
                place = top / real.relative_to(mount.source)
                if self._top_of(place) == top:
                    self._mounts[place] = cover

    def shows(self, path: Path) -> bool:
        """Whether this path inside leads to the machine's own."""
        return self._mounts[self._top_of(self._place_of(path))].shows_machine

    def arguments(self) -> list[str]:
        """The plan as bubblewrap's arguments. This also prepares the mount points."""
        self._prepare_mount_points()
        arguments: list[str] = []
        for place in sorted(self._mounts):
            arguments += self._mounts[place].arguments(str(place))
        # These stay writable until the mount points inside them have been made.
        for place, mount in self._mounts.items():
            if mount.kind is _Kind.HIDDEN_FOLDER:
                arguments += ["--remount-ro", str(place)]
        return arguments

    def _prepare_mount_points(self) -> None:
        """Clear away what an agent has left at a mount point in the conversation's folders."""
        for place, mount in self._mounts.items():
            if place != _ROOT and (found := self._in_own_folder(place)):
                own_folder, mount_point = found
                clear_way_beneath(own_folder, mount_point, for_folder=mount.is_folder)
        # A file that was once mounted has left an empty one, which is no valid file of settings.
        for place in self._missing:
            if place not in self._mounts and (found := self._in_own_folder(place)):
                remove_empty_beneath(*found)

    def _in_own_folder(self, place: Path) -> tuple[Path, Path] | None:
        """The conversation's folder that holds this place, and the path to it on the machine."""
        top = self._top_of(place.parent)
        mount = self._mounts[top]
        if mount.kind is not _Kind.OWN:
            return None
        return mount.source, mount.source / place.relative_to(top)

    def _top_of(self, place: Path) -> Path:
        """The place of the mount that decides about this one."""
        while place not in self._mounts:
            place = place.parent
        return place

    def _place_of(self, path: Path) -> Path:
        """Where a path leads inside. The machine's links exist only where the machine is shown."""
        place = _ROOT
        mount = self._mounts[_ROOT]
        for name in Path(os.path.abspath(path)).parts[1:]:
            place = place / name
            if place in self._mounts:
                mount = self._mounts[place]
            elif mount.shows_machine and os.path.islink(place):
                place = real_path(place)
                mount = self._mounts[self._top_of(place)]
        return place
