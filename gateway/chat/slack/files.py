"""Files to and from Slack."""

from __future__ import annotations

import io
import json
from http import HTTPStatus

import aiohttp
from yarl import URL

from gateway.chat.slack.api import Json, SlackApi, network_errors, retry_later
from gateway.chat.slack.inbound import to_file_ref
from gateway.model.chat import MAX_FILE_BYTES, MAX_FILE_MIB, ChatError, FileRef, Place, Refused
from gateway.model.runner import File

_TIMEOUT = aiohttp.ClientTimeout(total=300, sock_connect=30, sock_read=60)
_SLACK_DOMAINS = (".slack.com", ".slack-gov.com")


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


async def download(api: SlackApi, file: FileRef) -> File:
    if not file.url:  # in a shared channel, the event carries only the id
        answer = await api.get("files.info", file=file.id)
        file = to_file_ref(answer["file"])
    if file.size > MAX_FILE_BYTES:
        raise _too_large(file)
    if not may_see_token(file.url, api.url):
        raise Refused(f"{file.name} is not stored in Slack. Upload the file itself.")

    # aiohttp drops this header when a redirect leaves the host.
    headers = {"Authorization": f"Bearer {api.bot_token}"}
    with network_errors("download"):
        async with api.session.get(
            file.url, headers=headers, proxy=api.client.proxy, timeout=_TIMEOUT
        ) as response:
            _raise_if_temporary(response)
            data = await _read_within_limit(response, file)

    if response.status in (HTTPStatus.NOT_FOUND, HTTPStatus.GONE):
        raise Refused(f"{file.name} is no longer in Slack. Upload it again.")
    is_sign_in_page = response.content_type == "text/html" and len(data) != file.size
    if is_sign_in_page or response.status != HTTPStatus.OK:
        raise Refused(
            f"Slack did not hand over {file.name}. "
            "Add the files:read scope to the Slack app and reinstall it."
        )
    return File(file.name, data, file.media_type)


async def upload(api: SlackApi, place: Place, file: File, caption: list[Json]) -> str:
    """Share a file, and return its id: Slack does not say which message holds it."""
    if not file.data:
        raise Refused("it is empty, and Slack takes no empty file")

    slot = await api.get("files.getUploadURLExternal", filename=file.name, length=len(file.data))
    with network_errors("upload"):
        async with api.session.post(
            slot["upload_url"], data=io.BytesIO(file.data), proxy=api.client.proxy, timeout=_TIMEOUT
        ) as response:
            _raise_if_temporary(response)
            response.raise_for_status()

    share = {
        "files": json.dumps([{"id": slot["file_id"], "title": file.name}]),
        "channel_id": place.channel,
        "blocks": json.dumps(caption),
    }
    if place.thread:
        share["thread_ts"] = place.thread
    await api.get("files.completeUploadExternal", **share)
    return str(slot["file_id"])


async def _read_within_limit(response: aiohttp.ClientResponse, file: FileRef) -> bytes:
    data = bytearray()
    async for chunk in response.content.iter_any():
        data += chunk
        if len(data) > MAX_FILE_BYTES:
            raise _too_large(file)
    return bytes(data)


def _too_large(file: FileRef) -> Refused:
    return Refused(f"{file.name} is larger than the limit of {MAX_FILE_MIB} MiB.")


def _raise_if_temporary(response: aiohttp.ClientResponse) -> None:
    if response.status == HTTPStatus.TOO_MANY_REQUESTS:
        raise retry_later(response.headers.get("Retry-After"))
    if response.status >= HTTPStatus.INTERNAL_SERVER_ERROR:
        raise ChatError(f"Slack's file server answered HTTP {response.status}")
