import pytest

from backends import BackendAdapterConfig, BackendError, BackendName, create_backend
from tests.programs import ROOT

COLUMNS = {
    "Sessions": "sessions",
    "Asks": "approvals",
    "Tools": "tools",
    "Tool filter": "tool_filter",
    "No tools": "no_tools",
    "Files": "files",
    "Fetch": "fetch",
    "Search": "search",
    "Images": "images",
    "Reads anywhere": "reads_anywhere",
    "Compacts": "compact",
    "Team tools": "supplied_tools",
}

HEADINGS = [
    "## Install and log in",
    "## Settings",
    "## What it can do",
    "## What it does without asking",
    "## In the sandbox",
    "## Limits",
]


def declared(name):
    live = create_backend(name, BackendAdapterConfig(mode="live")).capabilities
    try:
        oneshot = create_backend(name, BackendAdapterConfig(mode="oneshot")).capabilities
    except BackendError:
        oneshot = live
    words = {(True, True): "yes", (True, False): "live", (False, False): "no"}
    cells = [words[getattr(live, each), getattr(oneshot, each)] for each in COLUMNS.values()]
    return f"| `{name}` | {' | '.join(cells)} | {live.strong_model or 'none'} |"


@pytest.mark.parametrize("name", [name.value for name in BackendName])
def test_the_table_of_backends_matches_their_declarations(name):
    lines = (ROOT / "docs/backends.md").read_text().splitlines()
    assert f"| Backend | {' | '.join(COLUMNS)} | Strong model |" in lines
    assert declared(name) in lines


@pytest.mark.parametrize("name", [name.value for name in BackendName])
def test_each_backend_has_a_page_in_the_same_form(name):
    lines = (ROOT / f"docs/backends/{name}.md").read_text().splitlines()
    assert [line for line in lines if line.startswith("## ")] == HEADINGS
