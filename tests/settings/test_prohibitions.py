"""A setting that is meant to forbid something never loads as one that forbids nothing."""

from pathlib import Path

import pytest

from backends.types import Access, ToolKind, ToolState
from gateway.host.permissions.judge import Rules
from gateway.host.workspace.contracts.contract import matches
from tests.settings.test_variables import elsewhere, load, problems  # noqa: F401


def config(section):
    Path("config.yaml").write_text(f"channels:\n  C1:\n    {section}\n")
    return {"CONFIG_FILE": "config.yaml"}


def denies(rules, target):
    """`target` is a URL, an MCP tool's name, or a command line."""
    if target.startswith("http"):
        call = ToolState(id="1", name="WebFetch", kind=ToolKind.FETCH, detail=target)
    elif target.startswith("mcp__"):
        call = ToolState(id="1", name=target, kind=ToolKind.OTHER)
    else:
        call = ToolState(id="1", name="Bash", kind=ToolKind.EXECUTE, command=target)
    return not Rules(deny=rules).judge(call, Path.cwd(), Access.FULL).allowed


@pytest.mark.parametrize(
    "value",
    [
        "Bash(git push) Bash(sudo)",
        "Bash(git push); Bash(sudo);",
        "Bash(git push)Bash(sudo)",
        "bash (git push) BASH (sudo)",
        "[Bash(git push), Bash(sudo)]",
        '["Bash(git push)", "Bash(sudo)"]',
        '"Bash(git push),Bash(sudo)"',
        "'Bash(git push) Bash(sudo)' # don't (ever), please",
        "Bash(\"git push\"),Bash('sudo')",
        "Bash(“git push”),Bash(`sudo`)",
        'Bash("git push" *),Bash("sudo:*")',
        "Bash(Git Push),Bash(SUDO)",
        "Bash(git\u00a0push),Bash(\u200bsudo)",
    ],
)
def test_rules_for_commands_are_read_as_meant(value):
    settings = load(DENY_RULES=value)
    denied = [denies(settings.deny_rules, line) for line in ("git push", "sudo ls", "git log")]
    assert (denied, settings.warnings) == ([True, True, False], ())


@pytest.mark.parametrize(
    ("rule", "target"),
    [
        ('Read("*.pem")', "cat a.pem"),
        ("Read(*.{pem, key})", "cat a.key"),
        ("Read(./)", "cat a"),
        ("Read(keys/./a)", "cat keys/a"),
        ("WebFetch(example.com/admin)", "https://example.com/admin"),
        ("WebFetch(example.com:8080)", "http://example.com:8080/"),
        ("WebFetch(https://*.example.com/*)", "https://a.example.com/b"),
        ("WebFetch(Domain: Example.com.)", "https://example.com/"),
        ("WebFetch(https://example.com/a?b=c)", "https://example.com/"),
        ("WebFetch(2001:db8::1)", "http://[2001:db8::1]/"),
        ("WebFetch([2001:db8::1]:80)", "http://[2001:db8::1]/"),
        ("WebFetch(https://example.com?a=b)", "https://example.com/"),
        ("WebFetch(172.1[6-9].*)", "http://172.17.0.1/"),
        ("WebFetch(fe80:*)", "http://[fe80::1]/"),
        ("WebFetch(localhost:*)", "http://localhost:80/"),
        ("mcp__Jira", "mcp__jira__delete"),
        ("mcp__jira__", "mcp__jira__delete"),
        ("Bash(cut -d, -f1)", "cut -d, -f1 a"),
        ("Bash(grep 'a|b, c')", "grep 'a|b, c'"),
        ("Bash(find * -exec * ;)", "find . -exec rm {} \\;"),
        ("Bash(mkfs.*)", "mkfs.ext4 a"),
        ("Bash(rm *.*.bak)", "rm a.1.bak"),
        ('Bash("git" "push")', "git push"),
        ("Bash(go test ./...)", "go test ./..."),
        ("Bash(npm run db:drop:*)", "npm run db:drop"),
    ],
)
def test_a_rule_denies_what_it_names(rule, target):
    settings = load(DENY_RULES=rule)
    assert denies(settings.deny_rules, target) and not denies(settings.deny_rules, "mcp__a__b")
    assert settings.warnings == ()


@pytest.mark.parametrize(
    ("rule", "target"),
    [
        ("Bash(git branch -D)", "git branch -d a"),
        ("Bash(psql *DELETE*)", "psql -c 'select deleted_at from a'"),
        ("Bash(git push)", "git commit -m Push"),
        ("WebFetch(file://*)", "https://example.com/"),
        ("WebFetch(fd*:*)", "https://fdic.example/"),
    ],
)
def test_a_rule_denies_no_more_than_it_names(rule, target):
    assert not denies(load(DENY_RULES=rule).deny_rules, target)


