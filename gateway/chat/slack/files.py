"""Files to and from Slack."""

from __future__ import annotations

from http import HTTPStatus
from pathlib import Path

import aiohttp
from yarl import URL

from gateway.chat.slack import transcripts
from gateway.chat.slack.api import SlackApi, network_errors, retry_later
from gateway.chat.slack.inbound import to_file_ref
from gateway.chat.slack.payloads import SlackFile
from gateway.chat.transfers import check_size, open_for_upload, save_download
from gateway.model.chat import FileRef
from gateway.model.chat_errors import ChatError, Refused
from gateway.model.runner import File

_TIMEOUT = aiohttp.ClientTimeout(total=300, sock_connect=30, sock_read=60)
_SLACK_DOMAINS = (".slack.com", ".slack-gov.com")
_CANVAS_MARK = b"quip-canvas-content"  # the class of its outermost element
_CANVAS_MARK_WITHIN = 4096


def may_see_token(address: str, api_url: str) -> bool:
    """Whether a file's address is Slack's own. Slack also lists files that live elsewhere."""
    try:
        url = URL(address)
        api = URL(api_url)
        if (url.scheme, url.host, url.port) == (api.scheme, api.host, api.port):
            return True
        return url.scheme == "https" and f".{url.host}".endswith(_SLACK_DOMAINS)
    except ValueError:
        return False


async def download(api: SlackApi, file: FileRef, path: Path) -> File:
    if not file.url and transcripts.is_transcript(file):
        file = await transcripts.with_address(api, file)
    elif not file.url:  # in a shared channel, the event carries only the id
        answer = await api.get("files.info", file=file.id)
        file = to_file_ref(SlackFile.read(answer["file"]))
    check_size(file, file.size)
    if not may_see_token(file.url, api.url):
        raise Refused(f"{file.name} is not stored in Slack. Upload the file itself.")

    # aiohttp drops this header when a redirect leaves the host.
    headers = {"Authorization": f"Bearer {api.bot_token}"}
    with network_errors("download"):
        async with api.session.get(
            file.url, headers=headers, proxy=api.client.proxy, timeout=_TIMEOUT
        ) as response:
            _raise_if_temporary(response)
            if response.status in (HTTPStatus.NOT_FOUND, HTTPStatus.GONE):
                raise Refused(f"{file.name} is no longer in Slack. Upload it again.")
            if response.status != HTTPStatus.OK:
                raise _withheld(file)
            saved = await save_download(file, response.content.iter_any(), path)

    may_be_sign_in_page = response.content_type == "text/html" and saved.size != file.size
    if may_be_sign_in_page and not _is_canvas(path):
        path.unlink()
        raise _withheld(file)
    return saved


async def upload(api: SlackApi, file: File) -> str:
    """Hand Slack the file's content, and return its id. Nobody sees it until it is shared."""
    if not file.size:
        raise Refused("it is empty, and Slack takes no empty file")

    with open_for_upload(file) as content:
        slot = await api.get("files.getUploadURLExternal", filename=file.name, length=file.size)
        with network_errors("upload"):
            async with api.session.post(
                slot["upload_url"], data=content, proxy=api.client.proxy, timeout=_TIMEOUT
            ) as response:
                _raise_if_temporary(response)
                response.raise_for_status()
    return str(slot["file_id"])


def _is_canvas(path: Path) -> bool:
    with path.open("rb") as content:
        return _CANVAS_MARK in content.read(_CANVAS_MARK_WITHIN)


def _withheld(file: FileRef) -> Refused:
    return Refused(
        f"Slack did not hand over {file.name}. Share it with this channel. If it is shared "
        "already, add the files:read scope to the Slack app and reinstall it."
    )


def _raise_if_temporary(response: aiohttp.ClientResponse) -> None:
    if response.status == HTTPStatus.TOO_MANY_REQUESTS:
        raise retry_later(response.headers.get("Retry-After"))
    if response.status >= HTTPStatus.INTERNAL_SERVER_ERROR:
        raise ChatError(f"Slack's file server answered HTTP {response.status}")
