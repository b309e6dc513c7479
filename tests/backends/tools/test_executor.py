import asyncio
import json
import os
import subprocess
from dataclasses import replace

import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st

from backends.diff import unified_diff
from backends.tools import executor, search
from backends.tools.calls import MAX_OUTPUT, ToolCall
from backends.types import (
    Access,
    Attachment,
    BackendAdapterConfig,
    ToolKind,
    ToolStatus,
    TurnRequest,
)
from gateway.host.permissions.judge import Rules
from tests.backends.tools.person import PNG, Person


class Bench(Person):
    def __init__(self, root):
        super().__init__()
        self.root = root
        self.config = BackendAdapterConfig()
        self.request = TurnRequest(prompt="", directory=root, access=Access.FULL)

    @property
    def executor(self):
        return executor.ToolExecutor(self.config, self.request, self.on_event, self.authorize)

    async def run(self, name, **arguments):
        return await self.executor.run(ToolCall("c1", name, json.dumps(arguments)))

    def put(self, name, data):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data.encode() if isinstance(data, str) else data)
        return path


@pytest.fixture
def bench(tmp_path):
    (tmp_path / "work").mkdir()
    return Bench(tmp_path / "work")


CALLS = {
    "read": {"file_path": "a.txt"},
    "glob": {"pattern": "*"},
    "grep": {"pattern": "old"},
    "write": {"file_path": "a.txt", "content": "new\n"},
    "edit": {"file_path": "a.txt", "old_string": "old", "new_string": "new"},
    "bash": {"command": "cat a.txt; echo new > a.txt"},
}


@pytest.mark.parametrize("name", CALLS)
async def test_a_denied_call_does_nothing_even_under_full_access(bench, name):
    path = bench.put("a.txt", "old\n")
    bench.allows = lambda call: call.id != "c1"
    result = await bench.run(name, **CALLS[name])
    assert (result.failed, result.text) == (True, "Permission denied. Not today.")
    assert path.read_text() == "old\n"
    assert [(e.name, e.status) for e in bench.events] == [
        (name.title(), ToolStatus.RUNNING),
        (name.title(), ToolStatus.FAILED),
    ]


@pytest.mark.parametrize(
    ("access", "allowed", "names"),
    [
        (Access.NONE, None, set()),
        (Access.READ_ONLY, None, {"read", "glob", "grep"}),
        (Access.READ_ONLY, ("Read", "Bash"), {"read"}),
        (Access.ASK, None, set(CALLS)),
        (Access.FULL, ("Edit", "Bash(git *)", "WebFetch"), {"edit", "bash"}),
    ],
)
async def test_only_the_offered_tools_run(bench, access, allowed, names):
    bench.request = replace(bench.request, access=access)
    bench.config = replace(bench.config, allowed_tools=allowed)
    assert {tool.name for tool in bench.executor.tools} == names
    for name in CALLS.keys() - names:
        assert "There is no tool" in (await bench.run(name, **CALLS[name])).text
    assert not bench.asked


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ('{"file_path": "a', "not valid JSON"),
        ("[]", "JSON object"),
        ("", "`file_path` must be given"),
        ('{"file_path": "a", "offset": true}', "`offset` must be given as a JSON integer"),
        ('{"file_path": "a", "limit": 0}', "1 or more"),
        ('{"file_path": "a\\u0000"}', "null"),
        ('{"file_path": "a\\ud800"}', "surrogates"),
    ],
)
async def test_bad_arguments_are_explained(bench, arguments, said):
    result = await bench.executor.run(ToolCall("c1", "read", arguments))
    assert result.failed
    assert said in result.text


@pytest.mark.parametrize("tool", ["read", "write", "edit", "grep", "glob"])
@pytest.mark.parametrize(
    "name", ["../work2/a.txt", "{outside}", "link", "folder/a.txt", "loop/../link", "dangling"]
)
async def test_file_tools_stay_inside(bench, tool, name):
    outside = bench.put("../work2/a.txt", "old secret").resolve()
    (bench.root / "link").symlink_to(outside)
    (bench.root / "folder").symlink_to(outside.parent)
    (bench.root / "loop").symlink_to("loop")
    (bench.root / "dangling").symlink_to(outside.with_name("b.txt"))
    name = name.format(outside=outside)
    result = await bench.run(tool, **CALLS[tool] | {"file_path": name, "path": name})
    assert "outside the working directory" in result.text
    assert os.listdir(outside.parent) == ["a.txt"]
    assert outside.read_text() == "old secret"


