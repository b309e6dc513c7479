"""What holds in one channel and repository: their sections of CONFIG_FILE, over the variables.

A key of either replaces the variable of the same meaning. Where both have it, the narrower holds.
"""

from __future__ import annotations

import shlex
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar

from backends.text import paragraphs
from backends.types import Access
from gateway.model.publishing import Repository
from gateway.model.runner import Constraints
from gateway.settings.config_file import ChannelSection, ContractSection, path_in_config
from gateway.settings.errors import SettingsError
from gateway.settings.repositories import NamedRepository
from gateway.settings.text_files import read_text
from gateway.settings.variables import Variables

T = TypeVar("T")


@dataclass(frozen=True)
class RepositoryPeople:
    """Those whom one repository names. An empty list sets no limit."""

    repository: str
    users: tuple[str, ...]
    approvers: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class ChannelPolicy:
    workspace: Path | None  # None: the host's default, or a repository that has a URL
    repository: Repository | None = None
    backend: str
    allowed_backends: tuple[str, ...]
    fallbacks: tuple[str, ...]
    access: Access
    constraints: Constraints
    check_command: str
    system_prompt: str
    approvers: tuple[str, ...]  # empty: the allowed users
    people: tuple[RepositoryPeople, ...] = ()  # one for each repository whose files it reaches
    # The approvers that other channels name for these same files. Empty if this channel names its
    # own for them, or a repository names any.
    approvers_elsewhere: tuple[str, ...] = ()
    budget_daily_usd: float | None  # the channel's own, beside the install's
    servers: tuple[str, ...] | None = None  # of MCP_CONFIG_FILE; None: all of them
    problem: str = ""  # why no turn can run under it, for chat

    @property
    def repository_name(self) -> str:
        return self.repository.name if self.repository else ""


def channel_policy(
    variables: Variables, section: ChannelSection, shared_prompt: str
) -> ChannelPolicy:
    """Before any repository is laid over it.

    Raises `SettingsError` with one problem, which starts with a key of the section.
    """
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
        constraints=_constraints(variables, [section.contract]),
        check_command=_check_command(variables, [section.contract]),
        system_prompt=paragraphs(shared_prompt, _channel_prompt(variables, section)),
        approvers=section.approvers or variables.approvers,
        budget_daily_usd=section.budget,
        servers=section.mcp,
    )


def in_repository(
    policy: ChannelPolicy, variables: Variables, channel: ChannelSection, named: NamedRepository
) -> ChannelPolicy:
    """The channel's policy, for a conversation that works in this repository."""
    own = named.section
    if own.access and not channel.access:
        policy = replace(policy, access=own.access)
    if own.allowed_backends and not channel.allowed_backends:
        policy = replace(policy, allowed_backends=own.allowed_backends)
    contracts = [channel.contract, own.contract]
    policy = replace(
        policy,
        workspace=named.path,
        repository=named.repository,
        constraints=_constraints(variables, contracts),
        check_command=_check_command(variables, contracts),
        system_prompt=paragraphs(policy.system_prompt, (own.system_prompt or "").strip()),
        approvers=channel.approvers or own.approvers or variables.approvers,
    )
    return with_rights_of(policy, named)


def with_rights_of(policy: ChannelPolicy, named: NamedRepository) -> ChannelPolicy:
    """The policy, narrowed to a repository's people, access, backends and servers."""
    own = named.section
    people = RepositoryPeople(named.name, own.users or (), own.approvers or ())
    policy = replace(
        policy,
        access=policy.access.within(own.access or policy.access),
        people=(*policy.people, people),
        servers=_in_both(policy.servers, own.mcp),
    )
    if not own.allowed_backends:
        return policy
    allowed = tuple(name for name in policy.allowed_backends if name in own.allowed_backends)
    if not allowed:
        problem = (
            f"The repository {named.name} allows only {', '.join(own.allowed_backends)}, and this "
            f"channel only {', '.join(policy.allowed_backends)}. "
            "The operator sets both in allowed_backends."
        )
        return replace(policy, problem=problem)
    backend = policy.backend if policy.backend in allowed else allowed[0]
    fallbacks = tuple(name for name in policy.fallbacks if name in allowed and name != backend)
    return replace(policy, backend=backend, allowed_backends=allowed, fallbacks=fallbacks)


def in_lost_repository(policy: ChannelPolicy, name: str) -> ChannelPolicy:
    """For a conversation whose repository CONFIG_FILE no longer names."""
    return replace(
        policy,
        workspace=None,
        repository=Repository(name=name),
        access=Access.NONE,
        problem=(
            f"This conversation works in the repository {name}, which is no longer in CONFIG_FILE. "
            "Its files are kept, and it goes on once the operator has put that back."
        ),
    )


def _constraints(variables: Variables, contracts: Sequence[ContractSection]) -> Constraints:
    """The contracts add to the forbidden globs, and replace each of the other limits."""
    allowed = [each.allowed_globs for each in contracts if each.allowed_globs]
    forbidden = [glob for each in contracts for glob in each.forbidden_globs]
    most_files = [each.max_changed_files for each in contracts]
    most_bytes = [each.max_diff_bytes for each in contracts]
    return Constraints(
        allowed_globs=allowed[0] if allowed else variables.allowed_globs,
        also_allowed_globs=allowed[1] if len(allowed) > 1 else (),
        forbidden_globs=(*variables.forbidden_globs, *forbidden),
        max_changed_files=_lowest(most_files, variables.max_changed_files),
        max_diff_bytes=_lowest(most_bytes, variables.max_diff_bytes),
    )


def _in_both(
    names: tuple[str, ...] | None, others: tuple[str, ...] | None
) -> tuple[str, ...] | None:
    """The names that are in both lists. None stands for every name."""
    if names is None or others is None:
        return _unless_unset(names, others)
    return tuple(name for name in names if name in others)


def _lowest(limits: Sequence[int | None], general: int | None) -> int | None:
    return min((limit for limit in limits if limit is not None), default=general)


def _check_command(variables: Variables, contracts: Sequence[ContractSection]) -> str:
    chosen = [each.check_command for each in contracts if each.check_command is not None]
    if not chosen:
        return variables.check_command
    commands = list(dict.fromkeys(filter(None, chosen)))
    if len(commands) > 1:  # a shell for each, so that no `cd`, `exit` or comment reaches the next
        commands = [f"/bin/sh -c {shlex.quote(command)}" for command in commands]
    return " && ".join(commands)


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
    """Unlike `or`, this lets a channel choose an empty list."""
    return general if channels_own is None else channels_own