def test_an_allow_rule_keeps_its_letter_case():
    call = ToolState(id="1", name="mcp__DOCS__edit", kind=ToolKind.OTHER)
    assert Rules(allow=("mcp__docs",)).judge(call, Path.cwd(), Access.ASK) is None


def test_an_allow_rule_for_a_path_does_not_become_one_for_its_host():
    assert load(ALLOW_RULES="WebFetch(example.com/a)").allow_rules == ("WebFetch(example.com/a)",)


@pytest.mark.parametrize(
    ("rule", "said"),
    [
        ("Bash(curl * | sh)", "one command"),
        ("Bash(git add && git push)", "one command"),
        ("Bash(git push <remote>)", "one command"),
        ("Bash(git push, sudo)", "a rule for each"),
        ("Bash(sudo,su)", "a rule for each"),
        ("Bash(git {push,reset})", "a rule for each"),
        ("Bash(git push ...)", "*"),
        ("Bash(git push \N{EM DASH}force)", "hyphens"),
        ("Bash(git:push)", "program"),
        ("Bash(CI=1 git push)", "program"),
        ("Bash(^git push)", "program"),
        ('Bash("git push)', "program"),
        ('Bash("git push" "sudo")', "a rule for each"),
        ("Bash('sudo' 'git push')", "a rule for each"),
        ("Bash(git.*push)", "regular expression"),
        ("Bash(git push.*--force)", "regular expression"),
        ("Bash(git\\s+push)", "regular expression"),
        ("Bash(git push$)", "regular expression"),
        ("Read(./../x)", "absolute"),
        ("Edit(src/../../x/**)", "absolute"),
        ('Bash("")', "is not a rule"),
        ("Read(*.pem, *.key)", "several"),
        ("Read(*.pem *.key)", "several"),
        ("Read(../secrets/**)", "absolute"),
        ("Read(secrets:*)", "/**"),
        ("Read($HOME/.ssh/**)", "variable"),
        ("Edit(src\\db\\**)", "forward slashes"),
        ("WebFetch(a.com, b.com)", "one host"),
        ("WebFetch(.example.com)", "*.example.com"),
        ("WebFetch(10.0.0.0/8)", "10.*"),
        ("mcp__", "mcp__SERVER__TOOL"),
    ],
)
def test_a_deny_rule_that_could_match_nothing_is_refused(rule, said):
    (problem,) = problems(DENY_RULES=rule)
    assert problem.startswith("DENY_RULES: ") and said in problem


@pytest.mark.parametrize(
    "value",
    [
        "[src/db/**, *.lock]",
        "[ 'src/db/**', *.lock, ]",
        '"src/db/**,*.lock"',
        "src/db/**,*.lock # the schema, and what's generated",
        "'src/db/**, *.lock'  # as Docker leaves it",
        "src/db/**\n# a comment\n*.lock",
        "{./src/db, *.lock}",
        "src/{db, auth}/**,*.{sum, lock}",
        "\u200bsrc/db/**,*.lock",
    ],
)
def test_globs_are_read_as_meant(value):
    settings = load(FORBIDDEN_GLOBS=value)
    found = [matches(path, settings.forbidden_globs) for path in ("src/db/a", "a.lock", "src/a")]
    assert (found, settings.warnings) == ([True, True, False], ())


@pytest.mark.parametrize(
    ("glob", "path"),
    [
        ("[a-z]*/[0-9]", "ab/1"),
        ("[0-9]", "1/a"),
        ("[Tt]ests/*.[ch]", "tests/a.c"),
        ("app/(auth)/\\[id\\]/$slug.tsx", "app/(auth)/[id]/$slug.tsx"),
        ("{{name}}/**", "{{name}}/a"),
        ("{src,lib}/{a,b}", "lib/b"),
        ("my\\ docs/**", "my docs/a"),
        ("my?docs/**", "my docs/a"),
        ("[[]id]", "[id]/a"),
        ("#notes#", "#notes#"),
        ("bob's/**", "bob's/a"),
    ],
)
def test_an_unusual_glob_stays_as_it_is(glob, path):
    settings = load(FORBIDDEN_GLOBS=glob)
    assert (settings.forbidden_globs, settings.warnings) == ((glob,), ())
    assert matches(path, settings.forbidden_globs)


