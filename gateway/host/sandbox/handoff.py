"""What `!handoff` leaves for `threadhand enter`, which may run on a worker with no database."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from backends.files import write_atomically


@dataclass(frozen=True, kw_only=True)
class Handoff:
    """A stored format: a field may be added with a default, but never renamed."""

    backend: str
    session_id: str
    directory: Path
    is_closed: bool
    network_allow: tuple[str, ...]  # the daemon's, since a terminal may not have its settings
    grants: tuple[str, ...]  # what people have allowed on cards

    def save(self, path: Path) -> None:
        write_atomically(path, TypeAdapter(Handoff).dump_json(self), 0o600)

    @staticmethod
    def load(path: Path) -> Handoff | None:
        """The stored hand-off. None if there is none, or it is damaged."""
        try:
            return TypeAdapter(Handoff).validate_json(path.read_bytes())
        except (FileNotFoundError, ValidationError):
            return None
