"""Names every path under DATA_DIR that the host uses. These paths are a stored format.

adopted/CONVERSATION                  the name of the spare that it was given; see below
agents/                               the backends' own state, such as process records
agents/checks/NAME/                   the checks that the backend NAME has passed
agents/history/                       the sessions of the backends that have no CLI
agents/tool-settings/                 copies of settings for git and package managers
agents/unsigned.gitconfig             turns off signing for agents in worktrees
bounded/CONVERSATION                  marks a conversation whose sandbox `auto` has closed
checkpoints/.runs/HASH/               what the runs in a shared checkout did, and their open cards
checkpoints/.shared/                  one copy of each large saved file
checkpoints/CONVERSATION/             saved contents of files
checkpoints/CONVERSATION/memos/       what a run notes for later ones, such as a pull request's text
checkpoints/CONVERSATION/shared/      hard links to the large files that it has saved itself
checkpoints/CONVERSATION/turns-HASH/  the undo log, for one checkout
downloads/NAME-HASH/                  the submodules and Git LFS files of the repository NAME
logs/TURN.log                         what the agents printed
mirrors/NAME-HASH.git/                the objects that the clones of the repository NAME share
patches/                              what was reverted
repositories/HASH/NAME/               the skeleton of a checkout of NAME, which has a URL
sandboxes/CONVERSATION/               what a conversation's sandbox keeps; see `SandboxFolders`
spares/NAME                           marks a spare that no conversation has been given yet
spool/                                files on their way from and to chat; see gateway/spool.py
unvetted/HASH                         marks a directory where an agent may have made a repository
uploads/HASH/TURN/                    attachments, for the agents of one worktree or clone
uploads/HASH/CONVERSATION/TURN/       the same, in a working directory that conversations share
worktrees/NAME-HASH/CONVERSATION/     a worktree of the repository NAME, or a clone
worktrees/NAME-HASH/CONVERSATION.clone   marks it as a clone
worktrees/NAME-HASH/CONVERSATION.host/   what the host keeps for either, out of an agent's reach
worktrees/NAME-HASH/CONVERSATION.used    marks a finished worktree, and the last use of either

A spare has all these files under a name of its own. Once a conversation is given it, that name
stands for CONVERSATION in every other path.
"""

from __future__ import annotations

import hashlib
import os
from pathlib import Path

from gateway.model.checkout_names import checkouts_folder_name
from gateway.spool import Spool


class SandboxFolders:
    """What one conversation's sandbox keeps on the disk.

    No folder that is mounted lies inside another, so an agent cannot put a link in the place of
    one.
    """

    def __init__(self, root: Path) -> None:
        self.root = root  # its time of change is that of the sandbox's last use
        self.home = root / "home"
        self.temporary = root / "tmp"
        self.handed_files = root / "handed"  # written by us, and read-only inside
        self.scratch = root / "scratch"
        self.handoff = root / "handoff.json"  # for `threadhand enter`; out of sight inside
        self.dedication = root / "dedication"  # names the repository or workspace that it serves

    def state(self, path: Path) -> Path:
        """The conversation's own folder, which the sandbox shows at the operator's `path`."""
        return self.root / "state" / f"{path.name.lstrip('.')}-{_hash_of(path, digits=8)}"

    def caches(self) -> list[Path]:
        """The folders that may be deleted at any time, for a closed sandbox and for an open one."""
        in_home = [self.home / ".cache", self.home / ".npm"]
        as_state = [*self.root.glob("state/cache-*"), *self.root.glob("state/npm-*")]
        return [self.temporary, *in_home, *as_state]

    def make(self) -> None:
        for folder in (self.handed_files, self.scratch):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)

    def note_use(self) -> None:
        self.make()
        os.utime(self.root)