@pytest.mark.parametrize("name", ["FORBIDDEN_GLOBS", "ALLOWED_GLOBS"])
@pytest.mark.parametrize(
    ("value", "said"),
    [
        ("src/db/** *.lock", "commas"),
        ("*.lock src/db", "commas"),
        ("*.mp3 *.mp4", "commas"),
        ("secrets/ .env", "commas"),
        (".env secrets", "commas"),
        ("package.json yarn.lock", "commas"),
        ("secrets **/*.pem", "commas"),
        ("src/db/**:*.lock", "commas"),
        ("src/db/**，*.lock", "commas"),
        ('"secrets" "keys"', "quote"),
        ('"secrets', "quote"),
        ("- secrets\n- keys", "list"),
        ("**,!secrets/**", "!"),
        ("*.(pem|key)", "braces"),
        ("^secrets/.*$", "regular expression"),
        ("*.{pem}", "braces"),
        ("{./src,./lib}/**", "root"),
        ("C:/repo/src", "root"),
        ("/src/db", "root"),
        ("secrets\\", "forward slashes"),
        ("${SECRETS}/**", "variable"),
        ("a[1,2].txt", "square bracket"),
    ],
)
def test_a_glob_that_could_match_nothing_is_refused(name, value, said):
    problem, *_ = problems(**{name: value})
    assert problem.startswith(f"{name}: ") and said in problem


@pytest.mark.parametrize(
    ("name", "value", "said"),
    [
        ("FORBIDDEN_GLOBS", "my docs/**", "one path"),
        ("FORBIDDEN_GLOBS", "docs/Release Notes *.md", "one path"),
        ("FORBIDDEN_GLOBS", "src/**.sql", "**/*"),
        ("FORBIDDEN_GLOBS", "config\\.env", "forward slashes"),
        ("FORBIDDEN_GLOBS", "app/[id]/**", "one character"),
        ("DENY_RULES", "Read(my docs/**)", "one path"),
        ("DENY_RULES", "Edit(/no-such-folder/**)", "absolute"),
        ("DENY_RULES", "Bash(git push,sudo)", "one command"),
        ("DENY_RULES", 'Bash("./my script.sh")', "program"),
        ("ALLOWED_TOOLS", "Bash(git *)", "all of Bash"),
    ],
)
def test_what_may_be_meant_as_it_stands_loads_with_a_warning(name, value, said):
    settings = load(**{name: value})
    (warning,) = settings.warnings
    assert getattr(settings, name.lower()) == (value,)
    assert warning.startswith(f"{name}: ") and said in warning


@pytest.mark.parametrize(
    "value", ["Read,Grep # but not Bash", "Read Grep #not Bash", '"Read,Grep"', "[Read, Grep]"]
)
def test_tools_are_read_as_meant(value):
    assert load(ALLOWED_TOOLS=value).allowed_tools == ("Read", "Grep")


@pytest.mark.parametrize("name", ["ALLOWED_CHANNELS", "APPROVERS"])
@pytest.mark.parametrize("value", ["[]", "[ ]", '""', "[,]", "# general"])
def test_a_list_with_nothing_in_it_never_means_everything(name, value):
    assert problems(**{name: value})[0].startswith(f"{name}: ")


def test_empty_quotes_do_not_allow_the_default_backend():
    settings = load(AGENT_BACKEND="codex", ALLOWED_BACKENDS='""')
    assert settings.policy().allowed_backends == ("codex",)


@pytest.mark.parametrize("value", ["#general", "#general, #dev-ops", "#general #random # ours"])
def test_a_channels_name_is_not_taken_for_a_comment(value):
    (problem,) = problems(f"ALLOWED_CHANNELS= {value}")
    assert "line 1 (ALLOWED_CHANNELS)" in problem and "Copy the id" in problem


def test_a_comment_in_place_of_a_value_leaves_it_unset():
    settings = load("ALLOWED_CHANNELS= # general")
    assert (settings.allowed_channels, settings.warnings) == ((), ())


@pytest.mark.parametrize("line", ["ALLOWED_CHANNELS= #general and #dev", "APPROVERS= #oncall"])
def test_a_comment_that_may_be_meant_as_a_value_warns(line):
    (warning,) = load(line).warnings
    assert "line 1" in warning and "starts a comment" in warning


def test_such_a_comment_does_no_harm_when_the_value_is_set_elsewhere():
    line = "ALLOWED_CHANNELS= #general\n"
    assert load(line, ALLOWED_CHANNELS="C1").allowed_channels == ("C1",)
    assert load(line + "ALLOWED_CHANNELS=C1").allowed_channels == ("C1",)


@pytest.mark.parametrize(
    ("name", "value", "readings"),
    [
        ("QUERY_TIMEOUT_MS", "600.000", "600000 or 600"),
        ("MAX_DIFF_BYTES", "200.000", "200000 or 200"),
        ("BUDGET_DAILY_USD", "$1.000", "1000 or 1"),
        ("BUDGET_USER_DAILY_USD", "1,500", "1500 or 1.5"),
        ("APPROVAL_TIMEOUT_SECONDS", "14.400", "14400 or 14.4"),
        ("WORKTREE_IDLE_DAYS", "1.000", "1000 or 1"),
    ],
)
def test_a_number_with_two_readings_is_refused(name, value, readings):
    (problem,) = problems(**{name: value})
    assert problem.startswith(f"{name}: ") and readings in problem


