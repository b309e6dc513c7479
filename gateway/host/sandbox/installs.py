"""Finds the files that the programs on PATH need, without the operator's files beside them."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

SYSTEM_FOLDERS = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/etc", "/sys", "/nix/store")

_MAX_LINKS = 16  # in a row, from a program's name to its file
# A folder of programs, by the end of its path, and what its launchers start, relative to it.
_LAUNCHED_FROM = {
    ".local/bin": ("../lib",),
    ".cargo/bin": ("../../.rustup/toolchains", "../../.rustup/settings.toml"),
    ".volta/bin": ("../tools", "../layout.v4"),
    "shims": ("..",),  # pyenv, rbenv, asdf and mise
}


class Installs:
    """Tells a sandbox which files to show so that programs can start. Every method here blocks."""

    def __init__(self, search_path: str, home: Path, agent_writable: Sequence[Path]) -> None:
        """`agent_writable` folders are never searched, as an agent could plant any link there."""
        entries = search_path.split(os.pathsep)
        self._folders = [Path(os.path.normpath(entry)) for entry in entries if os.path.isabs(entry)]
        self._home = Path(os.path.realpath(home))
        self._agent_writable = agent_writable
        self._found: tuple[list[int], list[Path]] = ([], [])  # with the folders' times of change

    def on_path(self) -> list[Path]:
        """What the programs on PATH need, outer folders first.

        Kept until a folder of PATH changes.
        """
        changed_at = [_time_of_change(folder) for folder in self._folders]
        if changed_at != self._found[0]:
            found = {path for path in self._search_path() if not _is_the_systems(path)}
            self._found = (changed_at, sorted(found))
        return self._found[1]

    def of_program(self, program: Path) -> list[Path]:
        """What one program needs. The folder of its real file is included, as for a bundle."""
        if self._is_agents(program):
            return []
        found = set(self._along_links(program))
        folder = Path(os.path.realpath(program)).parent
        if self._is_only_an_install(folder) and not self._is_agents(folder):
            found.add(folder)
        return sorted(found)

    def _search_path(self) -> Iterator[Path]:
        for folder in self._folders:
            if not folder.is_dir() or self._is_agents(folder):
                continue
            if not self._holds_home(folder):
                yield folder
            yield from self._around(folder)
            for link in _links_in(folder):
                if not _is_the_systems(link):
                    yield from self._along_links(link)

    def _along_links(self, program: Path) -> Iterator[Path]:
        """The installs that hold a program's file, and each link on the way to it."""
        for _ in range(_MAX_LINKS):
            if not program.is_file() or self._is_agents(program):
                return
            installs = list(self._around(program.parent))
            yield from installs
            if not any(program.is_relative_to(install) for install in installs):
                yield program
            if not program.is_symlink():
                yield from self._interpreter_beside(program)
                return
            folder = os.path.realpath(program.parent)
            program = Path(os.path.normpath(os.path.join(folder, os.readlink(program))))

    def _interpreter_beside(self, program: Path) -> Iterator[Path]:
        """A tool in a virtual environment of its own, as pipx makes, needs that one's Python."""
        python = program.with_name("python")
        if python.is_symlink() and (program.parent.parent / "pyvenv.cfg").exists():
            yield from self._around(Path(os.path.realpath(python)).parent)
            yield from self._around(python.parent.joinpath(os.readlink(python)).parent)

    def _around(self, folder: Path) -> Iterator[Path]:
        """The rest of the install that a folder of programs belongs to."""
        if "node_modules" in folder.parts:
            yield Path(*folder.parts[: folder.parts.index("node_modules") + 1])
            return
        for ending, launched in _LAUNCHED_FROM.items():
            if folder.match(ending):
                paths = [Path(os.path.normpath(folder / each)) for each in launched]
                yield from (path for path in paths if not self._holds_home(path))
                return
        prefix = folder.parent
        has_libraries = (prefix / "lib").is_dir() or (prefix / "libexec").is_dir()
        if folder.name in ("bin", "sbin") and has_libraries and self._is_only_an_install(prefix):
            yield prefix

    def _is_only_an_install(self, folder: Path) -> bool:
        """False for the home folder, a wide one such as `/opt` or `~/.local`, and a repository."""
        is_local = os.path.realpath(folder) == os.path.realpath(self._home / ".local")
        is_wide = len(folder.parts) <= 2 or is_local
        return not (is_wide or self._holds_home(folder) or (folder / ".git").exists())

    def _holds_home(self, folder: Path) -> bool:
        return self._home.is_relative_to(os.path.realpath(folder))

    def _is_agents(self, path: Path) -> bool:
        folder = Path(os.path.realpath(path.parent))
        forms = (path, folder / path.name)
        return any(form.is_relative_to(top) for form in forms for top in self._agent_writable)


def _is_the_systems(path: Path) -> bool:
    """Whether every sandbox shows it anyway."""
    tops = tuple(f"{folder}/" for folder in SYSTEM_FOLDERS)
    return all(f"{form}/".startswith(tops) for form in (path, os.path.realpath(path)))


def _links_in(folder: Path) -> list[Path]:
    """The links that lead out of the folder. Most of a system's links only name a neighbour."""
    links = []
    with suppress(OSError), os.scandir(folder) as entries:
        for entry in entries:
            if entry.is_symlink() and os.sep in os.readlink(entry):
                links.append(Path(entry))
    return links


def _time_of_change(folder: Path) -> int:
    try:
        return folder.stat().st_mtime_ns
    except OSError:
        return 0
