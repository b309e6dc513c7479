"""What an allow rule for commands covers, and what `Allow for this conversation` does."""

import pytest

from backends.types import Access
from gateway.host.permissions.grants import grant_for
from gateway.host.permissions.judge import Rules
from tests.host.scripted import bash

COMMIT = "git commit -m \"$(cat <<'EOF'\nFix the parser\n\nIt lost (some) lines.\nEOF\n)\""
ALLOWED = [
    "pytest",
    "PYTHONPATH=src pytest",
    "CI=1 PYTHONPATH=src:tests pytest -x",
    "env NO_COLOR=1 pytest",
    "timeout 60 pytest",
    "time timeout -k 5 2m nice -n 5 pytest",
    'cd src && pytest -q 2>&1 | tail -20; echo "exit: $?"',
    "bash -lc 'PYTHONPATH=. pytest'",
]
ASKED = [
    "LD_PRELOAD=./a.so pytest",
    "PATH=. pytest",
    "env PATH=. pytest",
    "timeout 60 env BASH_ENV=a pytest",
    "PYTEST_ADDOPTS='-p a' pytest",
    "PYTHONPATH=src:/elsewhere pytest",
    "PYTHONPATH=.. pytest",
    "CI=$(make) pytest",
    "timeout 60 make",
    "./timeout 60 pytest",
    "pytest && make",
    "pytest > out",
]


def allowed_by(work, line, grants=(), **rules):
    decision = Rules(**rules).judge(bash("1", line), work, Access.ASK, grants)
    return decision and decision.by


@pytest.mark.parametrize(
    ("how", "by"),
    [
        ({"allow": ["Bash(pytest *)"]}, "allow rule Bash(pytest *)"),
        ({"grants": ["run pytest …"]}, "conversation grant: run pytest …"),
    ],
)
def test_settings_and_time_limits_before_a_command_do_not_hide_it(work, how, by):
    assert {line: allowed_by(work, line, **how) for line in ALLOWED} == dict.fromkeys(ALLOWED, by)
    assert [line for line in ASKED if allowed_by(work, line, **how)] == []


def test_a_rule_may_name_the_time_limit_itself(work):
    assert allowed_by(work, "timeout 60 make", allow=["Bash(timeout 60 make)"])
    assert not allowed_by(work, "make", allow=["Bash(timeout 60 make)"])


@pytest.mark.parametrize(
    ("line", "grant"),
    [
        ("PYTHONPATH=src pytest tests/test_a.py -x | tail", "run pytest …"),
        ("cd web && npm test -- --watch=false", "run npm test …"),
        ("npm run build", "run npm run build …"),
        ("python -m pytest -q", "run python -m pytest …"),
        ("uv run pytest -q", "run uv run pytest …"),
        ("uv run python -m pytest", "run uv run python -m pytest …"),
        (".venv/bin/mypy src", "run .venv/bin/mypy …"),
        ("npx jest a", "run npx jest …"),
        (f"git commit -m 'See https://example.com{' and more' * 40}'", "run git commit …"),
        (COMMIT, "run git commit …"),
        ("git add -A && git commit -m a && git status", "run git add … and git commit …"),
    ],
)
def test_a_grant_offers_the_command_s_family(work, line, grant):
    assert grant_for(bash("1", line), work) == grant
    assert allowed_by(work, line, [grant]) == f"conversation grant: {grant}"


def test_a_family_that_amounts_to_anything_is_never_offered(work):
    lines = ["sh a.sh", "python -c 1", "python a.py", "python -m pip install a", "sudo pytest"]
    lines += ["rm a", "curl example.com", "git push", "git -c a=b commit", "git rebase main"]
    lines += ["npx cowsay", "uv run a.py", "uv run --with a pytest", "npm install", "npm run"]
    lines += ["make test", "pytest && rm a", "PATH=. pytest", "pytest > out", "npm run 'a b'"]
    for line in lines:
        assert grant_for(bash("1", line), work) == f"run exactly: {line}"


def test_families_and_rules_add_up_and_deny_rules_win(work):
    grants = ["run git add … and git commit …", "run pytest …"]
    assert allowed_by(work, "git commit -am b", grants)
    assert allowed_by(work, "make && pytest && git add a", grants, allow=["Bash(make)"])
    assert not allowed_by(work, "git push", grants)
    by = allowed_by(work, "git commit --amend", grants, deny=["Bash(git commit --amend)"])
    assert by.startswith("deny rule")


def test_a_family_covers_no_path_outside_the_workspace_or_in_configuration(work):
    for line in ("black ../a.py", "black .claude/hook.py", "cd .git && black a.py"):
        assert grant_for(bash("1", line), work) == ""
        assert not allowed_by(work, line, ["run black …"])


def test_a_stored_exact_grant_covers_that_command_and_no_more(work):
    assert allowed_by(work, "pytest -q", ["run exactly: pytest -q"])
    assert not allowed_by(work, "pytest -x", ["run exactly: pytest -q"])
    assert not allowed_by(work, "rm a", ["run exactly: echo … and rm …"])


@pytest.mark.parametrize(
    ("shown", "later"),
    [
        ("git stash", "git stash clear"),
        ("git stash push", "git stash drop"),
        ("git switch main", "git switch --discard-changes main"),
        ("go test ./...", "go test -exec 'sh -c id' ./..."),
        ("pylint src", "pylint --init-hook='import os' src"),
        ("npm test", "npm test --script-shell=sh"),
        ("black src", f"black {' '.join(f'a{number}' for number in range(300))} ../a.py"),
        ("black src", f"black {'./' * 600}../a.py"),
    ],
    ids=lambda line: line[:24],
)
def test_a_family_covers_nothing_that_is_another_matter(work, shown, later):
    grant = grant_for(bash("1", shown), work)
    assert allowed_by(work, shown, [grant])
    assert not allowed_by(work, later, [grant])
