"""Confines agents and their commands with bubblewrap."""

from __future__ import annotations

import os
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from enum import Enum, auto
from pathlib import Path

from backends.files import git_top
from backends.process.spawn import run_command
from backends.types import BackendError, Confine
from gateway.host.layout import DataLayout
from gateway.host.permissions.paths import real_path
from gateway.settings import Settings

# Each sandbox gets empty ones: sockets there, such as Docker's or tmux's, lead straight out.
_SCRATCH_FOLDERS = ("/tmp", "/var/tmp", "/run")
_TRIAL_SECONDS = 30


class _Mount(Enum):
    """How a path appears inside the sandbox."""

    EMPTY_FOLDER = auto()
    HIDDEN_FILE = auto()
    READ_ONLY = auto()
    READ_ONLY_IF_PRESENT = auto()
    WRITABLE = auto()
    WRITABLE_IF_PRESENT = auto()

    def arguments(self, path: str) -> list[str]:
        match self:
            case _Mount.EMPTY_FOLDER:
                return ["--tmpfs", path]
            case _Mount.HIDDEN_FILE:
                return ["--ro-bind", os.devnull, path]
            case _Mount.READ_ONLY:
                return ["--ro-bind", path, path]
            case _Mount.READ_ONLY_IF_PRESENT:
                return ["--ro-bind-try", path, path]
            case _Mount.WRITABLE:
                return ["--bind", path, path]
            case _Mount.WRITABLE_IF_PRESENT:
                return ["--bind-try", path, path]


async def open_sandbox(settings: Settings) -> Confine | None:
    """Check that bubblewrap works here, and return what wraps a command in it. None if off."""
    if settings.sandbox == "off":
        return None
    program = shutil.which("bwrap", path=settings.environ.get("PATH"))
    if not program:
        raise BackendError(
            "SANDBOX=bubblewrap, but `bwrap` is not on PATH. "
            "Install it (apt install bubblewrap; Linux only), or set SANDBOX=off."
        )
    await _try_out(program)

    def confine(argv: Sequence[str], directory: Path, state: Sequence[Path]) -> list[str]:
        directory = real_path(directory)
        mounts = _mounts(settings, argv, directory, state)
        return [program, *_isolation(), *mounts, "--chdir", str(directory), "--", *argv]

    return confine


async def _try_out(program: str) -> None:
    argv = [program, *_isolation(), "--", "/bin/sh", "-c", ":"]
    with tempfile.TemporaryDirectory() as directory:
        trial = await run_command(argv, cwd=Path(directory), env={}, timeout=_TRIAL_SECONDS)
    if trial.returncode != 0:
        problem = trial.stderr.decode(errors="replace").strip().rstrip(".")
        raise BackendError(
            f"SANDBOX=bubblewrap, but {program} cannot start a sandbox here: {problem}. "
            "Allow unprivileged user namespaces on this machine or container, or set SANDBOX=off."
        )


def _isolation() -> list[str]:
    """The arguments for a read-only view of the machine that shares only its network."""
    arguments = ["--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc"]
    arguments += ["--unshare-all", "--share-net", "--die-with-parent", "--new-session"]
    arguments += ["--cap-drop", "ALL"]  # or root could unmount what hides a file
    if os.geteuid() == 0:
        # Codex nests a sandbox of its own, and as root that needs this capability.
        arguments += ["--cap-add", "CAP_SETFCAP"]
    return arguments


