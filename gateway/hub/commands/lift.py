"""`!lift`: an admin lifts one daily budget for the rest of the day."""

from __future__ import annotations

import re

from gateway.hub.arguments import words
from gateway.hub.commands.invocation import Invocation
from gateway.hub.errors import Rejected
from gateway.hub.look_ups import name_of_person
from gateway.hub.policy import budgets
from gateway.model.chat import Reply
from gateway.text import code, plain

_CHAT_ID = re.compile(r"\b[A-Z0-9]{5,}\b")  # alone, or inside the markup of a mention


async def lift(invocation: Invocation) -> Reply:
    await invocation.require_admin("lift a budget")
    key = _budget_key(invocation)
    await invocation.db.write(budgets.lift, key, invocation.person.id)
    return Reply(f"Lifted until 00:00 UTC: the daily budget of {await _owner_of(invocation, key)}.")


async def _owner_of(invocation: Invocation, budget_key: str) -> str:
    """An id that names no person is repeated, so that a mistake in it can be seen."""
    place = invocation.turn.place
    if budget_key == budgets.INSTALL:
        return "this install"
    if budget_key == place.channel:
        return "this channel"
    name = await name_of_person(invocation.tools.context, budget_key, place)
    return plain(name) if name else code(budget_key)


def _budget_key(invocation: Invocation) -> str:
    typed = words(invocation.turn.text)
    word = typed[0] if typed else ""
    keys = {
        "install": budgets.INSTALL,
        "channel": invocation.turn.place.channel,
        "me": invocation.person.id,
    }
    if word.lower() in keys:
        return keys[word.lower()]
    if chat_id := _CHAT_ID.search(word):
        return chat_id[0]
    raise Rejected("Say which: `!lift install`, `!lift channel`, or mention a person.")
