"""A channel's `watch` in CONFIG_FILE."""

from __future__ import annotations

from backends.types import Access
from gateway.settings import types
from gateway.settings.section import Section


class WatchSection(Section):
    senders: types.Ids
    match: str = ""
    prompt: str
    run_as: str
    access: types.AccessLevel = Access.READ_ONLY
    tools: types.AllowRules = ()
