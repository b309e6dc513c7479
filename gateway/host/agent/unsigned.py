"""Keeps an agent's `git commit` from failing for lack of the operator's signing key.

`!pr` signs afterwards. Nothing is needed in a sandbox: there an agent can commit only in a clone,
whose own settings turn signing off.
"""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

from backends.files import write_atomically
from backends.process.environment import agent_environment
from backends.process.spawn import run_command
from backends.types import BackendAdapterConfig
from gateway.host.workspace.git.config import PARAMETERS_VARIABLE, config_parameters
from gateway.settings import Settings

_UNSIGNED = b"[commit]\ngpgSign = false\n[tag]\ngpgSign = false\n"
_GIT_SECONDS = 10


async def with_unsigned_commits(
    config: BackendAdapterConfig, settings: Settings
) -> BackendAdapterConfig:
    """Turn signing off for the agent's git in worktrees.

    It is turned off everywhere if signing needs the SSH agent, whose socket agents do not get.
    """
    if settings.sandbox != "off" or config.env is None or not config.state_dir:
        return config
    file = config.state_dir.absolute() / "unsigned.gitconfig"
    if not file.exists():
        file.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(file, _UNSIGNED, sync=False)

    everywhere = await _needs_withheld_socket(config, settings.workspace_dir)
    key = "include.path" if everywhere else "includeIf.gitdir:**/worktrees/*.path"
    # Not `config_variables`, since Codex takes GIT_CONFIG_KEY_0 for a secret.
    earlier = agent_environment(config).get(PARAMETERS_VARIABLE, "")
    variables = config_parameters([(key, str(file))], after=earlier)
    return replace(config, env={**config.env, **variables}, pass_env=(*config.pass_env, *variables))


async def _needs_withheld_socket(config: BackendAdapterConfig, workspace: Path | None) -> bool:
    env = agent_environment(config, ["GIT_CONFIG_GLOBAL"])
    if "SSH_AUTH_SOCK" in env or "SSH_AUTH_SOCK" not in (config.env or {}):
        return False
    directory = workspace if workspace and workspace.is_dir() else Path("/")
    argv = ["git", "config", "gpg.format"]
    try:
        answer = await run_command(argv, cwd=directory, env=env, timeout=_GIT_SECONDS)
    except FileNotFoundError:  # git is not installed
        return False
    return answer.stdout.strip() == b"ssh"
