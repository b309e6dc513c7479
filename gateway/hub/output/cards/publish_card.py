"""The card on which people decide whether a conversation's work is pushed.

An agent wrote the title and the description. They are shown as code, letter for letter, so that
they can neither pass for the card's own words nor hide anything.
"""

from __future__ import annotations

from backends.text import paragraphs
from gateway.hub.output.cards.card_parts import allow_button, as_name, deny_button, heading
from gateway.model.chat import Reply
from gateway.model.publishing import PublishRequest
from gateway.model.runner import File
from gateway.text import code, fenced, visible_prose

_DESCRIPTION_CHARS = 1_200  # the rest goes into a file
_DESCRIPTION_FILE = "description.md"


def publish_card(
    request: PublishRequest, requester_name: str, approval_id: str, *, project: str = ""
) -> Reply:
    description = visible_prose(request.description)
    is_cut = len(description) > _DESCRIPTION_CHARS
    text = paragraphs(
        _heading(request, requester_name, project),
        *request.remarks,  # such as a forced push, which a long description must not bury
        f"**{'Commit' if request.pull_request else 'Title'}:** {as_name(request.title)}",
        fenced(description[:_DESCRIPTION_CHARS]) if description else "",
        f"That is only the start: all of it is in {code(_DESCRIPTION_FILE)}." if is_cut else "",
        request.check,
        request.diffstat,
        _covered_fixes(request.covered_fixes),
    )
    files = (File(_DESCRIPTION_FILE, description.encode(), "text/plain"),) if is_cut else ()
    buttons = (allow_button(approval_id), deny_button(approval_id))
    return Reply(text, buttons=buttons, files=files)


def _heading(request: PublishRequest, requester: str, project: str) -> str:
    push = f"This pushes {as_name(request.branch)} to {as_name(request.remote)}"
    if link := request.pull_request:
        first_line = heading("Update the pull request", requester, project)
        return paragraphs(first_line, f"{push}, which updates {link.url}")
    base = f", to be merged into {as_name(request.base)}" if request.base else ""
    return paragraphs(heading("Open a pull request", requester, project), f"{push}{base}.")


def _covered_fixes(count: int) -> str:
    if count <= 0:
        return ""
    fixes = "1 fix" if count == 1 else f"{count} fixes"
    return (
        f"**Allowing also lets the agent push up to {fixes} to this branch without asking,** for "
        "failed checks, reviews and conflicts. One that changes CI's configuration, or needs a "
        "forced push, still gets a card."
    )
