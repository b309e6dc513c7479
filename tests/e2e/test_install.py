"""Installed outside the checkout, it does the main job."""

import os
import re
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from tests.programs import ROOT

pytestmark = pytest.mark.slow

UV = Path(sys.executable).with_name("uv")
NOT_SHIPPED = {"bench", "tests"}


def uv(*arguments):
    environment = {"UV_NATIVE_TLS": "1", **os.environ}
    done = subprocess.run([UV, *arguments], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def build_wheel(folder):
    uv("build", "--wheel", "--out-dir", folder, ROOT)
    (wheel,) = folder.glob("*.whl")
    return wheel


def files_to_ship():
    """Found on disk, since the build leaves out whatever `.gitignore` happens to match."""
    packages = [marker.parent for marker in ROOT.glob("*/__init__.py")]
    return [
        path
        for package in packages
        if package.name not in NOT_SHIPPED
        for path in package.rglob("*")
        if path.is_file() and path.parent.name != "__pycache__" and path.name != ".DS_Store"
    ]


def test_the_wheel_holds_every_file_of_every_package(tmp_path):
    with zipfile.ZipFile(build_wheel(tmp_path)) as wheel:
        in_wheel = {name for name in wheel.namelist() if ".dist-info/" not in name}
    assert "migrations/0001_initial.sql" in in_wheel
    assert in_wheel == {path.relative_to(ROOT).as_posix() for path in files_to_ship()}


def test_no_module_looks_for_a_file_above_its_own_folder():
    """Such a path can lead to a file of the checkout, which an installed copy does not have."""
    climbs = re.compile(r"__file__.*(\.parent\.parent|\.parents|\.\./)")
    modules = [path for path in files_to_ship() if path.suffix == ".py"]
    assert [path for path in modules if climbs.search(path.read_text())] == []


@pytest.mark.parametrize("source", ["wheel", "git"])
async def test_an_installed_copy_changes_a_file_and_remembers(site, chat, tmp_path, source):
    package = build_wheel(tmp_path / "dist") if source == "wheel" else f"git+{ROOT.as_uri()}"
    venv = tmp_path / "venv"
    uv("venv", "--python", os.environ.get("THREADHAND_TEST_PYTHON", sys.executable), venv)
    uv("pip", "install", "--python", venv, "--constraint", ROOT / "requirements.lock", package)
    site.command = [str(venv / "bin/threadhand")]

    assert (await site.cli("ask", "hello")).out == "hello\n"
    assert "extra" in (await site.cli("serve", TEMPORAL_ADDRESS="127.0.0.1:1")).err

    site.make_repository({"a.txt": "original\n"})
    await site.use("claude").start()
    task = await chat.say("!task RUN: echo changed > a.txt")
    await chat.click(await site.card(), "Allow")
    assert "a.txt | 2 +-" in (await site.post("DONE")).text
    ((directory,),) = site.sql(
        "SELECT directory FROM conversations WHERE key LIKE ?", f"%:{task.id}"
    )
    assert Path(directory, "a.txt").read_text() == "changed\n"

    await site.stop()
    await site.start()
    await site.ask("RECALL", "echo changed", thread=task.id, mention=False)
