"""What `doctor` says about the Slack app."""

from gateway.chat.slack.api import SlackApi
from gateway.chat.slack.manifest import OPTIONAL_SCOPES, REQUIRED_SCOPES
from gateway.model.checks import Check


async def check_app(api: SlackApi) -> list[Check]:
    response = await api.request("auth.test")
    tokens = Check("Slack tokens", "ok", f"@{response['user']} in {response['team']}")
    return [tokens, *_check_scopes(api.scopes)]


def _check_scopes(granted: frozenset[str]) -> list[Check]:
    if not granted:
        return [Check("Slack scopes", "warn", "Slack did not list them")]
    missing = [
        Check(
            f"Slack scope {scope}",
            "fail" if scope in REQUIRED_SCOPES else "warn",
            f"needed for {purpose}" if scope in REQUIRED_SCOPES else f"optional, for {purpose}",
            f"Add {scope} on the app's OAuth & Permissions page, and reinstall the app.",
        )
        for scope, purpose in (REQUIRED_SCOPES | OPTIONAL_SCOPES).items()
        if scope not in granted
    ]
    return missing or [Check("Slack scopes", "ok", "all granted")]
