"""Downloads the files that are attached to messages."""

from http import HTTPStatus
from pathlib import Path

import aiohttp
import discord

from gateway.chat.discord.directory import DiscordDirectory
from gateway.chat.discord.inbound import MessageReader
from gateway.chat.discord.proxy import proxy_to
from gateway.chat.transfers import check_size, save_download
from gateway.model.chat import FileRef, Message
from gateway.model.chat_errors import Refused
from gateway.model.runner import File
from gateway.spool import open_file

_SNIFFED_BYTES = 99
_EXPIRED = (HTTPStatus.FORBIDDEN, HTTPStatus.NOT_FOUND)


class DiscordFiles:
    """Fetches an attachment, even if its address has expired."""

    def __init__(self, directory: DiscordDirectory, reader: MessageReader) -> None:
        self._directory = directory
        self._reader = reader

    async def download(self, message: Message, file: FileRef, path: Path) -> File:
        check_size(file, file.size)
        try:
            saved = await self._fetch(file.url, file, path)
        except discord.HTTPException as error:
            if error.status not in _EXPIRED:
                raise
            saved = await self._fetch(await self._fresh_url(message, file), file, path)
        # The size alone proves nothing: Discord may serve an image without its metadata.
        if saved.size != file.size and _is_web_page(saved):
            path.unlink()
            raise Refused(f"Discord sent a web page in place of {file.name}; attach it again")
        return saved

    async def _fetch(self, url: str, file: FileRef, path: Path) -> File:
        """discord.py's own `get_from_cdn` reads a whole file into memory, whatever its size."""
        proxy, proxy_auth = proxy_to(url)
        async with (
            aiohttp.ClientSession(proxy=proxy, proxy_auth=proxy_auth) as session,
            session.get(url) as response,
        ):
            if response.status != HTTPStatus.OK:
                raise discord.HTTPException(response, "cannot fetch the file")
            return await save_download(file, response.content.iter_any(), path)

    async def _fresh_url(self, message: Message, file: FileRef) -> str:
        """A file's address is signed and expires. Reading its message again renews it."""
        handle = await self._directory.partial_message(message.place, message.id)
        for fresh in self._reader.files(await handle.fetch()):
            if fresh.id == file.id:
                return fresh.url
        raise Refused(f"{file.name} was removed from the message")


def _is_web_page(file: File) -> bool:
    with open_file(file) as content:
        return content.read(_SNIFFED_BYTES).lstrip().lower().startswith((b"<!doc", b"<html"))
