"""Installed outside the checkout, it does the main job."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.programs import ROOT

pytestmark = pytest.mark.slow

UV = Path(sys.executable).with_name("uv")


def uv(*arguments):
    environment = {"UV_NATIVE_TLS": "1", **os.environ}
    done = subprocess.run([UV, *arguments], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("source", ["wheel", "git"])
async def test_an_installed_copy_answers_and_remembers(site, tmp_path, source):
    package = f"git+{ROOT.as_uri()}"
    if source == "wheel":
        uv("build", "--wheel", "--out-dir", tmp_path / "dist", ROOT)
        (package,) = (tmp_path / "dist").glob("*.whl")
    venv = tmp_path / "venv"
    uv("venv", "--python", os.environ.get("THREADHAND_TEST_PYTHON", sys.executable), venv)
    uv("pip", "install", "--python", venv, "--constraint", ROOT / "requirements.lock", package)
    site.command = [str(venv / "bin/threadhand")]

    assert (await site.cli("ask", "hello")).out == "hello\n"
    assert "extra" in (await site.cli("serve", TEMPORAL_ADDRESS="127.0.0.1:1")).err
    await site.use("claude").start()
    await site.ask("PING-1", "ECHO-1")
    await site.stop()
    await site.start()
    await site.ask("RECALL", "PING-1")