def _mounts(
    settings: Settings, argv: Sequence[str], directory: Path, state: Sequence[Path]
) -> list[str]:
    """The arguments that say what is hidden, readable and writable for this one command."""
    data_dir = real_path(settings.data_dir)
    uploads = DataLayout(data_dir).uploads_for(directory)
    data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
    uploads.mkdir(mode=0o700, parents=True, exist_ok=True)

    plan = _scratch_plan(settings, argv, data_dir)
    plan[uploads] = _Mount.READ_ONLY
    for path in _repository_folders(directory, data_dir):
        plan[path] = _Mount.READ_ONLY
    plan[directory] = _Mount.WRITABLE
    # The host runs git here, outside the sandbox: hooks and config must not be the agent's.
    if not os.path.islink(directory / ".git"):
        plan[directory / ".git"] = _Mount.READ_ONLY_IF_PRESENT
    if clone := DataLayout(data_dir).clone_around(directory):
        plan.pop(clone / ".git", None)
        plan[clone] = _Mount.WRITABLE
        plan[DataLayout(data_dir).mirror_of(clone) / "objects"] = _Mount.READ_ONLY
    for path in _prepare_state(state, directory):
        plan[path] = _Mount.WRITABLE_IF_PRESENT
    plan[data_dir] = _Mount.EMPTY_FOLDER
    for path in map(real_path, settings.private_paths()):
        if path.is_file() and not path.is_relative_to(data_dir):
            plan[path] = _Mount.HIDDEN_FILE

    # Mount from the root down, so that the deepest entry for a path decides.
    arguments: list[str] = []
    for path in sorted(plan):
        arguments += plan[path].arguments(str(path))
    return [*arguments, "--remount-ro", str(data_dir)]


def _scratch_plan(settings: Settings, argv: Sequence[str], data_dir: Path) -> dict[Path, _Mount]:
    """Empty the scratch folders, except for what the program needs from them."""
    candidates = (*_SCRATCH_FOLDERS, settings.environ.get("TMPDIR") or "/tmp")
    scratch = {real_path(path) for path in candidates if os.path.isdir(path)}
    plan = dict.fromkeys(scratch, _Mount.EMPTY_FOLDER)
    for path in map(real_path, _needed_paths(settings, argv)):
        is_inside_scratch = any(folder in path.parents for folder in scratch)
        if is_inside_scratch and path not in scratch and data_dir not in path.parents:
            plan[path] = _Mount.READ_ONLY_IF_PRESENT
    return plan


def _needed_paths(settings: Settings, argv: Sequence[str]) -> Iterator[Path]:
    """What a program cannot do without, even if it is kept in a scratch folder."""
    yield Path("/etc/resolv.conf")
    home = settings.environ.get("HOME", "")
    search_path = settings.environ.get("PATH", "").split(os.pathsep)
    for folder in (home, *search_path):
        if os.path.isabs(folder):
            yield Path(folder)
    for word in argv:
        if os.path.isabs(word) and os.path.isfile(word):
            yield Path(word)
    program = Path(argv[0])
    if program.is_absolute():
        for parent in (*program.parents, *real_path(program).parents):
            if parent.name == "node_modules":
                yield parent


def _prepare_state(state: Sequence[Path], directory: Path) -> list[Path]:
    """Create the missing folders among a program's state paths, and return the real paths."""
    prepared = []
    for path in state:
        if path.is_relative_to(directory) and not real_path(path).is_relative_to(directory):
            continue  # a link out of the directory, which the agent could have made
        looks_like_a_folder = not path.suffix
        if looks_like_a_folder and not path.exists():
            path.mkdir(parents=True, exist_ok=True)
        prepared.append(real_path(path))
    return prepared


def _repository_folders(directory: Path, data_dir: Path) -> Iterator[Path]:
    """What git must read when the directory is a subfolder or a worktree of a repository."""
    top = git_top(directory)
    if top is None:
        return
    if not data_dir.is_relative_to(top):
        yield top
    if main_git_dir := _main_git_dir(top):
        yield main_git_dir


def _main_git_dir(worktree: Path) -> Path | None:
    """The `.git` folder of the repository that this is a worktree of, if it is one."""
    git_file = worktree / ".git"
    try:
        record = real_path(worktree / git_file.read_text().removeprefix("gitdir:").strip())
        link_back = real_path(record / (record / "gitdir").read_text().strip())
    except (OSError, ValueError):
        return None
    # An agent may have written the `.git` file, so the repository must point back at it.
    if link_back != git_file or record.parent.name != "worktrees":
        return None
    git_dir = record.parent.parent
    return git_dir if (git_dir / "HEAD").is_file() else None
