"""What a harmless command looks at."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class PathsRead:
    paths: tuple[Path, ...] = ()
    trees: tuple[Path, ...] = ()  # it reads every file below these
    follows_links: bool = False  # whether it follows the links that it meets below the trees


def paths_in(cwd: Path, names: Iterable[str]) -> tuple[Path, ...]:
    return tuple(cwd / name for name in names)
