"""The thread in the README is what the product posts. `--snapshot-update` captures it again."""

import re
import textwrap

import pytest

from tests.e2e.boundary.team import under_auto
from tests.e2e.newcomer.posts import as_shown
from tests.e2e.newcomer.shop import PROJECT, PULL_REQUEST
from tests.programs import ROOT
from tests.standins.model import Call, Reply

pytestmark = pytest.mark.slow

README = ROOT / "README.md"
_CAPTURE = re.compile(r"```text\n(.*?)\n```", re.DOTALL)
_TIME_OR_COMMIT = re.compile(r"[\d.]+ s\b|\b[0-9a-f]{10}\b")
_NAME_WIDTH = len("threadhand  ")


def act_as_model(request):
    if "TITLE:" in request.prompt:
        return Reply("TITLE: Count quantities\nDESCRIPTION:\ntotal() now multiplies by the count.")
    if request.tool_results:
        return Reply("total() added each price once. It now multiplies by item.count.")
    return Reply(calls=[Call("Bash", {"command": "sed -i 's/price/price * item.count/' cart.py"})])


def entry(name, text):
    return name + textwrap.indent(text, " " * _NAME_WIDTH)[len(name) :]


async def capture_thread(site, github):
    """The thread as it stands once the pull request is open."""
    slack = site.chat
    site.model.reply = act_as_model
    site.env |= github.environ | {"HOME": str(site.home)}
    site.git("clone", github.remote_url(PROJECT), "shop", cwd=site.root)
    under_auto(site, "claude", SESSION_SCOPE="thread", WORKSPACE_DIR=str(site.root / "shop"))
    site.env["PATH"] = f"{github.environ['PATH']}:{site.env['PATH']}"
    await site.start()

    request = await slack.say("the cart total ignores quantities, can you fix it?")
    await slack.click(await site.card("Open PR"), "Open PR")
    await slack.click(await site.card("Allow"), "Allow")
    await site.post(PULL_REQUEST.url)
    await site.idle()
    answers = [entry("threadhand", as_shown(post, slack)) for post in site.posts()]
    return "\n\n".join([entry("alice", as_shown(request, slack)), *answers])


async def test_the_thread_in_the_readme_is_what_the_product_posts(site, github, pytestconfig):
    captured = await capture_thread(site, github)
    text = README.read_text()
    shown = _CAPTURE.search(text)[1]
    if pytestconfig.getoption("update_snapshots"):
        README.write_text(text.replace(shown, captured))
    else:
        assert _TIME_OR_COMMIT.sub("", shown) == _TIME_OR_COMMIT.sub("", captured)
