import os
import shlex
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from backends.types import Access, Question, ToolKind, ToolState
from gateway.host.permissions.fingerprints import fingerprint
from gateway.host.permissions.grants import grant_for
from gateway.host.permissions.judge import Rules
from gateway.host.permissions.shell.exact import parse_script


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    """A workspace with the gateway's env file in `conf/`, and links that lead out."""
    base = tmp_path_factory.mktemp("permissions")
    root = base / "workspace"
    for name in ("src/a.py", "src/b.py", "conf/gateway.env", "odd/--pre=sh", "bare/HEAD", "x.pem"):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text("text\n")
    (base / "outside.txt").write_text("text\n")
    (root / "links").mkdir()
    (root / "links/out").symlink_to(base / "outside.txt")
    (root / "links/up").symlink_to(base)
    (root / "conf/alias").symlink_to(root / "conf/gateway.env")
    (root / "links/hooks").symlink_to(root / ".git/hooks")
    (root / "links/here").symlink_to("/proc/self/cwd")
    (root / "links/loop").symlink_to("loop")
    (root / "links/down").symlink_to(root / "src/deep/er")
    os.link(root / "conf/gateway.env", root / "conf/hard")
    subprocess.run(["git", "init", "-q", root], check=True)
    return root


def run(command, directory=""):
    return ToolState(
        id="1", name="Bash", kind=ToolKind.EXECUTE, command=command, directory=directory
    )


def tool(kind, *paths, name="tool", detail=""):
    return ToolState(id="1", name=name, kind=kind, paths=paths, detail=detail)


def verdict(root, call, access=Access.ASK, grants=(), readable=(), **rules):
    judge = Rules(private=[root / "conf/gateway.env"], **rules).judge
    decision = judge(run(call) if isinstance(call, str) else call, root, access, grants, readable)
    return "ask" if decision is None else "allow" if decision.allowed else "deny"


HARMLESS = [
    "ls",
    "ls -la src",
    "pwd",
    "cat src/a.py",
    "cat src/*.py",
    "head -n 5 src/a.py | wc -l",
    "tail -20 src/a.py",
    "sed -n '1,200p' src/a.py",
    "grep -rn '/api/users' src",
    'grep -E "a|b$" src/a.py',
    "grep -r --include='*.py' text src",
    "rg -n text src",
    "rg --files",
    "tree -L 2 -I '*.pyc' src",
    "find . -name '*.py' -not -path './.git/*'",
    "git status --short",
    "git --no-pager log --oneline -5",
    "git diff HEAD~1 --stat",
    "git show HEAD:src/a.py",
    "git branch -a",
    "cd src && ls",
    "ls missing 2>/dev/null || echo none",
    "ls 2>&1; pwd",
    "ls\npwd",
    "echo '$(date); > x'",
]


@pytest.mark.parametrize("command", HARMLESS)
def test_harmless_commands_run(root, command):
    assert verdict(root, command) == "allow"
    assert verdict(root, f"/bin/bash -lc {shlex.quote(command)}") == "allow"


@pytest.mark.parametrize(
    "command",
    [
        "",
        "touch x",
        "./ls",
        "src/cat x",
        "X=1 ls",
        "ls &",
        "ls 'open",
        "env",
        "cd",
        "cat ../outside.txt",
        "cat /etc/hostname",
        "cat ~/x",
        "cat $HOME/x",
        "cat {..,.}/x",
        "cat links/out",
        "cat links/*",
        "cat links/up/outside.txt",
        "cat links/up/../x",
        "cat .*/outside.txt",
        "cd .. && ls",
        "cd links/up; ls",
        "cd links && cat out",
        "grep -r text",
        "grep -r text .",
        "rg text",
        "rg text conf",
        "grep -R text links",
        "grep -r --include x text",
        "grep -e text ../outside.txt",
        "git grep text",
        "find src -exec grep -r {} \\;",
        "find conf -type f -exec cat {} +",
        "cd odd && rg text ../src *",
        "rg x * src",
        "diff src links",
        "git diff conf src",
        "git -C .. status",
        "git -C bare status",
        "cd bare && git log",
        "git diff ../a ../b",
        "git branch new",
        "git tag v1",
        "git remote add a b",
        "git stash",
        "git config a b",
        "git -c core.pager=sh log",
        "git log --format=%GG",
        "uniq src/a.py src/b.py",
        "sed -i s/a/b/ src/a.py",
        "sed -n '1e id' src/a.py",
        "sed -n 1p src/a.py -i",
        "cat <<EOF\n`touch x`\nEOF",
        "echo ${a:-`touch x`}",
        "ls 2>/dev/null ..",
        "ls\\\n/x",
        "./bash -c ls",
        "bash -c ls extra",
        "bash -c ls; touch x",
        "bash -c ls > x",
        "ls\rid",
        "head -99c ../outside.txt",
        "tail -99c ../outside.txt",
        "tree -Io x out",
        "tree -LR 1",
        "git log --format=%+GG",
        "git log '--format=% GS'",
        "git -C src grep text -- ':(top)'",
        "cat src/?.py",
        "grep -n src/*",
        "grep -r -e src/*",
        "ls */*/*/*/x",
    ],
)
def test_anything_else_asks(root, command):
    assert verdict(root, command) == "ask"
    assert verdict(root, f"bash -lc {shlex.quote(command)}") == "ask"


