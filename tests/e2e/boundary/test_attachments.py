"""What people attach reaches an agent in a closed sandbox.

These two CLIs have rules of their own about files outside the working directory.
"""

import re

import pytest

from tests.backends.harness import PIXEL
from tests.e2e.boundary.team import cards, under_auto

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("backend", ["gemini", "opencode"])
async def test_an_image_is_seen_and_a_text_file_is_read(site, model, backend):
    site.make_repository({"README": "hello\n"})
    await under_auto(site, backend).start()
    await site.ask("PING-1", "ECHO-1")  # so the agent is warm before there is an attachment

    files = [("notes.txt", b"the cake is ready", "text/plain"), ("shot.png", PIXEL, "image/png")]
    await site.ask("PING-2", "ECHO-2", files=files)
    assert model.requests[-1].images == 1
    path = re.search(r"/\S*notes\.txt", model.requests[-1].prompt)[0]
    await site.ask(f"READ: {path}", "DONE")
    assert "the cake is ready" in model.requests[-1].tool_results[-1]
    assert cards(site) == 0
