import pytest

from gateway.chat.transfers import save_download
from gateway.model.chat import FileRef
from gateway.model.chat_errors import ChatError, Refused

SMALL = FileRef(id="1", name="small.bin", size=1)


async def test_a_download_ends_at_the_limit_whatever_size_was_announced(tmp_path):
    sent = 0

    async def endless():
        nonlocal sent
        while True:
            sent += 1
            yield bytes(2**20)

    with pytest.raises(Refused, match="25 MiB"):
        await save_download(SMALL, endless(), tmp_path / "file")
    assert sent == 26 and not list(tmp_path.iterdir())


async def test_a_download_that_breaks_off_leaves_nothing(tmp_path):
    async def broken():
        yield b"half"
        raise ChatError("reset")

    with pytest.raises(ChatError, match="reset"):
        await save_download(SMALL, broken(), tmp_path / "file")
    assert not list(tmp_path.iterdir())