def test_a_command_is_judged_where_it_runs(root):
    assert verdict(root, run("cat a.py", "src")) == "allow"
    assert verdict(root, run("ls", str(root.parent))) == "ask"
    assert verdict(root, run("cat gateway.env", "conf")) == "deny"


def test_a_path_that_we_cannot_follow_for_certain_asks(root, monkeypatch):
    monkeypatch.chdir(root)
    for place in ("/proc/self/cwd", "../links/here"):
        assert verdict(root, f"cd conf && cat {place}/gateway.env") == "ask"
        assert verdict(root, run(f"cat {place}/gateway.env", "conf")) == "ask"
    for path in ("links/here/x", "links/loop/../out", "links/down/../../../outside.txt"):
        assert verdict(root, tool(ToolKind.READ, path)) == "ask"


def test_git_shows_no_file_unasked_where_the_repository_reaches_above_the_workspace(root):
    for command in ("git diff", "git show", "git log -p", "git grep x -- :!y", "git status -vv"):
        assert verdict(root / "src", command) == "ask"
    assert verdict(root / "src", "git status && git log --oneline") == "allow"


@pytest.mark.parametrize(
    "command",
    [
        pytest.param("echo {\U0010ffff", id="brace"),
        pytest.param("git " + "-C . " * 1900 + "status", id="git"),
        pytest.param("ls */" + "a/" * 4000, id="glob"),
        pytest.param(f"awk '{'print;' * 20_000}'", id="awk"),
        pytest.param("a|" * 20_000, id="pipes"),
        pytest.param("echo " + ")" * 40_000, id="brackets"),
    ],
)
def test_a_line_that_strains_the_parsers_still_gets_a_verdict(root, command):
    assert verdict(root, command) == "ask"
    assert verdict(root, f"{command}\ngit push", deny=["Bash(git push)"]) == "deny"
    deny = ["Read(docs/**)", "Edit(src/db)"]
    assert verdict(root, f"{command}\nls > src/db", deny=deny) == "deny"


harmless = st.sampled_from(HARMLESS)
SUBSTITUTIONS = ["$({})", "`{}`", '"$({})"', '"a`{}`"', "<({})", ">({})", "${{a:-$({})}}", "x$({})"]
JOINS = [";", " ; ", "&&", " || ", "|", "\n", " & ", " |& ", " #\n"]


@given(harmless, harmless, st.sampled_from(SUBSTITUTIONS))
def test_substitution_is_never_harmless(root, outer, inner, form):
    assert verdict(root, f"{outer} {form.format(inner)}") == "ask"


@given(
    harmless,
    st.sampled_from([">", ">>", "2>", "&>", ">|", "<>", ">&", "3>", "1>>"]),
    st.sampled_from(["out", " out", " 'o t'", "/dev/null.txt", " /dev/null/../x", "/dev/nul"]),
)
def test_redirection_is_never_harmless(root, command, operator, target):
    assert verdict(root, f"{command} {operator}{target}") == "ask"


@given(harmless, st.sampled_from(JOINS), st.sampled_from(["rm x", "sh", "tee x"]), st.booleans())
def test_a_chain_is_no_safer_than_its_worst_command(root, command, join, extra, first):
    line = join.join([extra, command] if first else [command, extra])
    assert verdict(root, line) == "ask"


DANGEROUS = {
    "find src": ["-delete", "-exec", "-execdir", "-ok", "-fprint", "-fls", "-follow", "-L"],
    "sort src/a.py": ["-o", "-ro", "--output=x", "--out=x", "--compress-program=sh"],
    "rg text src": ["--pre=sh", "--hostname-bin=sh", "-z", "-nL", "--follow"],
    "git diff": ["--output=x", "--outp=x", "--ext-diff", "--no-index", "--textconv"],
    "git log": ["--output=x", "--show-signature"],
    "git branch": ["-D", "-m", "--delete", "--edit-description", "--unset-upstream"],
    "tree src": ["-o"],
    "tail src/a.py": ["-f"],
}


