"""Stores a turn's requester's name and its readable text, for `threadhand status` and the audit.

Those reports cannot ask a platform. A run stores both by itself, so this matters only for a turn
that waits, is refused, or needs no run.
"""

from __future__ import annotations

import structlog

from gateway.hub.context import HubContext
from gateway.hub.look_ups import if_it_answers
from gateway.model.turn import Turn
from gateway.store import labels
from gateway.store.errors import StoreError

_DELAY_SECONDS = 1

log = structlog.get_logger()


async def label_soon(context: HubContext, turn: Turn) -> None:
    await context.clock.sleep(_DELAY_SECONDS)
    try:
        await _label(context, turn)
    except StoreError:
        raise
    except Exception as error:  # the reports then show an id
        log.info("turn not labelled", turn=turn.tag, error=repr(error))


async def _label(context: HubContext, turn: Turn) -> None:
    lacking = await context.db.read(labels.lacking, turn)
    if not lacking.name and not lacking.text:
        return
    platform = context.platform_of(turn.place)
    name = request = ""
    if lacking.name:
        person = await if_it_answers(context, platform.person(turn.requester, turn.place))
        name = person.name if person else ""
    if lacking.text:
        request = await if_it_answers(context, platform.readable(lacking.text, turn.place)) or ""
    if name or request != lacking.text:
        await context.db.write(labels.fill_in, turn, name, lacking.text, request)
