"""A deny rule holds however a command is put, and leaves alone what only mentions its words."""

import json

import pytest

from backends.types import Access, ToolKind, ToolState
from gateway.host.permissions.judge import Rules
from gateway.host.permissions.repository_rules import RepositoryRules
from gateway.settings.rules import read_deny_rules
from tests.backends.harness import plant
from tests.host.scripted import bash

COMMANDS = ["Bash(git push)", "Bash(sudo)", "Bash(npm publish)", "Bash(kubectl delete)"]
FILES = ["Edit(src/**)", "Edit(~/.bashrc)", "Read(secrets/**)"]
SEARCH = ToolState(id="1", name="Grep", kind=ToolKind.READ, paths=(".",))


@pytest.fixture
def root(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    plant(tmp_path / "root", {"src/a.py": "", "secrets/key": "", "docs/a.md": ""})
    return tmp_path / "root"


def refused(root, deny, lines):
    rules = Rules(deny=deny)
    return [line for line in lines if not rules.judge(bash("1", line), root, Access.AUTO).allowed]


def test_a_denied_command_is_held_behind_options_and_other_programs(root):
    lines = [
        "git -C x push",
        "git -C log push",
        "git -c a=b push",
        "git --git-dir x --no-pager push",
        "git subtree push --prefix=docs origin pages",
        "git submodule foreach 'git push'",
        "git rebase --exec 'git push' main",
        "git bisect run sudo make",
        "npm --tag next publish",
        "kubectl -n logs delete pod a",
        "env sudo ls",
        "env -S 'sudo ls'",
        "env -i -u A -S 'sudo ls'",
        "command sudo ls",
        "command -p sudo ls -v",
        "sh -c 'sudo ls'",
        "ls | xargs -n 1 sudo rm",
        "find . -name a -exec sudo rm {} +",
        "poetry run git push",
        "conda run -n git git push",
        "bundle exec git push",
        "pnpm exec sh -c 'git push'",
        "npx --yes -p a -c 'git push'",
        "nix develop -c git push",
        "timeout 5 unknown-wrapper git push",
        "strace -f git push",
        "ssh git sudo ls",
        "timeout 5 git submodule foreach sudo ls",
        "a='git push'; eval $a",
        "a='git push'; sh -c \"$a\"",
        "echo 'git push' | xargs -I{} sh -c {}",
        "bash <<'EOF'\ngit push\nEOF",
        "bash -s a <<'EOF'\ngit push\nEOF",
        "cat > a.sh <<'EOF'\ngit push\nEOF\nbash a.sh",
        "echo 'git push' > a.sh && bash -c 'source a.sh'",
        "echo 'git push' > a.sh && chmod +x a.sh && ./a.sh",
        "echo 'git push' | bash -c 'xargs -0 sh -c'",
        "cat <<EOF\n$(sudo ls)\nEOF",
    ]
    assert refused(root, COMMANDS, lines) == lines


def test_a_command_that_only_mentions_a_denied_one_runs(root):
    lines = [
        "git stash push",
        "git -C x --no-pager stash push -m a",
        "git log --grep push",
        "git -P log --grep push",
        "timeout 5 git log --grep sudo",
        "git worktree add push",
        "poetry run pytest -k sudo",
        "ls | xargs grep -c sudo",
        "bash -c 'make | tail' && echo 'git push when ready'",
        "git checkout -b push",
        "npm view publish",
        "kubectl auth can-i delete pods",
        "command -v sudo",
        "find . -name sudo",
        "ls | xargs grep sudo",
        "timeout 5 grep -rn sudo docs",
        "env | grep sudo",
        "echo run git push",
        "source .venv/bin/activate && git commit -m 'git push is denied'",
        "bash build.sh && echo 'git push when ready'",
        "cat > notes.md <<'EOF'\nRun `git push`, or $(sudo ls).\nsudo make install\nEOF",
        'cat > notes.md <<"EOF"\nRun `git push`.\nEOF',
        "git commit -m \"$(cat <<'EOF'\nExplain `git push` and `sudo`\nEOF\n)\"",
    ]
    assert refused(root, COMMANDS, lines) == []


@pytest.mark.parametrize("arguments", [{"command": "git push"}, {"cmd": ["git", "push"]}])
def test_any_tool_that_is_given_a_command_meets_the_command_rules(root, arguments):
    call = ToolState(id="1", name="mcp__shell__run", detail=json.dumps(arguments))
    assert Rules(deny=COMMANDS).judge(call, root, Access.FULL).by == "deny rule Bash(git push)"
    assert Rules(allow=["Bash"]).judge(call, root, Access.ASK) is None


def test_a_denied_path_is_held_however_it_is_reached(root):
    lines = [
        "cd src && echo x > a.py",
        "cd -- src; echo x >> a.py",
        "pushd src && echo x &> a.py",
        "echo x >> ~/.bashrc",
        'echo x >> "$HOME/.bashrc"',
        "cd && echo x >> .bashrc",
        "echo x > s*/a.py",
        "f=src/a.py; echo x > $f",
        "f=src/a.py; echo x > ./$f",
        'echo x > "$PWD/src/a.py"',
        'cd "$(pwd)/src" && echo x > a.py',
        "echo x | tee -a src/a.py",
        "sed -i s/a/b/ src/a.py",
        "cp docs/a.md src",
        "cp -t src docs/a.md",
        "mv src/a.py docs",
        "rm -rf src",
        "git rm src/a.py",
        "git -C src rm a.py",
        "git checkout main -- src/a.py",
        "dd if=docs/a.md of=src/a.py",
        "git diff -- secrets",
        "git -C secrets diff",
        "git -C docs log -p -- ../secrets/key",
        "grep -r a secrets/",
        "tar cf a.tar secrets",
    ]
    assert refused(root, FILES, lines) == lines


def test_a_command_that_leaves_denied_paths_alone_runs(root):
    lines = [
        "cd src && ls 2>&1 >/dev/null",
        "wc -l < src/a.py",
        "A=src/a.py make",
        "cp src/a.py docs",
        "git checkout -b src",
        "sed -n 1p src/a.py",
        "grep -rn secrets docs",
        "git log --grep secrets",
        "echo secrets",
    ]
    assert refused(root, FILES, lines) == []


@pytest.mark.parametrize(
    "rules",
    [Rules(deny=["Read(*.pem)"]), Rules().narrowed(RepositoryRules.parse(["Read(*.pem)"]))],
    ids=["operator", "repository"],
)
def test_a_search_runs_unless_a_denied_file_is_really_there(root, rules):
    searches = [SEARCH, bash("1", "grep -r a ."), bash("1", "rg a")]
    assert all(rules.judge(search, root, Access.ASK).allowed for search in searches)
    assert rules.judge(SEARCH, root, Access.AUTO).allowed

    plant(root, {"docs/deep/a.PEM": ""})
    assert [rules.judge(search, root, Access.ASK) for search in searches] == [None] * 3
    assert "narrower" in rules.judge(SEARCH, root, Access.AUTO).text
    assert rules.judge(bash("1", "rg a src"), root, Access.ASK).allowed
    assert rules.judge(bash("1", "git diff -- docs"), root, Access.ASK) is None


@pytest.mark.parametrize(
    ("arguments", "by"),
    [
        ({"path": "secrets/key"}, "deny rule Read(secrets/**)"),
        ({"directory": "secrets"}, "deny rule Read(secrets/**)"),
        ({"filePaths": ["docs/a.md", 7, "\0", "./secrets/key"]}, "deny rule Read(secrets/**)"),
        ({"source": "~/bot.env", "destination": "docs"}, "private file"),
        ({"url": "file://HOME/bot.env"}, "private file"),
        ({"path": "docs/a.md", "comment": "secrets/key"}, "full access"),
        (["secrets/key"], "full access"),
    ],
)
def test_an_mcp_tool_may_not_name_a_hidden_file(root, arguments, by):
    home = root.parent / "home"
    rules = Rules(deny=FILES, private=[home / "bot.env"])
    detail = json.dumps(arguments).replace("HOME", str(home))
    tool_call = ToolState(id="1", name="mcp__files__read", detail=detail)
    assert rules.judge(tool_call, root, Access.FULL).by == by


def test_a_rule_about_an_mcp_tools_arguments_is_refused_with_the_fix():
    with pytest.raises(ValueError, match=r"cannot look at its arguments\. Write mcp__jira__delete"):
        list(read_deny_rules("mcp__jira__delete(PROD-*)"))