async def test_an_attachment_can_be_read_but_not_changed(bench):
    path = bench.put("../uploads/log.txt", "old")
    other = bench.put("../uploads/other.txt", "old")
    bench.request = replace(bench.request, attachments=(Attachment(path, "text/plain"),))
    assert (await bench.run("read", file_path=str(path))).text == "1\told"
    assert (await bench.run("read", file_path=str(other))).failed
    assert (await bench.run("write", file_path=str(path), content="new")).failed


async def test_read_pages_through_a_long_file_without_losing_a_line(bench):
    bench.put("a.txt", "".join(f"line {n} {'x' * 50}\n" for n in range(1, 1501)))
    seen = []
    while len(seen) < 1500:
        text = (await bench.run("read", file_path="a.txt", offset=len(seen) + 1)).text
        assert len(text) <= MAX_OUTPUT
        seen += [line for line in text.split("\n") if not line.startswith("[There is more")]
    assert seen == [f"{n}\tline {n} {'x' * 50}" for n in range(1, 1501)]


async def test_read_copes_with_what_is_not_ordinary_text(bench):
    bench.put("wide", "x" * 3_000_000 + "\nnext\n")
    bench.put("binary", b"a\0b")
    bench.put("picture", PNG)
    os.mkfifo(bench.root / "pipe")
    assert (await bench.run("read", file_path="wide")).text.endswith("x [line cut]\n2\tnext")
    assert "binary file" in (await bench.run("read", file_path="binary")).text
    assert (await bench.run("read", file_path="picture")).images[0].media_type == "image/png"
    assert "not a regular file" in (await bench.run("read", file_path="pipe")).text
    assert "No such file" in (await bench.run("read", file_path="absent")).text


async def test_write_shows_a_diff_and_makes_folders(bench):
    assert not (await bench.run("write", file_path="new/a.txt", content="é\n")).failed
    assert (bench.root / "new/a.txt").read_bytes() == "é\n".encode()
    [call] = bench.asked
    assert (call.kind, call.paths) == (ToolKind.EDIT, ("new/a.txt",))
    assert call.detail == "--- /dev/null\n+++ b/new/a.txt\n@@ -0,0 +1,1 @@\n+é\n"


async def test_edit_keeps_the_mode_the_line_ends_the_encoding_and_a_link(bench):
    path = bench.put("run.sh", b"caf\xe9\r\none\r\ntwo\r\n")
    path.chmod(0o751)
    (bench.root / "link").symlink_to("run.sh")
    await bench.run("edit", file_path="link", old_string="one\ntwo", new_string="1\n2")
    assert path.read_bytes() == b"caf\xe9\r\n1\r\n2\r\n"
    assert path.stat().st_mode & 0o777 == 0o751
    assert (bench.root / "link").is_symlink()
    assert bench.asked[-1].paths == ("run.sh", "link")


async def test_edit_needs_one_exact_match(bench):
    path = bench.put("a.txt", "old old")
    assert "occurs 2 times" in (await bench.run("edit", **CALLS["edit"])).text
    await bench.run("edit", **CALLS["edit"], replace_all=True)
    assert "not in the file" in (await bench.run("edit", **CALLS["edit"])).text
    assert path.read_text() == "new new"


async def test_a_failed_write_leaves_the_old_file_and_no_litter(bench, monkeypatch):
    def full(descriptor):
        raise OSError(28, "No space left on device")

    path = bench.put("a.txt", "old")
    monkeypatch.setattr("os.fsync", full)
    assert "No space" in (await bench.run("write", **CALLS["write"])).text
    assert (path.read_text(), os.listdir(bench.root)) == ("old", ["a.txt"])


async def test_an_approval_covers_only_the_file_as_it_was_shown(bench):
    path = bench.put("a.txt", "old")
    bench.allows = lambda call: call.kind is ToolKind.READ or path.write_text("theirs, old")
    assert "changed while" in (await bench.run("edit", **CALLS["edit"])).text
    assert path.read_text() == "theirs, old"


async def test_a_folder_that_becomes_a_link_during_an_approval_is_not_followed(bench, tmp_path):
    bench.allows = lambda call: (bench.root / "new").symlink_to(tmp_path) or True
    assert (await bench.run("write", file_path="new/a.txt", content="x")).failed
    assert not (tmp_path / "a.txt").exists()


async def test_glob_and_grep_find_files_and_follow_no_link(bench):
    for name in ("a.py", "src/b.py", "src/c.txt", "node_modules/d.py", "../outside/e.py"):
        bench.put(name, "first\nNeedle\n")
    (bench.root / "folder").symlink_to("../outside")
    (bench.root / "link.py").symlink_to("../outside/e.py")
    assert (await bench.run("glob", pattern="**/*.{py,md}")).text == "a.py\nsrc/b.py"
    found = await bench.run("grep", pattern="^needle", glob="*.py", ignore_case=True)
    assert found.text == "a.py:2:Needle\nsrc/b.py:2:Needle"
    assert "not a valid regular expression" in (await bench.run("grep", pattern="(")).text


