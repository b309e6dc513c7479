"""Warnings about values that load, but that may not limit what they were meant to."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable, Iterator

from gateway.settings import globs, rules
from gateway.settings.config_file import ContractSection
from gateway.settings.settings import Settings

_LISTS_OF_IDS = ("ALLOWED_USERS", "ALLOWED_CHANNELS", "APPROVERS", "ADMINS")
_LOOKS_LIKE_ID = re.compile(r"\*|[A-Z0-9_]+")  # Slack's are capitals and digits, Discord's digits
_COPY_THE_ID = "looks like a name. Copy the id from Slack or Discord."


def doubts(settings: Settings) -> Iterator[str]:
    """The warnings. They quote values, so the caller must mask them."""
    for variable in _LISTS_OF_IDS:
        yield from _each(variable, getattr(settings, variable.lower()), _doubt_about_id)
    yield from _each("ALLOWED_TOOLS", settings.allowed_tools, _doubt_about_tool)
    yield from _each("DENY_RULES", settings.deny_rules, rules.doubt_about)
    yield from _each("ALLOWED_GLOBS", settings.allowed_globs, globs.doubt_about)
    yield from _each("FORBIDDEN_GLOBS", settings.forbidden_globs, globs.doubt_about)
    yield from _doubts_about_sandbox_paths(settings)
    for doubt in _doubts_about_config_file(settings):
        yield f"CONFIG_FILE: {doubt}"


def _doubts_about_sandbox_paths(settings: Settings) -> Iterator[str]:
    lists = {"SANDBOX_READ": settings.sandbox_read, "SANDBOX_WRITE": settings.sandbox_write}
    for variable, paths in lists.items():
        if paths and settings.sandbox == "off":
            yield f"{variable}: does nothing without a sandbox. Set SANDBOX=bubblewrap."
        else:
            yield from _each(variable, map(str, paths), _doubt_about_path)


def _doubts_about_config_file(settings: Settings) -> Iterator[str]:
    reading = settings.config_reading
    for key in reading.blank_keys:
        if key.startswith(("channels.", "repositories.")):
            yield f"{key}: has no value, so it changes nothing. Give it one, or remove it."
    for channel, section in reading.config.channels.items():
        key = f"channels.{channel}"
        if channel.isalpha():
            yield f"{key}: {_COPY_THE_ID}"
        yield from _each(f"{key}.approvers", section.approvers, _doubt_about_id)
        yield from _doubts_about_contract(key, section.contract)
    for name, repository in reading.config.repositories.items():
        key = f"repositories.{name}"
        yield from _each(f"{key}.users", repository.users, _doubt_about_id)
        yield from _each(f"{key}.approvers", repository.approvers, _doubt_about_id)
        yield from _each(f"{key}.deny_rules", repository.deny_rules, rules.doubt_about)
        yield from _doubts_about_contract(key, repository.contract)


def _doubts_about_contract(key: str, contract: ContractSection) -> Iterator[str]:
    for name in ("allowed_globs", "forbidden_globs"):
        yield from _each(f"{key}.contract.{name}", getattr(contract, name), globs.doubt_about)


def _each(
    setting: str, entries: Iterable[str] | None, doubt_about: Callable[[str], str | None]
) -> Iterator[str]:
    for entry in entries or ():
        if advice := doubt_about(entry):
            yield f"{setting}: {entry!r} {advice}"


def _doubt_about_id(entry: str) -> str | None:
    return None if _LOOKS_LIKE_ID.fullmatch(entry) else _COPY_THE_ID


def _doubt_about_path(entry: str) -> str | None:
    if os.path.exists(entry):
        return None
    return "does not exist. Give whole paths, with no wildcards, and commas between them."


def _doubt_about_tool(entry: str) -> str | None:
    tool, bracket, _ = entry.partition("(")
    if not bracket:
        return None
    return (
        f"offers all of {tool or 'the tool'}, since a pattern does not count here. "
        "Patterns belong in ALLOW_RULES and DENY_RULES."
    )
