"""Confines agents and their commands with bubblewrap."""

from __future__ import annotations

import hashlib
import os
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from backends.process.spawn import run_command
from backends.types import BackendError, Confine
from gateway.settings import Settings

_ISOLATION = (
    *("--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc"),
    *("--unshare-all", "--share-net", "--die-with-parent", "--new-session"),
    *("--cap-drop", "ALL"),  # or root could unmount what hides a file
    # Codex nests a sandbox of its own, and for root that needs this one.
    *(("--cap-add", "CAP_SETFCAP") if os.geteuid() == 0 else ()),
)
# Each sandbox gets empty ones: sockets there, such as Docker's or tmux's, lead straight out.
_SCRATCH = ("/tmp", "/var/tmp", "/run")


def uploads_for(data_dir: Path, directory: Path) -> Path:
    """Where attachments go for the agents that work in `directory`."""
    return data_dir / "uploads" / hashlib.sha256(os.fsencode(_real(directory))).hexdigest()[:16]


async def open_sandbox(settings: Settings) -> Confine | None:
    if settings.sandbox == "off":
        return None
    program = shutil.which("bwrap", path=settings.environ.get("PATH"))
    if not program:
        raise BackendError(
            "SANDBOX=bubblewrap, but `bwrap` is not on PATH. "
            "Install it (apt install bubblewrap; Linux only), or set SANDBOX=off."
        )
    with tempfile.TemporaryDirectory() as directory:
        argv = [program, *_ISOLATION, "--", "/bin/sh", "-c", ":"]
        trial = await run_command(argv, cwd=Path(directory), env={}, timeout=30)
    if trial.returncode != 0:
        said = trial.stderr.decode(errors="replace").strip().rstrip(".")
        raise BackendError(
            f"SANDBOX=bubblewrap, but {program} cannot start a sandbox here: {said}. "
            "Allow unprivileged user namespaces on this machine or container, or set SANDBOX=off."
        )

    def confine(argv: Sequence[str], directory: Path, state: Sequence[Path]) -> list[str]:
        mounts = _mounts(settings, argv, _real(directory), state)
        return [program, *_ISOLATION, *mounts, "--chdir", str(_real(directory)), "--", *argv]

    return confine


def _mounts(
    settings: Settings, argv: Sequence[str], directory: Path, state: Sequence[Path]
) -> list[str]:
    data_dir = _real(settings.data_dir)
    uploads = uploads_for(data_dir, directory)
    data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
    uploads.mkdir(mode=0o700, parents=True, exist_ok=True)
    temporary = (*_SCRATCH, settings.environ.get("TMPDIR") or "/tmp")
    scratch = {_real(path) for path in temporary if os.path.isdir(path)}

    # Mounted from the root down, so the deepest entry for a path decides.
    plan = dict.fromkeys(scratch, "--tmpfs")
    for path in map(_real, _needed(settings, argv)):
        hidden = any(place in path.parents for place in scratch) and data_dir not in path.parents
        if hidden and path not in scratch:
            plan[path] = "--ro-bind-try"
    plan |= dict.fromkeys((uploads, *_repository(directory, data_dir)), "--ro-bind")
    plan[directory] = "--bind"
    # The host runs git here, outside the sandbox: hooks and config must not be the agent's.
    if not os.path.islink(directory / ".git"):
        plan[directory / ".git"] = "--ro-bind-try"
    for path in state:
        if path.is_relative_to(directory) and not _real(path).is_relative_to(directory):
            continue  # a link that the agent could have made
        if not path.exists() and not path.suffix:
            path.mkdir(parents=True, exist_ok=True)
        plan[_real(path)] = "--bind-try"
    plan[data_dir] = "--tmpfs"
    for path in map(_real, settings.private_paths()):
        if path.is_file() and not path.is_relative_to(data_dir):
            plan[path] = "hide"

    arguments: list[str] = []
    for path, how in sorted(plan.items()):
        if how == "hide":
            arguments += "--ro-bind", os.devnull, str(path)
        else:
            arguments += (how, str(path)) if how == "--tmpfs" else (how, str(path), str(path))
    return [*arguments, "--remount-ro", str(data_dir)]


def _needed(settings: Settings, argv: Sequence[str]) -> Iterator[str]:
    """What a program cannot do without, even if it is kept in a scratch folder."""
    yield "/etc/resolv.conf"
    environ = settings.environ
    folders = (environ.get("HOME", ""), *environ.get("PATH", "").split(os.pathsep))
    yield from filter(os.path.isabs, folders)
    yield from (word for word in argv if os.path.isabs(word) and os.path.isfile(word))
    if os.path.isabs(argv[0]):
        for path in (Path(argv[0]), _real(argv[0])):
            yield from (str(parent) for parent in path.parents if parent.name == "node_modules")


def _repository(directory: Path, data_dir: Path) -> Iterator[Path]:
    """The repository that the directory is a worktree or a subfolder of, for git to read."""
    top = next((p for p in (directory, *directory.parents) if os.path.exists(p / ".git")), None)
    if top is None:
        return
    if not data_dir.is_relative_to(top):
        yield top
    try:
        own = _real(top / (top / ".git").read_text().removeprefix("gitdir:").strip())
        # An agent may have written that file, so the repository must point back at it.
        genuine = _real(own / (own / "gitdir").read_text().strip()) == top / ".git"
    except (OSError, ValueError):
        return
    if genuine and own.parent.name == "worktrees" and (own.parent.parent / "HEAD").is_file():
        yield own.parent.parent


def _real(path: Path | str) -> Path:
    return Path(os.path.realpath(path))
