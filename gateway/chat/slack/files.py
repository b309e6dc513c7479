"""Files to and from Slack."""

from __future__ import annotations

import io
import json

import aiohttp
from yarl import URL

from gateway.chat.slack.api import Json, SlackApi, network, retry_later
from gateway.chat.slack.inbound import file_ref
from gateway.model.chat import MAX_FILE_BYTES, ChatError, FileRef, Place, Refused
from gateway.model.runner import File

_TIMEOUT = aiohttp.ClientTimeout(total=300, sock_connect=30, sock_read=60)
_SLACK_DOMAINS = (".slack.com", ".slack-gov.com")


def may_see_token(address: str, api_url: str) -> bool:
    """A file's address can be anyone's: Slack also lists files that live elsewhere."""
    try:
        url, api = URL(address), URL(api_url)
        if (url.scheme, url.host, url.port) == (api.scheme, api.host, api.port):
            return True
        return url.scheme == "https" and f".{url.host}".endswith(_SLACK_DOMAINS)
    except ValueError:
        return False


async def download(api: SlackApi, file: FileRef) -> File:
    if not file.url:  # in a shared channel, the event carries only the id
        file = file_ref((await api.get("files.info", file=file.id))["file"])
    too_big = Refused(f"{file.name} is larger than the limit of {MAX_FILE_BYTES // 2**20} MiB.")
    if file.size > MAX_FILE_BYTES:
        raise too_big
    if not may_see_token(file.url, api.url):
        raise Refused(f"{file.name} is not stored in Slack. Upload the file itself.")

    data = bytearray()
    with network("download"):
        # aiohttp drops this header when a redirect leaves the host.
        headers = {"Authorization": f"Bearer {api.bot_token}"}
        async with api.session.get(
            file.url, headers=headers, proxy=api.client.proxy, timeout=_TIMEOUT
        ) as response:
            _check(response)
            async for chunk in response.content.iter_any():
                data += chunk
                if len(data) > MAX_FILE_BYTES:
                    raise too_big
    if response.status in (404, 410):
        raise Refused(f"{file.name} is no longer in Slack. Upload it again.")
    sign_in_page = response.content_type == "text/html" and len(data) != file.size
    if sign_in_page or response.status != 200:
        raise Refused(
            f"Slack did not hand over {file.name}. "
            "Add the files:read scope to the Slack app and reinstall it."
        )
    return File(file.name, bytes(data), file.media_type)


async def upload(api: SlackApi, place: Place, file: File, caption: list[Json]) -> str:
    """Returns the file's id: Slack does not say which message shares it."""
    slot = await api.get("files.getUploadURLExternal", filename=file.name, length=len(file.data))
    with network("upload"):
        async with api.session.post(
            slot["upload_url"], data=io.BytesIO(file.data), proxy=api.client.proxy, timeout=_TIMEOUT
        ) as response:
            _check(response)
            response.raise_for_status()
    await api.get(
        "files.completeUploadExternal",
        files=json.dumps([{"id": slot["file_id"], "title": file.name}]),
        channel_id=place.channel,
        blocks=json.dumps(caption),
        **({"thread_ts": place.thread} if place.thread else {}),
    )
    return str(slot["file_id"])


def _check(response: aiohttp.ClientResponse) -> None:
    if response.status == 429:
        raise retry_later(response.headers.get("Retry-After"))
    if response.status >= 500:
        raise ChatError(f"Slack's file server answered HTTP {response.status}")
