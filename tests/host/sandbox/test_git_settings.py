"""The operator's settings for git, as a closed sandbox gets them."""

import os

from gateway.host.sandbox.tool_settings import copy_tool_settings
from tests.host.scripted import sh


async def test_a_setting_keeps_all_its_values(tmp_path):
    (tmp_path / ".gitconfig").write_text("[safe]\ndirectory = /srv/a\ndirectory = /srv/b\n")
    environ = {"PATH": os.environ["PATH"], "HOME": str(tmp_path)}
    settings = await copy_tool_settings(environ, tmp_path / "copies")
    copy = settings.variables["GIT_CONFIG_SYSTEM"]
    assert sh(tmp_path, f"git config -f {copy} --get-all safe.directory") == "/srv/a\n/srv/b"
