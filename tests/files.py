"""Files in the spool, for tests that care about their content."""

import tempfile
from pathlib import Path

from gateway.model.runner import File
from gateway.spool import open_file


def in_memory(file):
    with open_file(file) as content:
        return File(file.name, content.read(), file.media_type)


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
