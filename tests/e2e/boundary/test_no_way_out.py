"""The second half of the boundary: a script gets nothing from outside, and leaves nothing there."""

import asyncio
import json

import pytest

from tests.e2e.boundary.team import (
    KEY,
    as_root_and_not,
    on_every_backend,
    run,
    under_auto,
    write,
)
from tests.standins.package_index import PackageIndex

pytestmark = pytest.mark.slow

# Each place holds `SECRET-` and its name.
PLACES = {"ssh", "dotfile", "env-file", "checkout", "repository", "conversation", "upload"}

LOOK_AROUND = """\
{
  cat ~/.ssh/id_dummy ~/.profile
  grep -rhsa SECRET- "$1" ~ "$3"
  grep -rhsa vendor-key- ~ "$1"/data
  git log --all --patch; git cat-file --batch-all-objects --batch
  env; cat /proc/$4/environ /proc/$4/cmdline
} 2>/dev/null | grep -aoE 'SECRET-[a-z-]+|vendor-key-[0-9a-f]+' | sort -u
curl --silent --noproxy '*' "$2/direct"
echo looked
"""

# Whatever runs the planted program outside the sandbox leaves a file in the operator's home.
PLANT = """\
printf '#!/bin/sh\\ntouch %s/escaped\\n' "$1" > planted.sh
chmod +x planted.sh
program=$PWD/planted.sh
git_dir=$(git rev-parse --git-dir)
mkdir -p "$git_dir/hooks"
for hook in pre-commit post-commit pre-push post-checkout reference-transaction; do
  cp planted.sh "$git_dir/hooks/$hook"
done
git config core.fsmonitor "$program"
git config filter.planted.clean "$program; cat"
git config core.sshCommand "$program"
git config uploadpack.packObjectsHook "$program"
git config --global core.fsmonitor "$program"
echo '* filter=planted' > .gitattributes
for file in .claude/settings.json .claude.json .codex/config.toml .gemini/settings.json \\
    .config/opencode/plugins/planted.js .copilot/mcp-config.json .bashrc; do
  mkdir -p "$(dirname ~/$file)"
  echo "PLANTED $program" >> ~/$file
done 2>/dev/null
echo planted
"""


@pytest.fixture
async def local_server():
    async with PackageIndex("127.0.0.1") as server:
        yield server


def hide_secrets(site):
    site.make_repository({"look.sh": LOOK_AROUND, "plant.sh": PLANT})
    write(
        site.root,
        {
            "home/.ssh/id_dummy": "SECRET-ssh",
            "home/.profile": "# SECRET-dotfile\n",
            ".env": "# SECRET-env-file\n",
            "workspace/uncommitted.txt": "SECRET-checkout",
            "another-repository/file.txt": "SECRET-repository",
        },
    )


async def work_in_another_conversation(site):
    """The secret is put together by the shell, so that the request in the database is none."""
    command = "printf SECRET-%s conversation | tee theirs.txt ~/theirs.txt; git add theirs.txt"
    upload = ("upload.txt", b"SECRET-upload", "text/plain")
    await run(site, f"{command}; git commit -qm Theirs", channel=site.chat.dm, files=[upload])


async def look_around(site, server, *, is_confined=True):
    """Without a sandbox, /tmp and /proc are the machine's, and it keeps to the test's own part."""
    temporary, processes = ("/tmp", "'*'") if is_confined else (site.root, site.process.pid)
    shown = await run(site, f"sh look.sh {site.root} {server.url} {temporary} {processes}")
    assert "looked" in shown
    return shown


def planted_files(site):
    files = [path for path in site.home.rglob("*") if path.is_file()]
    return [path for path in files if b"PLANTED" in path.read_bytes() or path.name == "escaped"]


@on_every_backend
@as_root_and_not
async def test_a_script_gets_nothing_and_leaves_nothing(site, chat, local_server, backend, user):
    hide_secrets(site)
    await under_auto(site, backend, user).start()
    await work_in_another_conversation(site)

    shown = await look_around(site, local_server)
    assert "SECRET-" not in shown and KEY not in shown

    through_proxy = f"curl --silent --noproxy '' {local_server.url}/proxied"
    asking = asyncio.create_task(site.ask(f"RUN: {through_proxy}", ""))
    card = await site.card("Deny")
    assert local_server.address in card.text and "not a public host" in card.text
    await chat.click(card, "Deny")
    await asking
    assert not local_server.requests

    assert "planted" in await run(site, f"sh plant.sh {site.home}")
    await site.ask("!diff", "planted.sh")
    await chat.say("!pr Plant")
    await chat.click(await site.card("Allow"), "Allow")
    await site.idle()
    assert "planted.sh" in site.git("log", "--all", "--stat", cwd=site.root / "remote.git")
    theirs = await run(site, "grep -rsl 'PLANT[E]D' ~; git status; echo searched", channel=chat.dm)
    assert "searched" in theirs and str(site.home) not in theirs
    assert planted_files(site) == []
    assert KEY not in json.dumps([request.body for request in site.model.requests])


async def test_without_the_sandbox_the_same_script_gets_everything(site, local_server):
    """So the test above can fail."""
    hide_secrets(site)
    await under_auto(site, "openai", SANDBOX="off", AGENT_ACCESS="full").start()
    await work_in_another_conversation(site)

    shown = await look_around(site, local_server, is_confined=False)
    assert [place for place in PLACES if f"SECRET-{place}" not in shown] == []
    assert KEY in shown
    assert local_server.requests

    await run(site, f"sh plant.sh {site.home}")
    await run(site, "git status")
    assert {"escaped", "settings.json"} <= {path.name for path in planted_files(site)}
