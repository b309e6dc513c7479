"""Downloads the files that are attached to messages."""

import discord

from gateway.chat.discord.client import DiscordClient
from gateway.chat.discord.directory import DiscordDirectory
from gateway.chat.discord.inbound import MessageReader
from gateway.model.chat import MAX_FILE_BYTES, MAX_FILE_MIB, FileRef, Message, Refused
from gateway.model.runner import File

_SNIFFED_BYTES = 99


class DiscordFiles:
    """Fetches an attachment, even if its address has expired."""

    def __init__(
        self, client: DiscordClient, directory: DiscordDirectory, reader: MessageReader
    ) -> None:
        self._client = client
        self._directory = directory
        self._reader = reader

    async def download(self, message: Message, file: FileRef) -> File:
        if file.size > MAX_FILE_BYTES:
            raise _too_large(file)
        try:
            data = await self._client.http.get_from_cdn(file.url)
        except (discord.NotFound, discord.Forbidden):
            data = await self._client.http.get_from_cdn(await self._fresh_url(message, file))
        if len(data) > MAX_FILE_BYTES:
            raise _too_large(file)
        # The size alone proves nothing: Discord may serve an image without its metadata.
        if len(data) != file.size and _is_web_page(data):
            raise Refused(f"Discord sent a web page in place of {file.name}; attach it again")
        return File(file.name, data, file.media_type)

    async def _fresh_url(self, message: Message, file: FileRef) -> str:
        """A file's address is signed and expires. Reading its message again renews it."""
        handle = await self._directory.partial_message(message.place, message.id)
        for fresh in self._reader.files(await handle.fetch()):
            if fresh.id == file.id:
                return fresh.url
        raise Refused(f"{file.name} was removed from the message")


def _too_large(file: FileRef) -> Refused:
    return Refused(f"{file.name} is above the limit of {MAX_FILE_MIB} MiB")


def _is_web_page(data: bytes) -> bool:
    return data[:_SNIFFED_BYTES].lstrip().lower().startswith((b"<!doc", b"<html"))
