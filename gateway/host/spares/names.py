"""Which names are those of spares, and which conversation has been given which."""

from __future__ import annotations

import secrets

from backends.files import sync_folder, write_atomically
from gateway.host.layout import DataLayout


class SpareNames:
    """A file holds each name. It is in `spares/` or in `adopted/`, and one rename moves it."""

    def __init__(self, layout: DataLayout) -> None:
        self._layout = layout

    def name_of(self, conversation: str) -> str:
        """The name under which the conversation's files are kept."""
        try:
            return (self._layout.adopted / conversation).read_text()
        except FileNotFoundError:
            return conversation

    def unadopted(self) -> list[str]:
        return [path.name for path in self._layout.spares.glob("[!.]*")]

    def reserve(self, name: str) -> None:
        """Call this before anything is made under the name, so that a kill leaves a trail."""
        self._layout.spares.mkdir(exist_ok=True)
        write_atomically(self._layout.spares / name, name.encode())

    def adopt(self, name: str, conversation: str) -> None:
        """This waits for the disk, or after a power cut its work would be deleted as a spare."""
        self._layout.adopted.mkdir(exist_ok=True)
        (self._layout.spares / name).rename(self._layout.adopted / conversation)
        sync_folder(self._layout.adopted)
        sync_folder(self._layout.spares)

    def release(self, name: str) -> None:
        (self._layout.spares / name).unlink(missing_ok=True)


def new_name() -> str:
    """A conversation's own name ends in a dash and six digits, so none is like this."""
    return f"work-{secrets.token_hex(5)}"
