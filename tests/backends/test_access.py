import pytest

from backends import Access, BackendAdapterConfig, create_backend
from backends.access import ReadOnlyTools, read_only_tools, refusal, unsupported_options


@pytest.mark.parametrize(
    ("access", "tools", "granted"),
    [
        (Access.READ_ONLY, None, ReadOnlyTools(files=True)),
        (Access.READ_ONLY, ("grep", "WebFetch", "Bash"), ReadOnlyTools(files=True, fetch=True)),
        (Access.READ_ONLY, ("WebSearch", "Write"), ReadOnlyTools(search=True)),
        (Access.NONE, ("Read",), ReadOnlyTools()),
        (Access.ASK, ("Read",), None),
        (Access.FULL, None, None),
    ],
)
def test_the_grant_follows_allowed_tools(access, tools, granted):
    assert read_only_tools(access, tools) == granted


@pytest.mark.parametrize(
    ("name", "access", "options", "gap"),
    [
        ("claude", Access.ASK, {"mode": "oneshot"}, "BACKEND_MODE=live"),
        ("cursor", Access.ASK, {}, "without asking"),
        ("codex", Access.NONE, {}, "every tool switched off"),
        ("codex", Access.READ_ONLY, {"allowed_tools": ("Read", "WebFetch")}, "cannot fetch"),
        (
            "codex",
            Access.READ_ONLY,
            {"allowed_tools": ("WebSearch",)},
            "cannot be kept from reading",
        ),
        ("codex", Access.READ_ONLY, {}, None),
        ("claude", Access.ASK, {}, None),
        *(
            ("echo", access, {"mode": "oneshot"}, None)
            for access in Access
            if access is not Access.AUTO
        ),
        ("echo", Access.AUTO, {}, "needs the sandbox of a conversation"),
    ],
)
def test_a_gap_is_refused_by_name(name, access, options, gap):
    config = BackendAdapterConfig(**options)
    said = refusal(name, create_backend(name, config).capabilities, access, config)
    assert gap in said if gap else said is None


def test_only_options_that_were_set_and_are_ignored_warn():
    def warnings(name, **options):
        config = BackendAdapterConfig(**options)
        return unsupported_options(name, create_backend(name, config).capabilities, config)

    options = {"allowed_tools": ("Read",), "max_turns": 5, "effort": "high"}
    assert warnings("codex") == warnings("claude", **options) == []
    tools, steps = warnings("codex", **options)
    assert "ALLOWED_TOOLS" in tools
    assert "BACKEND_MAX_TURNS" in steps