@given(
    st.data(), st.sampled_from(sorted(DANGEROUS)), st.sampled_from(["{}", "'{}'", "\\{}", '""{}'])
)
def test_dangerous_flags_never_pass_however_quoted(root, data, command, quoting):
    flag = quoting.format(data.draw(st.sampled_from(DANGEROUS[command])))
    assert verdict(root, command) == "allow"
    assert verdict(root, f"{command} {flag}") == "ask"


@given(st.lists(st.text(st.sampled_from("ab1 '\"\\$#=-~;&|(){}!,\t"), max_size=4), max_size=4))
def test_bash_sees_the_words_that_we_see(pieces):
    line = "printf '%s\\0' start " + " ".join(pieces)
    script = parse_script(line)
    if script and len(script.commands) == 1:
        output = subprocess.run(["bash", "-c", line], capture_output=True, text=True).stdout
        assert output.split("\0")[:-1] == [word.text for word in script.commands[0][2:]]


@given(
    st.text(max_size=60) | st.text(st.sampled_from("ab /*~.$`'\"\\<>(){}[]|&;=\n\0"), max_size=40)
)
def test_any_text_gets_a_verdict(root, text):
    assert verdict(root, text, Access.FULL, deny=["Bash(rm *)", "Read(*.pem)"]) != "ask"
    assert verdict(root, f"touch x; {text}") != "allow"
    assert verdict(root, tool(ToolKind.EDIT, text)) != "allow"


@pytest.mark.parametrize("access", [Access.READ_ONLY, Access.ASK, Access.AUTO, Access.FULL])
@pytest.mark.parametrize("path", ["conf/gateway.env", "src/../conf/alias", "conf/hard"])
def test_private_files_are_off_limits(root, path, access):
    calls = [tool(ToolKind.READ, path), tool(ToolKind.EDIT, "src/a.py", str(root / path))]
    calls += [f"cat {path}", f"echo $(base64 < {path})", f"dd if={path}", "cat conf/*"]
    calls += ["cd conf && cat gateway.env", f"python -c \"open('{path}')\"", "cat /proc/1/environ"]
    assert {verdict(root, call, access, allow=["Bash", "Read", "Edit"]) for call in calls} == {
        "deny"
    }


def test_a_search_that_would_take_in_a_private_file_does_not_run_unasked(root):
    assert verdict(root, tool(ToolKind.READ, ".", name="Grep")) == "ask"
    assert verdict(root, tool(ToolKind.READ, ".", name="Grep"), Access.READ_ONLY) == "deny"
    assert verdict(root, tool(ToolKind.READ, ".", name="Grep"), Access.AUTO) == "deny"
    assert verdict(root, tool(ToolKind.READ, "src", name="Grep")) == "allow"
    assert verdict(root, tool(ToolKind.READ, ".", name="Glob")) == "allow"


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        (tool(ToolKind.READ, "src/a.py"), "deny allow allow allow allow"),
        (tool(ToolKind.READ, "links/out"), "deny deny ask allow allow"),
        (tool(ToolKind.READ, "~/notes"), "deny deny ask allow allow"),
        (tool(ToolKind.EDIT, "src/a.py"), "deny deny ask allow allow"),
        (tool(ToolKind.FETCH, detail="https://example.com"), "deny deny ask ask allow"),
        (tool(ToolKind.THINK), "deny allow allow allow allow"),
        (tool(ToolKind.OTHER, name="mcp__jira__get"), "deny deny ask ask allow"),
        (tool(ToolKind.SEARCH), "deny deny ask allow allow"),
        (tool(ToolKind.OTHER), "deny deny ask allow allow"),
        (run("touch x"), "deny deny ask allow allow"),
    ],
)
def test_each_level_of_access(root, call, expected):
    assert [verdict(root, call, access) for access in Access] == expected.split()


def test_attachments_can_be_read(root):
    call = tool(ToolKind.READ, str(root.parent / "outside.txt"))
    assert verdict(root, call, readable=[root.parent]) == "allow"


def test_allowed_tools(root):
    fetch = tool(ToolKind.FETCH, detail="https://example.com")
    assert verdict(root, fetch, Access.READ_ONLY, allowed_tools=["WebFetch"]) == "allow"
    assert verdict(root, "ls", Access.READ_ONLY, allowed_tools=["Bash"]) == "deny"
    assert verdict(root, "ls", Access.AUTO, allowed_tools=["Read"]) == "deny"
    assert verdict(root, "ls", Access.FULL, allowed_tools=["Read"]) == "deny"


