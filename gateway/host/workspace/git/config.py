"""Reads git's settings, and gives git more of them through its environment."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterable

from gateway.host.workspace.git.repo import Repo

Setting = tuple[str, str]  # a key of git's config, and one of its values

PARAMETERS_VARIABLE = "GIT_CONFIG_PARAMETERS"


async def read_settings(repo: Repo) -> list[Setting]:
    """Every setting that is in effect in the repository, in the order in which git reads them."""
    listing = os.fsdecode(await repo.git("config", "--list", "-z"))
    settings = []
    for entry in filter(None, listing.split("\0")):
        key, has_value, value = entry.partition("\n")
        settings.append((key, value if has_value else "true"))
    return settings


def config_variables(settings: Collection[Setting]) -> dict[str, str]:
    """The variables that give git these settings. Unlike `-c`, they show no token in `ps`."""
    variables = {"GIT_CONFIG_COUNT": str(len(settings))}
    for number, (key, value) in enumerate(settings):
        variables[f"GIT_CONFIG_KEY_{number}"] = key
        variables[f"GIT_CONFIG_VALUE_{number}"] = value
    return variables


def config_parameters(settings: Iterable[Setting], *, after: str = "") -> dict[str, str]:
    """As `config_variables`, but all in one variable. `after` is a value that it has already."""
    added = [_quoted(f"{key}={value}") for key, value in settings]
    return {PARAMETERS_VARIABLE: " ".join([after, *added]).strip()}


def _quoted(text: str) -> str:
    """Git reads only single quotes, so `shlex.quote` would not do."""
    return "'" + text.replace("'", r"'\''") + "'"
