import pytest

from backends.cli.spec import LaunchContext
from backends.types import Access, BackendAdapterConfig, TurnRequest


@pytest.fixture(scope="module")
def make_context(tmp_path_factory):
    """Makes a `LaunchContext`. It lasts for the module, so that Hypothesis can use it."""
    root = tmp_path_factory.mktemp("launch")

    def make(access=Access.FULL, tools=None, mode=None, env=None, folder="files", **fields):
        allowed_tools = None if tools is None else tuple(tools)
        config = BackendAdapterConfig(allowed_tools=allowed_tools, permission_mode=mode)
        request = TurnRequest(prompt="alice: hi", directory=root, access=access, **fields)
        return LaunchContext(config, request, root / folder, {"HOME": str(root), **(env or {})})

    return make
