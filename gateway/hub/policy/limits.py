"""The access and the scope of one turn. Narrowing acts at once, and widening in its turn."""

from __future__ import annotations

from backends.types import Access
from gateway.model.turn import Turn
from gateway.settings import ChannelPolicy
from gateway.store import limits
from gateway.store.limits import Scope
from gateway.store.sql import Sql


def access_for(db: Sql, turn: Turn, policy: ChannelPolicy) -> Access:
    access = policy.access
    for chosen in limits.access_levels(db, turn):
        access = access.within(chosen)
    return access


def scope_for(db: Sql, turn: Turn) -> Scope:
    scope, *later_scopes = limits.scopes(db, turn)
    for later in later_scopes:
        if _is_plainly_within(later, scope):
            scope = later
    return scope


def _is_plainly_within(inner: Scope, outer: Scope) -> bool:
    """Each inner glob is one of the outer ones, or lies in a folder that they cover whole."""
    if not outer:  # no scope at all
        return True
    if not inner:
        return False
    folders = tuple(glob.removesuffix("**") for glob in outer if glob.endswith("/**"))
    return all(glob in outer or glob.startswith(folders) for glob in inner)