@pytest.mark.parametrize("access", [Access.READ_ONLY, Access.FULL])
async def test_no_tool_tells_anything_of_a_file_that_may_not_be_read(bench, access):
    rules = Rules(private=[bench.put(".env", "TOKEN=hunter2\n")], deny=["Read(keys/**)"])
    bench.put("keys/id", "TOKEN=hunter2\n")
    bench.put("settings.py", "TOKEN = None\n")
    (bench.root / "alias").hardlink_to(bench.root / ".env")
    bench.request = replace(bench.request, access=access)
    bench.allows = lambda call: rules.judge(call, bench.root, access, ()).allowed

    assert (await bench.run("grep", pattern="TOKEN")).text == "settings.py:1:TOKEN = None"
    assert (await bench.run("grep", pattern="hunter")).text == "Nothing found."
    assert (await bench.run("glob", pattern="**")).text == "settings.py"
    right, wrong = [
        await bench.run("edit", file_path=".env", old_string=guess, new_string="x")
        for guess in ("TOKEN=h", "TOKEN=x")
    ]
    assert right == wrong
    assert (await bench.run("write", file_path=".env", content="")).failed
    assert "hunter2" not in repr(bench.events)


async def test_a_search_is_bounded_in_size(bench):
    for n in range(600):
        bench.put(f"{n}.txt", "needle\n" * 300)
    for result in (await bench.run("grep", pattern="needle"), await bench.run("glob", pattern="*")):
        assert len(result.text) <= MAX_OUTPUT
        assert result.text.endswith("narrow the search.]")


async def test_a_search_is_bounded_in_time(bench, monkeypatch):
    monkeypatch.setattr(search, "MAX_SEARCH_SECONDS", 0.5)
    bench.put("a.txt", "a" * 60 + "!")
    assert "Narrow or simplify" in (await bench.run("grep", pattern="(a+)+$")).text


async def test_bash_reports_both_streams_and_the_exit_code(bench):
    command = "pwd; echo oops >&2; exit 3"
    result = await bench.run("bash", command=command)
    assert (result.failed, result.text) == (True, f"{bench.root}\noops\n[Exit code 3.]")
    assert (bench.asked[0].kind, bench.asked[0].command) == (ToolKind.EXECUTE, command)


async def test_bash_keeps_both_ends_of_long_output(bench):
    text = (await bench.run("bash", command="seq 500000")).text
    assert text.startswith("1\n2\n") and text.endswith("\n500000")
    assert len(text) <= MAX_OUTPUT


async def test_bash_sees_no_keys_and_runs_confined(bench):
    secrets = dict.fromkeys(("OPENAI_API_KEY", "ANTHROPIC_API_KEY", "SLACK_BOT_TOKEN"), "hunter2")
    bench.config = BackendAdapterConfig(
        env={"PATH": os.environ["PATH"], "WANTED": "yes", **secrets},
        pass_env=("WANTED",),
        confine=lambda argv, directory, state: ["env", f"CONFINED={directory}", *argv],
    )
    text = (await bench.run("bash", command="env")).text
    assert {"WANTED=yes", f"CONFINED={bench.root}"} <= set(text.split("\n"))
    assert "hunter2" not in text


def alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


async def test_bash_is_ended_at_its_limit(bench):
    result = await bench.run("bash", command="sleep 300", timeout_seconds=1)
    assert (result.failed, result.text) == (True, "[Ended after its limit of 1 s.]")


async def test_cancelling_bash_ends_what_it_started(bench):
    task = asyncio.create_task(bench.run("bash", command="sleep 300 & echo $! >p; mv p pid; wait"))
    while not (bench.root / "pid").exists():
        await asyncio.sleep(0.01)
    task.cancel()
    await asyncio.wait([task])
    assert not alive(int((bench.root / "pid").read_text()))


TEXT = st.lists(st.sampled_from(["a\n", "b\n", "c\r\n", "\n", "d"]), max_size=30).map("".join)


@given(head=TEXT, old=TEXT, new=TEXT, tail=TEXT)
def test_git_turns_the_old_file_into_the_new_with_our_diff(tmp_path_factory, head, old, new, tail):
    before, after = (head + old + tail).encode(), (head + new + tail).encode()
    path = tmp_path_factory.mktemp("diff") / "f"
    path.write_bytes(before)
    if before != after:
        diff = unified_diff("f", before, after).encode()
        env = {"PATH": os.environ["PATH"], "GIT_CEILING_DIRECTORIES": str(path.parent.parent)}
        subprocess.run(["git", "apply"], input=diff, cwd=path.parent, env=env, check=True)
    assert path.read_bytes() == after
