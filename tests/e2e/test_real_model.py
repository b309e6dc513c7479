"""The installed command on a real model server."""

import json

import pytest

from tests.llama import llama_server

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("backend", ["anthropic", "openai"])
async def test_ask_answers_and_resumes(site, backend):
    async def ask(text):
        result = await site.cli("ask", text, "--conversation", "capitals", "--json")
        assert result.code == 0, result
        return json.loads(result.out)

    async with llama_server() as server:
        site.use(backend, ANTHROPIC_BASE_URL=server.url, OPENAI_BASE_URL=f"{server.url}/v1")
        first = await ask("What is the capital of France?")
        second = await ask("And of Italy?")
    assert "Paris" in first["text"] and second["text"]
    assert second["session_id"] == first["session_id"]
    assert second["usage"]["prompt_tokens"] > first["usage"]["total_tokens"]
