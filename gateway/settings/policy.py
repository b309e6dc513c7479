"""What holds in one channel: its section of CONFIG_FILE, laid over the variables."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from backends.text import paragraphs
from backends.types import Access
from gateway.model.runner import Constraints
from gateway.settings.config_file import ChannelSection, ContractSection, path_in_config
from gateway.settings.errors import SettingsError
from gateway.settings.text_files import read_text
from gateway.settings.variables import Variables

T = TypeVar("T")


@dataclass(frozen=True, kw_only=True)
class ChannelPolicy:
    workspace: Path | None  # None: the host's default
    backend: str
    allowed_backends: tuple[str, ...]
    fallbacks: tuple[str, ...]
    access: Access
    constraints: Constraints
    check_command: str
    system_prompt: str
    approvers: tuple[str, ...]  # empty: the allowed users
    budget_daily_usd: float | None  # the channel's own, beside the install's


def build_policy(
    variables: Variables, section: ChannelSection, shared_prompt: str
) -> ChannelPolicy:
    """Raises `SettingsError` with one problem, which starts with a key of the section."""
    backend = section.backend or variables.agent_backend
    if section.allowed_backends and backend not in section.allowed_backends:
        raise SettingsError(f"allowed_backends: lacks {backend}, the channel's own backend.")

    fallbacks = _unless_unset(section.fallbacks, variables.backend_fallbacks)
    allowed = section.allowed_backends or variables.allowed_backends or fallbacks
    for name in section.fallbacks or ():
        if name not in allowed:
            raise SettingsError(f"fallbacks: {name} is not among the allowed backends.")

    workspace = variables.workspace_dir
    if section.workspace:
        workspace = path_in_config(variables.config_file, section.workspace)

    return ChannelPolicy(
        workspace=workspace,
        backend=backend,
        allowed_backends=tuple(dict.fromkeys((backend, *allowed))),
        fallbacks=tuple(name for name in fallbacks if name in allowed and name != backend),
        access=section.access or variables.agent_access,
        constraints=_constraints(variables, section.contract),
        check_command=_unless_unset(section.contract.check_command, variables.check_command),
        system_prompt=paragraphs(shared_prompt, _channel_prompt(variables, section)),
        approvers=section.approvers or variables.approvers,
        budget_daily_usd=section.budget,
    )


def _constraints(variables: Variables, contract: ContractSection) -> Constraints:
    """A channel adds to the forbidden globs, and replaces each of the other limits."""
    return Constraints(
        allowed_globs=contract.allowed_globs or variables.allowed_globs,
        forbidden_globs=variables.forbidden_globs + contract.forbidden_globs,
        max_changed_files=_unless_unset(contract.max_changed_files, variables.max_changed_files),
        max_diff_bytes=_unless_unset(contract.max_diff_bytes, variables.max_diff_bytes),
    )


def _channel_prompt(variables: Variables, section: ChannelSection) -> str:
    inline = section.system_prompt or ""
    from_file = ""
    if section.system_prompt_file:
        try:
            from_file = read_text(path_in_config(variables.config_file, section.system_prompt_file))
        except SettingsError as error:
            raise SettingsError(f"system_prompt_file: {error}") from None
    return paragraphs(inline.strip(), from_file.strip())


def _unless_unset(channels_own: T | None, general: T) -> T:
    """Unlike `or`, this lets a channel choose 0, an empty list or an empty command."""
    return general if channels_own is None else channels_own
