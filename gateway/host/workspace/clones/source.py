"""All that clones take from the operator's checkout: its remote, its settings and its commits."""

from __future__ import annotations

import re
import shutil
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from backends.user_folders import xdg_home
from gateway.host.workspace.clones.plumbing import HostRepo
from gateway.host.workspace.git.config import Setting, config_variables, read_settings
from gateway.host.workspace.git.remote_urls import without_credentials
from gateway.host.workspace.git.repo import Connection, Repo

# The settings that say where a remote is and how to reach it. Those that say what to transfer,
# such as `remote.NAME.fetch` and `remote.NAME.mirror`, are left out.
_CONNECTION_KEY = re.compile(
    r"(url|credential|http|ssh|protocol)\..+"
    r"|core\.(sshcommand|askpass|gitproxy)"
    r"|remote\..+\.(url|pushurl|proxy|proxyauthmethod|uploadpack|receivepack|vcs)"
    r"|push\.pushoption"
)
SKELETON_KEY = "threadhand.skeleton"  # set where a repository has a URL, and no checkout
_PARTIAL_KEY = re.compile(r"remote\..+\.promisor|extensions\.partialclone")
_FILE_CONTENT_KEY = re.compile(r"core\.(autocrlf|eol)|filter\.lfs\..+")
_LARGE_FILE_FILTER = [  # as `git lfs install` sets it
    ("filter.lfs.clean", "git-lfs clean -- %f"),
    ("filter.lfs.smudge", "git-lfs smudge -- %f"),
    ("filter.lfs.process", "git-lfs filter-process"),
    ("filter.lfs.required", "true"),
]


@dataclass(frozen=True)
class Source:
    """The operator's checkout and its git settings.

    It must be vetted: git runs there unconfined.
    """

    checkout: Repo
    settings: list[Setting]

    @classmethod
    async def read(cls, main: Repo) -> Self:
        checkout = main.unconfined()
        return cls(checkout, await read_settings(checkout))

    @property
    def is_skeleton(self) -> bool:
        return bool(self.setting(SKELETON_KEY))

    @property
    def is_partial(self) -> bool:
        """Whether it lacks the contents of some files, and so cannot give us its history."""
        return any(_PARTIAL_KEY.fullmatch(key) for key, _ in self.settings)

    @property
    def is_shallow(self) -> bool:
        return (self.checkout.common_dir / "shallow").exists()

    @property
    def file_content_settings(self) -> list[Setting]:
        """The settings that decide what git stores for a file: line endings and Git LFS."""
        settings = [each for each in self.settings if _FILE_CONTENT_KEY.fullmatch(each[0])]
        has_git_lfs = shutil.which("git-lfs", path=self.checkout.commands.env.get("PATH"))
        if has_git_lfs and not self.setting("filter.lfs.clean"):
            settings += _LARGE_FILE_FILTER
        if has_git_lfs:  # a sandbox cannot download large files, which must not make a merge fail
            settings.append(("lfs.skipDownloadErrors", "true"))
        return settings

    def setting(self, key: str) -> str:
        return dict(self.settings).get(key, "")

    async def public_url(self, remote: str) -> str:
        return without_credentials(await self.checkout.query("remote", "get-url", "--", remote))

    async def exclude_files(self) -> list[Path]:
        """The lists of files to ignore that are not part of the repository's contents."""
        usual = xdg_home(self.checkout.commands.env, "CONFIG") / "git/ignore"
        configured = await self.checkout.query("config", "--type=path", "core.excludesFile")
        personal = self.checkout.root / (configured or usual)
        return [personal, self.checkout.common_dir / "info/exclude"]

    async def connect(self, ours: HostRepo, timeout: float, *extra: Setting) -> Connection:
        """Give a repository of ours the settings with which the operator reaches the remote."""
        # A remote's path may be relative to the operator's checkout.
        repo = replace(ours, root=self.checkout.root).unconfined(timeout)
        # The machine's and the user's settings apply there already, and some add up if repeated.
        in_effect = Counter(await read_settings(repo))
        missing = []
        for setting in self.settings:
            if in_effect[setting]:
                in_effect[setting] -= 1
            elif _CONNECTION_KEY.fullmatch(setting[0]):
                missing.append(setting)
        return Connection(repo, config_variables([*missing, *extra]))
