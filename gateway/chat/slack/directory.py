"""Who and what Slack's ids stand for."""

from __future__ import annotations

import asyncio
import re
import time
from contextlib import suppress

import structlog

from gateway.chat.slack.api import Json, SlackApi, SlackRefused
from gateway.chat.slack.inbound import BotIdentity
from gateway.model.chat import ChatError, Fatal, Person

log = structlog.get_logger()

_FRESH_SECONDS = 60.0
_MAX_LOOKUPS = 50  # for one text; further mentions keep their ids
_TOKEN = re.compile(r"<([^<>|\s]+)(?:\|([^<>]*))?>")
_NOT_A_MEMBER = ("deleted", "is_restricted", "is_ultra_restricted", "is_stranger")


class SlackDirectory:
    def __init__(self, api: SlackApi) -> None:
        self._api = api
        self._lookups: dict[str, tuple[float, asyncio.Task[Json]]] = {}  # oldest first

    async def close(self) -> None:
        tasks = [task for _, task in self._lookups.values()]
        self._lookups.clear()
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    async def person(self, user: str, me: BotIdentity) -> Person:
        """Someone whom Slack will not describe counts as an outsider."""
        groups, profile = self._groups(), self._lookup("users.info", user=user)
        info = (await asyncio.shield(profile)).get("user", {})
        enterprise = (info.get("enterprise_user") or {}).get("enterprise_id")
        ours = info.get("team_id") == me.team or (me.enterprise and enterprise == me.enterprise)
        listed = (await asyncio.shield(groups)).get("usergroups", ())
        return Person(
            user,
            _name(info) or user,
            frozenset(group["id"] for group in listed if user in group.get("users", ())),
            outsider=not ours or any(map(info.get, _NOT_A_MEMBER)),
        )

    async def readable(self, text: str) -> str:
        wanted = (t for t, label in _TOKEN.findall(text) if t[0] in "@#!" and not label)
        targets = list(dict.fromkeys(wanted))[:_MAX_LOOKUPS]
        names = dict(zip(targets, await asyncio.gather(*map(self._label, targets)), strict=True))
        text = _TOKEN.sub(lambda token: _shown(token[1], token[2] or names.get(token[1], "")), text)
        return text.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")

    async def _label(self, target: str) -> str:
        # An id in place of a name is no reason to hold up a turn.
        with suppress(ChatError, Fatal):
            if target[0] == "@":
                found = await asyncio.shield(self._lookup("users.info", user=target[1:]))
                return _name(found.get("user", {}))
            if target[0] == "#":
                found = await asyncio.shield(self._lookup("conversations.info", channel=target[1:]))
                return str(found.get("channel", {}).get("name", ""))
            if target.startswith("!subteam^"):
                for group in (await asyncio.shield(self._groups())).get("usergroups", ()):
                    if group["id"] == target.partition("^")[2]:
                        return str(group.get("handle", ""))
        return ""

    def _groups(self) -> asyncio.Task[Json]:
        return self._lookup("usergroups.list", include_users="true")

    def _lookup(self, method: str, **params: str) -> asyncio.Task[Json]:
        """One request serves everyone who asks within a minute, unless it fails."""
        now, key = time.monotonic(), " ".join((method, *params.values()))
        while self._lookups and self._lookups[oldest := next(iter(self._lookups))][0] < now:
            del self._lookups[oldest]
        if key not in self._lookups:
            task = asyncio.create_task(self._fetch(method, params))
            task.add_done_callback(lambda _: self._forget_failure(key, task))
            self._lookups[key] = (now + _FRESH_SECONDS, task)
        return self._lookups[key][1]

    def _forget_failure(self, key: str, task: asyncio.Task[Json]) -> None:
        if task.cancelled() or task.exception():
            self._lookups.pop(key, None)

    async def _fetch(self, method: str, params: dict[str, str]) -> Json:
        try:
            return await self._api.get(method, **params)
        except SlackRefused as error:
            if method == "users.info" and error.code == "missing_scope":
                log.warning("everyone counts as a guest", reason=str(error))
            return {}


def _name(user: Json) -> str:
    profile = user.get("profile") or {}
    return str(profile.get("display_name") or profile.get("real_name") or user.get("name") or "")


def _shown(target: str, label: str) -> str:
    if target[0] in "@#":
        return target[0] + (label or target[1:])
    if target.startswith("!date^"):
        return label
    if target[0] == "!":
        return "@" + (label.removeprefix("@") or target[1:].rpartition("^")[2])
    # Slack makes a link of anything like main.py or an e-mail address.
    if label and target in (label, f"http://{label}", f"mailto:{label}", f"tel:{label}"):
        return label
    return f"[{label}]({target})" if label else target
