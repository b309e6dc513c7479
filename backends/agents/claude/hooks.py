"""Whether Claude Code could change a file, once it is prompted, before it has asked us."""

from __future__ import annotations

from collections.abc import Collection

from backends.agents.claude.environment import config_folder
from backends.agents.claude.repository_code import hook_settings
from backends.agents.claude.user_files import MANAGED_SETTINGS
from backends.cli.call_access import consults_us
from backends.cli.json_settings import operators_json
from backends.cli.project import may_contain, project_files
from backends.cli.records import Json
from backends.cli.spec import LaunchContext
from backends.repository.denials import LOCAL_SETTINGS, SHARED_SETTINGS
from backends.types import Access

_KEYS_THAT_BRING_HOOKS = ("hooks", "enabledPlugins")
_SKILL_TOOL = "Skill"  # a skill can bring hooks, which stay for the rest of the session


def may_write_unasked(context: LaunchContext, tools_called: Collection[str]) -> bool:
    """It asks about every tool call, unless the operator chose a mode. Hooks ask nobody."""
    if not consults_us(context) or _organisation_has_hooks():
        return True
    is_full = context.request.access is Access.FULL
    if not is_full and hook_settings(context).get("disableAllHooks"):
        return False
    user_settings = operators_json(config_folder(context.env) / "settings.json")
    return (
        _SKILL_TOOL in tools_called
        or _brings_hooks(user_settings)
        or _repository_has_hooks(context)
    )


def _organisation_has_hooks() -> bool:
    """We cannot switch these off."""
    files = [MANAGED_SETTINGS, *MANAGED_SETTINGS.with_suffix(".d").glob("*.json")]
    return any(_brings_hooks(operators_json(path)) for path in files)


def _repository_has_hooks(context: LaunchContext) -> bool:
    any_key = "|".join(_KEYS_THAT_BRING_HOOKS)
    files = project_files(context, (SHARED_SETTINGS, LOCAL_SETTINGS))
    return any(may_contain(context, path, any_key) for path in files)


def _brings_hooks(settings: Json) -> bool:
    return any(settings.get(key) for key in _KEYS_THAT_BRING_HOOKS)
