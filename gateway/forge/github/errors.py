"""What each of GitHub's refusals means, and what the operator can do about it."""

from __future__ import annotations

from pydantic import ValidationError

from gateway.forge.github import payloads
from gateway.forge.github.gh import Gh, Request, Response
from gateway.forge.interface import ForgeError, ForgeRefused, NotFound


class NotGranted(ForgeRefused):
    """The token is a fine-grained one or an app's, and lacks the permission for this."""


class Invalid(ForgeRefused):
    """GitHub understood the request, and will not do it."""

    def __init__(self, message: str, reason: str) -> None:
        super().__init__(message)
        self.reason = reason  # in GitHub's words


def reason_in(response: Response) -> str:
    """GitHub's own words. Empty if the answer is from something else, such as a proxy."""
    try:
        failure = payloads.Failure.model_validate_json(response.body)
    except ValidationError:
        return ""
    details = [each if isinstance(each, str) else each.text for each in failure.errors]
    return ": ".join(filter(None, [failure.message, *details]))


def error_for(request: Request, response: Response, gh: Gh) -> ForgeError:
    """For any failure but a rate limit."""
    status = response.status
    subject = request.subject
    reason = gh.quote(reason_in(response)).rstrip(".") or f"HTTP {status}"
    if status == 401:
        return ForgeRefused(f"{gh.host} does not accept the token ({reason}). {gh.how_to_log_in}")
    if status == 403:
        return _forbidden(subject, reason, response, gh.host)
    if status in (404, 410):
        return NotFound(
            f"{gh.host} has no {subject}, or hides it from this token, as it does a private "
            "repository. Check the name, and that the account and its token have access to it."
        )
    if status == 422:
        return Invalid(f"{gh.host} rejected {subject}: {reason}.", reason)
    if 300 <= status < 400:  # `gh` follows a redirect, unless the request has a body
        return ForgeRefused(f"{subject} has moved. Give threadhand the repository's new address.")
    return ForgeError(f"{gh.host} failed to answer {subject}: {reason}.")


def _forbidden(subject: str, reason: str, response: Response, host: str) -> ForgeRefused:
    if "x-github-sso" in response.headers:
        return ForgeRefused(
            f"The organization behind {subject} requires single sign-on. Authorize the token for "
            f"it at https://{host}/settings/tokens, or run `gh auth refresh --hostname {host}`."
        )
    if reason.startswith("Resource not accessible"):
        needed = response.headers.get("x-accepted-github-permissions")
        fix = f"Grant it `{needed}`" if needed else "Grant it the permission"
        return NotGranted(f"The token may not use {subject}. {fix} in its settings on {host}.")
    return ForgeRefused(
        f"{host} refused {subject}: {reason}. "
        "Check that the account, and its token, may write to the repository."
    )
