"""Keeps one copy of a large saved file, however many conversations have saved it.

Each of them gets a hard link, in a folder that its sandbox shows read-only. It gets one only for
contents that it has saved itself, so knowing an object's id is not enough to read another's.
"""

from __future__ import annotations

import hashlib
import os
import tempfile
import zlib
from contextlib import suppress
from pathlib import Path
from typing import IO

import structlog

from backends.beneath import open_beneath, remove_beneath
from gateway.host.layout import DataLayout
from gateway.host.workspace.changes.change import MAX_SAVED_BYTES

log = structlog.get_logger()

MIN_SHARED_BYTES = 256 * 2**10
_MAX_OBJECT_BYTES = 2 * MAX_SAVED_BYTES
_CHUNK_BYTES = 2**16
_HASH_BY_ID_LENGTH = {40: "sha1", 64: "sha256"}


class SharedContents:
    """One conversation's links, laid out as git's loose objects are. Every method blocks."""

    def __init__(self, layout: DataLayout, conversation: str) -> None:
        self.folder = layout.shared_objects(conversation)
        self._links = self.folder / "objects"
        self._pool = layout.shared_pool

    def renew(self, object_id: str) -> bool:
        """Return whether the conversation has this object. If so, it is not pruned for a while."""
        try:
            os.utime(_object_path(self._links, object_id))
        except OSError:
            return False
        return True

    def take_over(self, objects: Path, object_id: str) -> None:
        """Try to replace the conversation's own copy in `objects` by a link to the shared one."""
        own_copy = _object_path(objects, object_id)
        link = _object_path(self._links, object_id)
        try:
            with open_beneath(objects, own_copy) as source:
                if not self._add_to_pool(source, object_id):
                    return
            link.parent.mkdir(parents=True, exist_ok=True)
            with suppress(FileExistsError):
                os.link(self._pool / object_id, link)
            os.utime(link)
            remove_beneath(objects, own_copy)
        except FileNotFoundError:  # git wrote none, since the repository has the object
            return
        except (OSError, zlib.error) as error:
            log.warning("a saved file is not shared", object=object_id, error=str(error))

    def _add_to_pool(self, source: IO[bytes], object_id: str) -> bool:
        """Copy an object into the pool. Return False if its contents do not match its id.

        An agent's git filter may have written the source, or still be writing it. So it is our own
        copy that is checked.
        """
        self._pool.mkdir(parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=self._pool) as draft:
            if _copy_and_hash(source, draft, _HASH_BY_ID_LENGTH[len(object_id)]) != object_id:
                return False
            draft.flush()
            os.fchmod(draft.fileno(), 0o444)
            if not (self._pool / object_id).exists():
                os.fsync(draft.fileno())
                with suppress(FileExistsError):
                    os.link(draft.name, self._pool / object_id)
        return True


def _object_path(objects: Path, object_id: str) -> Path:
    return objects / object_id[:2] / object_id[2:]


def _copy_and_hash(source: IO[bytes], target: IO[bytes], algorithm: str) -> str:
    """Return the id of the loose object that was copied. Empty if git would not read it as one."""
    digest = hashlib.new(algorithm)
    stream = zlib.decompressobj()
    size = 0
    while chunk := source.read(_CHUNK_BYTES):
        target.write(chunk)
        contents = stream.decompress(chunk)
        digest.update(contents)
        size += len(contents)
        if max(size, target.tell()) > _MAX_OBJECT_BYTES or stream.unused_data:
            return ""
    return digest.hexdigest() if stream.eof else ""