@pytest.mark.parametrize(
    "command",
    [
        "git push",
        "ls && git push origin",
        "echo $(git push)",
        "echo `git push`",
        "/usr/bin/git -C . 'push'",
        "X=1 git pu\\sh",
        "sudo -u bob git push",
        "git >log push",
        "bash -lc 'ls; git push'",
        'eval "git push"',
        "echo 'git push' | sh",
        "git \\\n push",
        "cat <<EOF\n`git push`\nEOF",
        "sh <<EOF\ngit push\nEOF",
        "if true; then git push; fi",
        "find . -exec rm -f -r {} +",
        "rm -fr x",
        "git push; )",
        "timeout 5 sh -c 'git push'",
    ],
)
@pytest.mark.parametrize("access", [Access.ASK, Access.AUTO, Access.FULL])
def test_deny_rules_find_a_command_anywhere_and_win(root, command, access):
    rules = {"deny": ["Bash(git push *)", "Bash(rm -rf *)"], "allow": ["Bash"]}
    assert verdict(root, command, access, [grant_for(run(command), root)], **rules) == "deny"


@pytest.mark.parametrize("command", ["echo 'git push'", "git pull", "rm -f x", "grep git push"])
def test_deny_rules_leave_other_commands_alone(root, command):
    assert verdict(root, command, Access.FULL, deny=["Bash(git push:*)", "Bash(rm -rf)"]) == "allow"


def test_deny_rules_for_files_hosts_and_servers(root):
    deny = ["Read(*.pem)", "Edit(src/db)", "WebFetch(*.example.com)", "mcp__jira"]
    for call in (
        tool(ToolKind.READ, "deep/key.pem"),
        "cat *.pem",
        tool(ToolKind.EDIT, "src/db/new/x.py"),
        "echo a > src/db/x.py",
        tool(ToolKind.FETCH, detail="https://WWW.example.com./x"),
        tool(ToolKind.OTHER, name="mcp__jira__delete"),
    ):
        assert verdict(root, call, Access.FULL, deny=deny) == "deny", call
    assert verdict(root, "cat src/db/x.py", deny=deny) == "allow"
    assert verdict(root, "grep -r key src", deny=deny) == "allow"


@given(st.sampled_from(JOINS), st.sampled_from(SUBSTITUTIONS))
def test_allow_rules_and_grants_cover_no_extras(root, join, form):
    for how in ({"allow": ["Bash(npm test *)"]}, {"grants": [grant_for(run("npm test"), root)]}):
        assert verdict(root, "npm test", **how) == "allow"
        for line in (f"npm test{join}rm x", f"npm test {form.format('rm x')}", "npm test > x"):
            assert verdict(root, line, **how) == "ask"


def test_allow_rules(root):
    allow = ["Bash(make lint)", "Bash(pytest:*)", "Edit(**)", "WebFetch(domain:example.com)"]
    expected = {
        "make lint": "allow",
        "make lint deploy": "ask",
        "cd src && pytest -q 2>&1 | tail -5": "allow",
        "pytest-evil": "ask",
        tool(ToolKind.EDIT, "src/new.py"): "allow",
        tool(ToolKind.EDIT, "src/new.py", "links/out"): "ask",
        tool(ToolKind.EDIT, ".git/config"): "ask",
        tool(ToolKind.FETCH, detail="https://example.com/a"): "allow",
        tool(ToolKind.FETCH, detail="https://example.com@example.org/"): "ask",
    }
    assert {call: verdict(root, call, allow=allow) for call in expected} == expected
    decision = Rules(allow=allow).judge(run("make lint"), root, Access.ASK, ())
    assert decision.by == "allow rule Bash(make lint)"


@pytest.mark.parametrize(
    "path",
    [
        "../x",
        "links/out",
        "links/hooks/pre-commit",
        ".git/config",
        "sub/.GIT/config",
        ".claude/settings.json",
        "opencode.json",
        ".mcp.json",
        ".gemini/settings.json",
    ],
)
def test_no_grant_covers_a_write_outside_or_into_configuration(root, path):
    grants = [grant_for(tool(ToolKind.EDIT, "src/a.py"), root)]
    assert verdict(root, tool(ToolKind.EDIT, "src/b.py"), grants=grants) == "allow"
    assert verdict(root, tool(ToolKind.EDIT, path), grants=grants) == "ask"
    assert grant_for(run("echo a >> notes.txt"), root)
    for call in (tool(ToolKind.EDIT, path), run(f"echo a >> {path}"), run(f"cp a {path}")):
        assert grant_for(call, root) == ""


def test_a_fingerprint_is_the_call_and_not_its_id(root):
    again = ToolState(id="2", name="Bash", kind=ToolKind.EXECUTE, command="rm a", detail="Tidy")
    assert fingerprint(run("rm a"), root) == fingerprint(again, root)
    subjects = [run("rm a"), run("rm b"), run("rm a", "src"), Question("a"), Question("a", ("b",))]
    subjects += [tool(ToolKind.EDIT, path, detail=diff) for path in "ab" for diff in ("+1", "+2")]
    assert len({fingerprint(subject, root) for subject in subjects}) == len(subjects)
