"""The small file system that holds each DATA_DIR."""

import errno
import os
import shutil


class Disk:
    def __init__(self, folder):
        self.folder = folder
        self._filler = folder / "filler"

    @property
    def is_own(self):
        """If not, it is the machine's disk, which must never be filled."""
        return self.folder.is_mount()

    @property
    def is_filled(self):
        return self._filler.exists()

    def fill(self):
        """To the last byte. Call it again to take what has been freed since."""
        assert self.is_own
        with self._filler.open("ab") as filler:
            while free := shutil.disk_usage(self.folder).free:
                try:
                    os.posix_fallocate(filler.fileno(), self._filler.stat().st_size, free)
                except OSError as error:
                    if error.errno != errno.ENOSPC:  # a daemon took some of the room first
                        raise

    def empty(self):
        self._filler.unlink(missing_ok=True)

    def save(self, copy):
        """The file system ends with the run."""
        if self.is_own:
            self.empty()
            shutil.copytree(self.folder, copy, symlinks=True, ignore_dangling_symlinks=True)
