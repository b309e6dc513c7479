"""A CLI's check is remembered for as long as nothing that it depends on has changed."""

import json
import os
import shutil
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from backends import BackendAdapterConfig, BackendError
from backends.agents.claude.spec import SPEC
from backends.cli.fingerprint import fingerprint
from backends.cli.program import Program
from gateway.cli.doctor.backend_checks import check_backend
from gateway.settings import Settings
from tests.programs import agent_cli

# It notes each start, and shows the help that the test has put in its home folder.
SCRIPT = """\
#!/usr/bin/env python3
import os, sys
home = os.environ["HOME"]
os.makedirs(home + "/.claude", exist_ok=True)
print(*sys.argv[1:], file=open(home + "/starts", "a"))
print(open(home + "/help").read())
"""


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    path.chmod(0o755)
    return path


def link(path, target):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.unlink(missing_ok=True)
    path.symlink_to(target)


def reinstall(path):
    """With the same size and time of modification, as npm may leave a file."""
    copy = shutil.copy2(path, path.with_name("copy"))
    os.replace(copy, path)


class Install:
    """A CLI as npm lays it out: a link to a launcher, whose program is in another package."""

    def __init__(self, root):
        self.root, self.spec = root, SPEC
        modules = root / "node_modules"
        self.launcher = write(modules / "claude-code/bin/launcher", SCRIPT)
        needs = {"optionalDependencies": {"native": "1", "for-another-system": "1"}}
        self.manifest = write(modules / "claude-code/package.json", json.dumps(needs))
        self.dependency = write(modules / "native/package.json", "{}")
        link(root / "bin/claude", self.launcher)
        link(root / "bin/python3", sys.executable)
        write(root / "help", " ".join([*SPEC.help_flags, "--new"]))
        self.env = {"PATH": str(root / "bin"), "HOME": str(root)}

    def runs_of_help(self):
        return (self.root / "starts").read_text().count("--help")

    def records(self):
        return list(self.root.glob("state/checks/*/*"))

    async def start(self):
        config = BackendAdapterConfig(env=self.env, state_dir=self.root / "state")
        await Program(self.spec, config, self.spec.capabilities).validate()


@pytest.fixture
def install(tmp_path):
    return Install(tmp_path / "claude")  # the name of a user may well be the program's


async def test_a_restart_does_not_run_the_cli(install):
    for _ in range(3):
        await install.start()
    assert install.runs_of_help() == 1


def other_flags(install):
    install.spec = replace(SPEC, help_flags=(*SPEC.help_flags, "--new"))


def other_arguments(install):
    install.spec = replace(SPEC, help_args=("run", "--help"))


CHANGES = {
    "its file": lambda install: reinstall(install.launcher),
    "its package": lambda install: reinstall(install.manifest),
    "a dependency": lambda install: reinstall(install.dependency),
    "a dependency is gone": lambda install: install.dependency.unlink(),
    "its environment": lambda install: install.env.update(XDG_CACHE_HOME="/elsewhere"),
    "its own folder is gone": lambda install: (install.root / ".claude").rmdir(),
    "the flags that we need": other_flags,
    "how we ask": other_arguments,
}


@pytest.mark.parametrize("change", CHANGES)
async def test_it_is_checked_once_more_after_a_change(install, change):
    await install.start()
    CHANGES[change](install)
    await install.start()
    await install.start()
    assert install.runs_of_help() == 2


def test_another_interpreter_makes_another_fingerprint(tmp_path):
    script, env = write(tmp_path / "claude", "#!/usr/bin/env -S node -x"), {"PATH": str(tmp_path)}
    node = write(tmp_path / "node", "a binary")
    before = fingerprint(script, env, [])
    reinstall(node)
    assert fingerprint(script, env, []) not in (before, None)


def shell_wrapper(install):
    wrapper = write(install.root / "claude", f'#!/bin/sh\nexec {install.launcher} "$@"')
    link(install.root / "bin/claude", wrapper)


def link_to_a_version_manager(install):
    link(install.root / "bin/claude", write(install.root / "manager", SCRIPT))


def folder_of_shims(install):
    write(install.root / "shims/claude", SCRIPT)
    install.env["PATH"] = f"{install.root}/shims:{install.root}/bin"


def wrapped_interpreter(install):
    wrapper = write(install.root / "python3", f'#!/bin/sh\nexec {sys.executable} "$@"')
    link(install.root / "bin/python3", wrapper)


@pytest.mark.parametrize(
    "hide", [shell_wrapper, link_to_a_version_manager, folder_of_shims, wrapped_interpreter]
)
async def test_a_shim_is_checked_at_each_start(install, hide):
    hide(install)
    await install.start()
    write(install.root / "help", "an older version")
    with pytest.raises(BackendError, match="does not show"):
        await install.start()


async def test_a_failure_is_not_remembered(install):
    write(install.root / "help", "busy")
    for _ in range(2):
        with pytest.raises(BackendError, match="does not show"):
            await install.start()
    write(install.root / "help", " ".join(SPEC.help_flags))
    await install.start()
    assert install.runs_of_help() == 3


async def test_a_cli_that_was_removed_is_missed(install):
    await install.start()
    install.launcher.unlink()
    with pytest.raises(BackendError, match="not found"):
        await install.start()


@pytest.mark.parametrize("damage", [b"", b"\xff\0", b"[]", b"{}", b'{"state_paths": [null]}'])
async def test_a_damaged_record_is_made_again(install, damage):
    await install.start()
    (record,) = install.records()
    record.write_bytes(damage)
    await install.start()
    await install.start()
    assert install.runs_of_help() == 2


async def test_it_starts_though_the_record_cannot_be_written(install):
    write(install.root / "state/checks", "a file in the place of the folder")
    await install.start()
    await install.start()
    assert install.runs_of_help() == 2


async def test_a_confined_cli_may_not_write_the_record(unruly, install):
    writable = []

    def confine(argv, directory, paths):
        writable.extend(paths)
        return argv

    await install.start()
    await unruly(confine=confine, state_dir=install.root / "state").answer("say('done')")
    (record,) = install.records()
    assert any(path.is_relative_to(install.root / "state") for path in writable)
    assert not any(record.is_relative_to(path) for path in writable)


async def test_doctor_checks_afresh(install):
    settings = Settings(agent_backend="claude", data_dir=install.root / "data", environ=install.env)
    await Program(SPEC, settings.backend_config("claude"), SPEC.capabilities).validate()
    assert list(settings.data_dir.glob("agents/checks/claude/*"))
    await check_backend(settings, "claude")
    assert install.runs_of_help() == 2


@pytest.mark.slow
@pytest.mark.parametrize("name", ["claude", "codex", "copilot", "gemini", "opencode"])
def test_no_real_cli_is_taken_for_a_shim(name, tmp_path):
    """Node.js is stood in for, since this machine's may well be a shim."""
    write(tmp_path / "node", "a binary")
    assert fingerprint(Path(agent_cli(name)), {"PATH": str(tmp_path)}, [])
