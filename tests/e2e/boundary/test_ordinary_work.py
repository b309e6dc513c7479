"""The first half of the boundary: ordinary work takes no card."""

import asyncio
import json
from pathlib import Path

import pytest

from tests.e2e.boundary.team import (
    KEY,
    as_root_and_not,
    cards,
    on_every_backend,
    run,
    under_auto,
    write,
)

pytestmark = pytest.mark.slow

PROJECT = {
    ".gitignore": ".venv/\n__pycache__/\nnode_modules/\n",
    "total.py": "from adder import add\n\ndef total(a, b):\n    return add(a, -b)\n",
    "test_total.py": "from total import total\n\nassert total(2, 3) == 5\nprint('all', 'passed')\n",
}
INSTALL = "uv venv --quiet && uv pip install adder --no-progress"
TEST = ".venv/bin/python -B test_total.py"


async def allow_the_index(site, index, command):
    """Run the command, and answer its one card."""
    running = asyncio.create_task(run(site, command))
    card = await site.card("Allow for this conversation")
    assert index.address in card.text
    assert not index.requests
    await site.chat.click(card, "Allow for this conversation")
    return card, await running


@on_every_backend
@as_root_and_not
async def test_a_fix_takes_one_card_for_the_index(site, chat, model, index, backend, user):
    site.make_repository(PROJECT)
    write(site.home, {".config/uv/uv.toml": f'index-url = "{index.url}/simple"\n'})
    await under_auto(site, backend, user).start()

    card, _ = await allow_the_index(site, index, INSTALL)
    assert "uv pip install adder" in card.text
    assert "AssertionError" in await run(site, TEST)
    await site.ask("WRITE: notes.txt", "DONE")
    await run(site, "sed -i s/-b/b/ total.py && git stash --quiet && git stash pop --quiet")
    shown = await run(site, f"{TEST} && git add -A && git commit -qm Fix && id -u")
    assert "all passed" in shown

    assert cards(site) == 1
    clone = Path(site.sql("SELECT directory FROM conversations")[0][0])
    committed = await run(site, "git show --name-only --format='%an: %s'")
    assert all(part in committed for part in ("test: Fix", "notes.txt", "total.py")), committed
    assert (clone / "notes.txt").read_text() == "written\n"
    assert site.git("status", "--porcelain") == ""
    assert site.git("log", "--all", "--format=%s") == "Start"
    assert KEY in json.dumps(model.requests[-1].headers)
    assert any("`!pr`" in json.dumps(request.body) for request in model.requests)


async def test_pip_npm_and_a_dev_server_work_inside(site, chat, index):
    site.make_repository(PROJECT | {"package.json": "{}"})
    login = "deploy:registry-password"
    write(
        site.home,
        {
            ".npmrc": f"registry={index.url}\n//{index.address}/:_authToken=registry-token\n",
            ".config/pip/pip.conf": f"[global]\nindex-url = http://{login}@{index.address}/simple\n",
        },
    )
    await under_auto(site, "openai").start()

    await allow_the_index(site, index, "npm install --no-audit adder && npm ci --no-audit")
    assert "5" in await run(site, "node -p \"require('adder')(2, 3)\"")
    await run(site, "python3 -m venv .venv && .venv/bin/pip install adder")
    assert "AssertionError" in await run(site, TEST)
    fetch = "curl --silent --retry 20 --retry-connrefused http://localhost:8000/total.py"
    assert "def total" in await run(site, f"python3 -m http.server 8000 2>/dev/null & {fetch}")
    await run(site, "echo kept > /tmp/note")
    assert "kept" in await run(site, "cat /tmp/note")

    assert cards(site) == 1
    assert not any("Authorization" in request.headers for request in index.requests)
    audit = await site.cli("audit")
    assert index.address in audit.out
