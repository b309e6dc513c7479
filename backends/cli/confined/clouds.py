"""What a closed sandbox must hold for a model on a cloud.

A cloud's client signs requests and fetches tokens by itself, so its credentials must be inside.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path

from backends.cli.confined.confinement import Confinement
from backends.sandbox import Needs
from backends.user_folders import home

_AWS_FILES = ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "AWS_WEB_IDENTITY_TOKEN_FILE")
_GOOGLE_TOKEN_HOSTS = ("oauth2.googleapis.com", "sts.googleapis.com", "www.googleapis.com")
_AWS_SERVICES = ("bedrock", "bedrock-runtime", "sts", "oidc", "portal.sso")


def aws_login(env: Mapping[str, str], region: str | None = None) -> Confinement:
    """For Bedrock. `region` is the one that the CLI's own settings name."""
    region = region or aws_region(env)
    hosts = [f"{service}.{region}.amazonaws.com" for service in _AWS_SERVICES]
    needs = Needs(
        readable=(home(env) / ".aws", *_paths(env, _AWS_FILES)),
        hosts=(*hosts, f"bedrock-mantle.{region}.api.aws"),
    )
    return Confinement(
        needs=needs, secrets_inside=("AWS_*",), credentials_inside=("your AWS credentials",)
    )


def aws_region(env: Mapping[str, str]) -> str:
    return env.get("AWS_REGION") or env.get("AWS_DEFAULT_REGION") or "us-east-1"


def azure_login() -> Confinement:
    return Confinement(secrets_inside=("AZURE_*",), credentials_inside=("your Azure credentials",))


def google_login(
    env: Mapping[str, str], token_hosts: tuple[str, ...] = _GOOGLE_TOKEN_HOSTS
) -> Confinement:
    """For Google Cloud's default credentials. The model's own server is not among the hosts."""
    gcloud = Path(env.get("CLOUDSDK_CONFIG") or home(env) / ".config/gcloud")
    files = _paths(env, ["GOOGLE_APPLICATION_CREDENTIALS"])
    needs = Needs(
        readable=files or (gcloud / "application_default_credentials.json",),
        hosts=token_hosts,
    )
    return Confinement(needs=needs, credentials_inside=("your Google Cloud credentials",))


def vertex_host(location: str | None) -> str:
    if location in ("us", "eu"):
        return f"aiplatform.{location}.rep.googleapis.com"
    prefix = f"{location}-" if location and location != "global" else ""
    return f"{prefix}aiplatform.googleapis.com"


def _paths(env: Mapping[str, str], names: Sequence[str]) -> tuple[Path, ...]:
    return tuple(Path(env[name]) for name in names if env.get(name))
