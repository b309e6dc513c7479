"""A sandbox's folders without the sandbox, for tests of what the host does with them."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class SandboxFolders:
    root: Path
    is_closed: bool = True

    @property
    def handed_files(self):
        return self._made("handed")

    def own_folder(self, state):
        return self._made(f"state/{state.name}")

    def _made(self, name):
        (self.root / name).mkdir(parents=True, exist_ok=True)
        return self.root / name
