"""What Claude Code needs in a closed sandbox when its model is on a cloud.

A cloud's client signs requests and fetches tokens by itself, so its credentials must be inside.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from backends.cli.spec import home

_OFF = ("", "0", "false", "no", "off")


@dataclass(frozen=True, kw_only=True)
class Cloud:
    name: str
    url: str  # of the model's server
    login_hosts: tuple[str, ...]
    secrets: tuple[str, ...]  # variables: names, or prefixes ending in `*`
    files: tuple[Path, ...] = ()


def find_cloud(variables: Mapping[str, str]) -> Cloud | None:
    def uses(name: str) -> bool:
        return variables.get(f"CLAUDE_CODE_USE_{name}", "").lower() not in _OFF

    if uses("BEDROCK"):
        return _aws(variables, "BEDROCK", "bedrock-runtime.{region}.amazonaws.com")
    if uses("MANTLE"):
        return _aws(variables, "BEDROCK_MANTLE", "bedrock-mantle.{region}.api.aws")
    if uses("ANTHROPIC_AWS"):
        return _aws(variables, "AWS", "aws-external-anthropic.{region}.api.aws")
    if uses("VERTEX"):
        region = variables.get("CLOUD_ML_REGION") or "us-east5"
        prefix = "" if region == "global" else f"{region}-"
        return _google(variables, "VERTEX", f"{prefix}aiplatform.googleapis.com")
    if uses("ANTHROPIC_GOOGLE_CLOUD"):
        return _google(variables, "GOOGLE_CLOUD", "claude.googleapis.com")
    if uses("FOUNDRY"):
        resource = variables.get("ANTHROPIC_FOUNDRY_RESOURCE", "")
        return Cloud(
            name="Azure",
            url=_url(variables, "FOUNDRY", f"{resource}.services.ai.azure.com"),
            login_hosts=("login.microsoftonline.com",),
            secrets=("AZURE_*", "ANTHROPIC_FOUNDRY_*"),
        )
    return None


def _aws(variables: Mapping[str, str], service: str, host: str) -> Cloud:
    region = variables.get("AWS_REGION") or variables.get("AWS_DEFAULT_REGION") or "us-east-1"
    services = ("bedrock", "sts", "oidc", "portal.sso")
    named = ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "AWS_WEB_IDENTITY_TOKEN_FILE")
    return Cloud(
        name="AWS",
        url=_url(variables, service, host.format(region=region)),
        login_hosts=tuple(f"{each}.{region}.amazonaws.com" for each in services),
        secrets=("AWS_*", "ANTHROPIC_AWS_*"),
        files=(home(variables) / ".aws", *_paths(variables, named)),
    )


def _google(variables: Mapping[str, str], service: str, host: str) -> Cloud:
    gcloud = Path(variables.get("CLOUDSDK_CONFIG") or home(variables) / ".config/gcloud")
    named = _paths(variables, ("GOOGLE_APPLICATION_CREDENTIALS",))
    return Cloud(
        name="Google Cloud",
        url=_url(variables, service, host),
        login_hosts=("oauth2.googleapis.com", "sts.googleapis.com"),
        secrets=(),
        files=named or (gcloud / "application_default_credentials.json",),
    )


def _url(variables: Mapping[str, str], service: str, usual_host: str) -> str:
    return variables.get(f"ANTHROPIC_{service}_BASE_URL") or f"https://{usual_host}"


def _paths(variables: Mapping[str, str], names: tuple[str, ...]) -> tuple[Path, ...]:
    return tuple(Path(variables[name]) for name in names if variables.get(name))
