"""The card on which people decide whether a conversation's work is pushed.

An agent wrote the title and the description. They are shown as code, letter for letter, so that
they can neither pass for the card's own words nor hide anything.
"""

from __future__ import annotations

from backends.text import paragraphs
from backends.types import PermissionOption
from gateway.model.actions import Action, Verb
from gateway.model.chat import Button, Reply
from gateway.model.publishing import PublishRequest
from gateway.model.runner import File
from gateway.text import code, fenced, plain, visible_line, visible_prose

_DESCRIPTION_CHARS = 1_200  # the rest goes into a file
_DESCRIPTION_FILE = "description.md"


def publish_card(request: PublishRequest, requester_name: str, approval_id: str) -> Reply:
    description = visible_prose(request.description)
    is_cut = len(description) > _DESCRIPTION_CHARS
    text = paragraphs(
        _heading(request, plain(requester_name)),
        f"**{'Commit' if request.pull_request else 'Title'}:** {_name(request.title)}",
        fenced(description[:_DESCRIPTION_CHARS]) if description else "",
        f"That is only the start: all of it is in {code(_DESCRIPTION_FILE)}." if is_cut else "",
        request.check,
        request.diffstat,
        *request.remarks,
        _covered_fixes(request.covered_fixes),
    )
    files = (File(_DESCRIPTION_FILE, description.encode(), "text/plain"),) if is_cut else ()

    def decide(choice: str) -> str:
        return Action(Verb.DECIDE, approval_id, choice).encode()

    buttons = (
        Button("Allow", decide(PermissionOption.ALLOW), "primary"),
        Button("Deny", decide(PermissionOption.DENY), "danger"),
    )
    return Reply(text, buttons=buttons, files=files)


def _heading(request: PublishRequest, requester: str) -> str:
    push = f"This pushes {_name(request.branch)} to {_name(request.remote)}"
    if link := request.pull_request:
        return f"**Update the pull request?** For {requester}\n\n{push}, which updates {link.url}"
    base = f", to be merged into {_name(request.base)}" if request.base else ""
    return f"**Open a pull request?** For {requester}\n\n{push}{base}."


def _covered_fixes(count: int) -> str:
    if count <= 0:
        return ""
    fixes = "1 fix" if count == 1 else f"{count} fixes"
    return (
        f"**Allowing also lets the agent push up to {fixes} to this branch without asking,** for "
        "failed checks, reviews and conflicts. One that changes CI's configuration, or needs a "
        "forced push, still gets a card."
    )


def _name(text: str) -> str:
    return code(visible_line(text))
