"""Says where a schedule posts that it will not run, and why."""

from __future__ import annotations

from dataclasses import replace

from backends.text import paragraphs
from gateway.hub.context import HubContext
from gateway.hub.output import posts
from gateway.model.actions import Action, Verb
from gateway.model.chat import Button, Reply
from gateway.model.schedule import Schedule
from gateway.store import outbox
from gateway.store.sql import Sql
from gateway.text import escaped, plain


def notice(label: str, schedule: Schedule, because: str) -> Reply:
    """`because` is a sentence of plain text."""
    return Reply(paragraphs(f"**{label}:** {plain(schedule.title)}", escaped(because)))


def notice_of_pause(schedule: Schedule, because: str) -> Reply:
    resume = Button("Resume", Action(Verb.RESUME_SCHEDULE, schedule.id).encode(), "primary")
    return replace(notice("Paused", schedule, because), buttons=(resume,))


def post_notice(db: Sql, context: HubContext, schedule: Schedule, reply: Reply) -> None:
    if schedule.place.platform in context.platforms:  # its token may have gone during a run
        outbox.add(db, context.owner, posts.for_place(context, schedule.place, reply))
