"""Moves the unsent posts of one turn to another place."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from gateway.model.chat import Place, Post
from gateway.store import marks, outbox
from gateway.store.outbox import Delivery, Operation, Route
from gateway.store.sql import Sql


def take(
    db: Sql, owner: str, refused: Delivery, place: Place, route: Route, preface: Sequence[Delivery]
) -> None:
    """Move the refused post, and its turn's later ones, to `place`, behind the preface.

    They join the end of that place's queue, whose first post may be on its way already. They keep
    their keys, so edits of a card follow it there.
    """
    waiting = outbox.all_in(db, owner, refused.queue_key)
    keys = {each.key for each in waiting if _is_post_of(each, route.turn_id)}
    moving = [each for each in waiting if each.key in keys]
    for delivery in moving:
        outbox.settle(db, delivery, None)

    # The preface of an earlier detour goes no further.
    moved = [
        replace(each, queue_key=place.key, place=place, post=_for(place, each), route=route)
        for each in moving
        if not (each.route and each.route.is_preface)
    ]
    as_preface = replace(route, is_preface=True)
    outbox.add(db, owner, [*(replace(each, route=as_preface) for each in preface), *moved])
    marks.add(db, _mark(route.turn_id, place))


def has_led_to(db: Sql, turn_id: int, place: Place) -> bool:
    """Whether posts of the turn were moved to this channel or DM."""
    return marks.exists(db, _mark(turn_id, place))


def _is_post_of(delivery: Delivery, turn_id: int) -> bool:
    route = delivery.route
    return delivery.operation is Operation.POST and route is not None and route.turn_id == turn_id


def _for(place: Place, delivery: Delivery) -> Post:
    """The post for its new place: it replies to nothing, and in a DM it notifies nobody else."""
    post = replace(delivery.post, reply_to="", private_to="")
    return post if place.parent == delivery.place.parent else replace(post, also_notify=())


def _mark(turn_id: int, place: Place) -> str:
    return f"detour:{turn_id}:{place.parent.key}"
