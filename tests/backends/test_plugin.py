import os
import subprocess
import sys

import pytest

from tests.programs import ROOT

pytestmark = pytest.mark.slow

EXAMPLE = ROOT / "examples/threadhand-notes"


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    target = tmp_path_factory.mktemp("plugin")
    options = ["--offline", "--no-cache", "--python", sys.executable, "--target", target]
    subprocess.run([sys.executable, "-m", "uv", "pip", "install", *options, EXAMPLE], check=True)
    return target


def ask(tmp_path, **variables):
    (tmp_path / "work").mkdir()
    env = {"PATH": os.environ["PATH"], "HOME": str(tmp_path), "AGENT_BACKEND": "notes"}
    command = [os.path.join(os.path.dirname(sys.executable), "threadhand"), "ask", "Buy milk"]
    return subprocess.run(
        command,
        cwd=tmp_path / "work",
        env=env | {"DATA_DIR": str(tmp_path / "data")} | variables,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )


def test_the_installed_example_answers(installed, tmp_path):
    done = ask(tmp_path, PYTHONPATH=str(installed), AGENT_ACCESS="full")
    assert (done.returncode, done.stdout[:6]) == (0, "Noted."), done.stderr
    assert (tmp_path / "work/NOTES.md").read_text().endswith("Buy milk\n")


def test_it_is_held_to_the_access_level(installed, tmp_path):
    done = ask(tmp_path, PYTHONPATH=str(installed), AGENT_ACCESS="read-only")
    assert done.returncode == 1
    assert "Not noted" in done.stdout + done.stderr
    assert not (tmp_path / "work/NOTES.md").exists()


@pytest.mark.parametrize("name", ["pyproject.toml", "src/threadhand_notes/__init__.py"])
def test_the_docs_show_the_example_whole(name):
    assert (EXAMPLE / name).read_text() in (ROOT / "docs/plugins.md").read_text()
