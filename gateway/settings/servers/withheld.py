"""Keeps the servers' secrets from agents, which otherwise get every name with a vendor's prefix."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from backends.process.environment import BASICS, is_among

# A server may share one of these, and a model, git or the forge still needs it.
_NEEDED_ELSEWHERE = (
    *BASICS,
    "ANTHROPIC_API_KEY",
    "ANTHROPIC_AUTH_TOKEN",
    "ANTHROPIC_AWS_API_KEY",
    "ANTHROPIC_BASE_URL",
    "ANTHROPIC_FOUNDRY_API_KEY",
    "AWS_ACCESS_KEY_ID",
    "AWS_BEARER_TOKEN_BEDROCK",
    "AWS_SECRET_ACCESS_KEY",
    "AWS_SESSION_TOKEN",
    "AZURE_API_KEY",
    "AZURE_CLIENT_ID",
    "AZURE_CLIENT_SECRET",
    "AZURE_OPENAI_API_KEY",
    "AZURE_TENANT_ID",
    "CLAUDE_CODE_OAUTH_TOKEN",
    "CODEX_ACCESS_TOKEN",
    "CODEX_API_KEY",
    "COPILOT_GITHUB_TOKEN",
    "COPILOT_PROVIDER_*",
    "CURSOR_API_KEY",
    "CURSOR_AUTH_TOKEN",
    "GEMINI_API_KEY",
    "GH_ENTERPRISE_TOKEN",
    "GH_TOKEN",
    "GITHUB_ENTERPRISE_TOKEN",
    "GITHUB_TOKEN",
    "GOOGLE_API_KEY",
    "GOOGLE_APPLICATION_CREDENTIALS",
    "GOOGLE_CLOUD_ACCESS_TOKEN",
    "GOOGLE_GENERATIVE_AI_API_KEY",
    "OPENAI_API_KEY",
    "OPENAI_BASE_URL",
    "OPENCODE_API_KEY",
    "OPENROUTER_API_KEY",
    "SSH_AUTH_SOCK",
)


def withheld_variables(secret_variables: Iterable[str], agent_env: Sequence[str]) -> set[str]:
    """The servers' secret variables that neither a model, git, the forge nor AGENT_ENV needs."""
    passed_on = (*_NEEDED_ELSEWHERE, *agent_env)
    return {name for name in secret_variables if not is_among(name, passed_on)}
