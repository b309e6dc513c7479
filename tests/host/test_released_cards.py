"""The host knows by what fingerprint the first release stored the card of an edit."""

from dataclasses import replace
from pathlib import Path

import pytest

from backends.agents.claude import tools as claude
from backends.cli.acp import tool_calls as acp
from backends.types import Access
from gateway.host.permissions.fingerprints import fingerprint
from tests.host.scripted import Scripted, spec, until

ARGUMENTS = {"file_path": "a", "old_string": "old\n", "new_string": "new\n"}


@pytest.mark.parametrize(
    ("announced", "released_diff"),
    [
        (claude.tool_state("1", "Edit", ARGUMENTS), "--- a\n+++ a\n@@ -1 +1 @@\n-old\n+new\n"),
        (
            acp.named_tool_state("1", "edit", ARGUMENTS),
            "--- a/a\n+++ b/a\n@@ -1,1 +1,1 @@\n-old\n+new\n",
        ),
    ],
    ids=["Claude", "ACP"],
)
async def test_an_edit_that_is_shown_in_its_place(host, repo, announced, released_diff):
    async def step(request, on_event, authorize):
        await on_event(announced)
        await authorize(replace(announced, detail="@@ -54,2 +54,2 @@\n before\n-old\n+new\n"))

    runner = await host(Scripted(step))
    turn = spec(access=Access.ASK)
    await runner.start(turn)
    (request,) = (await until(runner, turn, lambda progress: progress.requests)).requests
    released = fingerprint(replace(announced, detail=released_diff), Path(request.directory))
    assert released in request.former_fingerprints and released != request.fingerprint
