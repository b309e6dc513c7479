"""Files in the spool, for tests that care about their content."""

import shutil
import tempfile
from pathlib import Path

from gateway.model.runner import File
from gateway.spool import SpoolWriter, open_file


def in_memory(file):
    with open_file(file) as content:
        return File(file.name, content.read(), file.media_type)


def spooled(spool, file, run_id="run"):
    with SpoolWriter(spool.new_path(run_id)) as writer:
        writer.write(file.data)
    return writer.as_file(file.name, file.media_type)


def files_in(spool):
    return sorted(path.read_bytes() for path in spool.folder.glob("*"))


def leave_free(monkeypatch, mib):
    """From now on every disk reports so much free space."""
    usage = shutil.disk_usage("/")._replace(total=2**40, free=mib * 2**20)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)


async def downloaded(platform, message, reference):
    """Also checks that the file went to disk, and that a failure left nothing there."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "download")
        try:
            file = await platform.download(message, reference, path)
        except Exception:
            assert not path.exists()
            raise
        assert (file.path, file.data) == (str(path), b"")
        return in_memory(file)
