"""What Claude Code needs in a closed sandbox when its model is on a cloud."""

from __future__ import annotations

from collections.abc import Mapping

from backends.agents.claude.environment import uses_cloud
from backends.cli.confined.clouds import (
    aws_login,
    aws_region,
    azure_login,
    google_login,
    vertex_host,
)
from backends.cli.confined.confinement import Confinement, combined
from backends.cli.confined.model_server import model_server
from backends.sandbox import Needs

_FOR_FOUNDRY = Confinement(
    needs=Needs(hosts=("login.microsoftonline.com",)), secrets_inside=("ANTHROPIC_FOUNDRY_*",)
)
_GOOGLE_TOKEN_HOSTS = ("oauth2.googleapis.com", "sts.googleapis.com")


def find_cloud(variables: Mapping[str, str]) -> Confinement | None:
    """The credentials and hosts for the cloud that is switched on. None if there is none."""

    def reaching(service: str, usual_host: str, login: Confinement) -> Confinement:
        url = variables.get(f"ANTHROPIC_{service}_BASE_URL") or f"https://{usual_host}"
        return combined(login, Confinement(needs=model_server("claude", url, "", paths=()).needs))

    region = aws_region(variables)
    aws = combined(aws_login(variables), Confinement(secrets_inside=("ANTHROPIC_AWS_*",)))
    google = google_login(variables, _GOOGLE_TOKEN_HOSTS)
    if uses_cloud(variables, "BEDROCK"):
        return reaching("BEDROCK", f"bedrock-runtime.{region}.amazonaws.com", aws)
    if uses_cloud(variables, "MANTLE"):
        return reaching("BEDROCK_MANTLE", f"bedrock-mantle.{region}.api.aws", aws)
    if uses_cloud(variables, "ANTHROPIC_AWS"):
        return reaching("AWS", f"aws-external-anthropic.{region}.api.aws", aws)
    if uses_cloud(variables, "VERTEX"):
        host = vertex_host(variables.get("CLOUD_ML_REGION") or "us-east5")
        return reaching("VERTEX", host, google)
    if uses_cloud(variables, "ANTHROPIC_GOOGLE_CLOUD"):
        return reaching("GOOGLE_CLOUD", "claude.googleapis.com", google)
    if uses_cloud(variables, "FOUNDRY"):
        resource = variables.get("ANTHROPIC_FOUNDRY_RESOURCE", "")
        login = combined(azure_login(), _FOR_FOUNDRY)
        return reaching("FOUNDRY", f"{resource}.services.ai.azure.com", login)
    return None
