"""How work on a directory tells the thread what it is doing."""

from contextlib import AbstractContextManager
from typing import Protocol

from backends.types import Folders


class Reporter(Protocol):
    """The methods of `RunProgress` that this package needs."""

    def step(self, text: str) -> None:
        """Say what the run is doing now."""

    def notice(self, text: str) -> None:
        """Post a remark to the thread."""

    def work_on(self, project: str) -> None:
        """Name the repository or the folder, for cards."""

    def work_in(self, folders: Folders) -> None:
        """Name the folders whose paths are shown short."""

    def running(self, name: str, command: str) -> AbstractContextManager[None]:
        """Say that a command of the operator's runs."""