def test_numbers_with_one_reading_load():
    Path("config.yaml").write_text("backends: {openai: {prices: {a: {input: 1.250, output: $2}}}}")
    settings = load(
        QUERY_TIMEOUT_MS="600000.0",
        BUDGET_DAILY_USD="0.500",
        BUDGET_USER_DAILY_USD="1.125",
        CONFIG_FILE="config.yaml",
    )
    assert (settings.query_timeout_ms, settings.price("openai", "a").input) == (600_000, 1.25)
    assert (settings.budget_daily_usd, settings.budget_user_daily_usd) == (0.5, 1.125)


@pytest.mark.parametrize(
    ("name", "meant"),
    [
        ("DENIED_RULES", "DENY_RULES"),
        ("THREADHAND_SANDBOX", "SANDBOX"),
        ("DAILY_BUDGET_USD", "BUDGET_DAILY_USD"),
        ("FORBID_GLOB", "FORBIDDEN_GLOBS"),
    ],
)
def test_a_limit_under_other_words_is_refused(name, meant):
    for found in (problems(**{name: "1"}), problems(f"{name}=1")):
        assert f"Did you mean {meant}?" in found[0]


def test_such_a_name_may_feed_the_setting():
    assert load("SANDBOX=${THREADHAND_SANDBOX}", THREADHAND_SANDBOX="bubblewrap").warnings == ()


def test_such_a_name_counts_as_unset_when_it_is_empty():
    assert load(THREADHAND_SANDBOX="").warnings == ()


def test_such_a_name_may_be_passed_to_agents_by_its_prefix():
    assert load(DAILY_BUDGET_USD="5", AGENT_ENV="DAILY_*").warnings == ()


@pytest.mark.parametrize(
    ("name", "meant"),
    [
        ("DISALLOWED_TOOLS", "DENY_RULES"),
        ("BLOCKED_COMMANDS", "DENY_RULES"),
        ("FORBIDDEN_PATHS", "FORBIDDEN_GLOBS"),
        ("SANDBOXED", "SANDBOX"),
        ("NETWORK_ALLOWLIST", "NETWORK_ALLOW"),
        ("DAILY_BUDGET", "BUDGET_DAILY_USD"),
        ("QUERY_TIMEOUT_SECONDS", "QUERY_TIMEOUT_MS"),
        ("SLACK_ALLOWED_CHANNELS", "ALLOWED_CHANNELS"),
    ],
)
def test_a_name_that_may_be_another_programs_warns(name, meant):
    (warning,) = load(**{name: "1"}).warnings
    assert warning.startswith(name) and meant in warning
    assert load(**{name: "1"}, AGENT_ENV=name).warnings == ()


def test_a_prohibition_is_never_taken_for_a_misspelt_permission():
    assert "Did you mean DENY_RULES?" in problems("DISALLOWED_TOOLS=Bash")[0]


@pytest.mark.parametrize(
    ("section", "said"),
    [
        ("contract: {forbidden_globs: [src/db/** yarn.lock]}", "commas"),
        ("contract: {forbidden_globs: ['src/db/**, *.lock']}", "several"),
        ("contract:\n      allowed_globs: !secrets/**", "starts with !"),
        ("contract: {max_diff_bytes: 200.000}", "200000 or 200"),
        ("budget: 1.000", "1000 or 1"),
    ],
)
def test_the_config_file_is_held_to_the_same(section, said):
    (problem,) = problems(**config(section))
    assert "channels.C1." in problem and said in problem


@pytest.mark.parametrize(
    ("section", "key"),
    [
        ("access:", "access (line 3)"),
        ("approvers: #alice", "approvers (line 3)"),
        ("contract:\n      forbidden_globs:\n      # - a", "contract.forbidden_globs (line 4)"),
        ("contract: {forbidden_globs: [secrets keys]}", "contract.forbidden_globs"),
    ],
)
def test_a_doubtful_key_in_the_config_file_warns(section, key):
    (warning,) = load(**config(section)).warnings
    assert warning.startswith(f"CONFIG_FILE: channels.C1.{key}: ")


def test_a_key_that_is_unset_on_purpose_does_not_warn():
    assert load(**config("budget: null")).warnings == ()


def test_a_channels_name_in_capitals_warns():
    Path("config.yaml").write_text("channels: {GENERAL: {access: none}}")
    (warning,) = load(CONFIG_FILE="config.yaml").warnings
    assert "GENERAL" in warning and "looks like a name" in warning