class DataLayout:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.real_root = root.resolve()  # to compare with paths that have no links in them
        self.adopted = root / "adopted"
        self.agent_state = root / "agents"
        self.agent_histories = self.agent_state / "history"
        self.tool_settings = self.agent_state / "tool-settings"
        self.checkpoints = root / "checkpoints"
        self.downloads = self.real_root / "downloads"
        self.logs = root / "logs"
        self.mirrors = self.real_root / "mirrors"
        self.patches = root / "patches"
        self.repositories = self.real_root / "repositories"
        self.sandboxes = root / "sandboxes"
        self.shared_pool = self.checkpoints / ".shared"
        self.spares = root / "spares"
        self.spool = Spool(root)
        self.uploads = self.real_root / "uploads"
        self.worktrees = self.real_root / "worktrees"

    def raw_log(self, turn_id: str) -> Path:
        return self.logs / f"{turn_id}.log"

    def unused_patch(self, name: str) -> Path:
        """NAME.patch, or if that exists NAME-2.patch, and so on."""
        path = self.patches / f"{name}.patch"
        number = 1
        while path.exists():
            number += 1
            path = self.patches / f"{name}-{number}.patch"
        return path

    def checkpoint_store(self, conversation: str) -> Path:
        return self.checkpoints / conversation

    def shared_objects(self, conversation: str) -> Path:
        return self.checkpoint_store(conversation) / "shared"

    def memo(self, conversation: str, name: str) -> Path:
        return self.checkpoint_store(conversation) / "memos" / f"{name}.json"

    def runs_in(self, checkout: Path) -> Path:
        return self.checkpoints / ".runs" / _hash_of(checkout, digits=16)

    def undo_log(self, conversation: str, checkout: Path) -> Path:
        """The conversation's undo log for this checkout.

        There is one for each checkout, since `!repo` can move a channel to another repository.
        """
        return self.checkpoint_store(conversation) / f"turns-{_hash_of(checkout, digits=8)}"

    def all_undo_logs(self) -> list[Path]:
        return list(self.checkpoints.glob("*/turns-*/"))

    def sandbox(self, conversation: str) -> SandboxFolders:
        return SandboxFolders(self.sandboxes / conversation)

    def boundary_mark(self, conversation: str) -> Path:
        """The file that marks a conversation which has run under `auto`.

        It is not among the sandbox's folders, since those can be pruned while its clone remains.
        """
        return self.root / "bounded" / conversation

    def uploads_for(self, directory: Path, conversation: str) -> Path:
        """Where the conversation's attachments go, for its agents that work in `directory`."""
        if self.owner_of(directory) == conversation:
            return self.all_uploads_for(directory)
        return self.all_uploads_for(directory) / conversation

    def all_uploads_for(self, directory: Path) -> Path:
        return self.uploads / _hash_of(os.path.realpath(directory), digits=16)

    def all_upload_folders(self) -> list[Path]:
        return list(self.uploads.glob("*/"))

    def unvetted_mark(self, directory: Path) -> Path:
        return self.real_root / "unvetted" / _hash_of(directory, digits=16)

    def worktree(self, main_checkout: Path, conversation: str) -> Path:
        return self.worktrees / checkouts_folder_name(main_checkout) / conversation

    def checkouts_of(self, conversation: str) -> list[Path]:
        """The conversation's worktrees and clones in every repository, including half-made ones."""
        paths = [folder / conversation for folder in self.repository_folders()]
        return [path for path in paths if path.exists() or self.host_files_of(path).exists()]

    def use_marker(self, checkout: Path) -> Path:
        """Its modification time is that of the last use of the worktree, or of the clone."""
        return checkout.with_name(f"{checkout.name}.used")

    def all_used_checkouts(self) -> list[Path]:
        return [marker.with_suffix("") for marker in self.worktrees.glob("*/*.used")]

    def skeleton(self, name: str, url: str) -> Path:
        return self.repositories / _hash_of(url, digits=16) / name

    def skeletons_named(self, pattern: str) -> list[Path]:
        return list(self.repositories.glob(f"[!.]*/{pattern}/"))

    def downloads_for(self, checkout: Path) -> Path:
        return self.downloads / checkout.parent.name

    def large_files_of(self, worktree: Path) -> Path:
        """The worktree's own Git LFS store, which its sandbox shows at `.git/lfs`."""
        return self.host_files_of(worktree) / "lfs"

    def repository_folders(self) -> list[Path]:
        """One folder for each repository, which holds its worktrees and clones."""
        return list(self.worktrees.glob("*/"))

    def own_checkout_around(self, directory: Path) -> Path | None:
        """The top of the worktree or clone that holds this directory, if one does."""
        for folder in (directory, *directory.parents):
            if folder.parent.parent == self.worktrees:
                return folder
        return None

    def owner_of(self, directory: Path) -> str | None:
        """The conversation whose worktree or clone holds this directory, if one does."""
        checkout = self.own_checkout_around(directory)
        return checkout.name if checkout else None

    def clone_mark(self, checkout: Path) -> Path:
        """Exists if the conversation's checkout is a clone. It is out of an agent's reach."""
        return checkout.with_name(f"{checkout.name}.clone")

    def clone_around(self, directory: Path) -> Path | None:
        """The top of the clone that holds this directory, if one does."""
        checkout = self.own_checkout_around(directory)
        return checkout if checkout and self.clone_mark(checkout).exists() else None

    def mirror_of(self, clone: Path) -> Path:
        return self.mirrors / f"{clone.parent.name}.git"

    def mirror_for(self, main_checkout: Path) -> Path:
        return self.mirrors / f"{checkouts_folder_name(main_checkout)}.git"

    def clones_of(self, mirror: Path) -> Path:
        """The folder that holds the clones which borrow from this mirror."""
        return self.worktrees / mirror.stem

    def has_clones(self, mirror: Path) -> bool:
        return any(self.clones_of(mirror).glob("*.clone"))

    def all_mirrors(self) -> list[Path]:
        return list(self.mirrors.glob("*.git"))

    def all_clones(self) -> list[Path]:
        return [mark.with_suffix("") for mark in self.worktrees.glob("*/*.clone")]

    def all_host_files_in(self, repository_folder: Path) -> list[Path]:
        return list(repository_folder.glob("*.host"))

    @staticmethod
    def host_files_of(checkout: Path) -> Path:
        """The folder beside a worktree or clone in which the host keeps its files about it."""
        return checkout.with_name(f"{checkout.name}.host")


def _hash_of(path: Path | str, *, digits: int) -> str:
    return hashlib.sha256(os.fsencode(path)).hexdigest()[:digits]
