"""A CLI that would not ask about its web tools is not given them when they are withheld."""

import pytest

from backends.access import ReadOnlyTools
from backends.cli.spec import LaunchContext
from backends.types import BackendAdapterConfig, TurnRequest


@pytest.mark.parametrize("withheld", [False, True])
def test_read_only_access_has_the_listed_web_tools_unless_they_are_withheld(tmp_path, withheld):
    config = BackendAdapterConfig(allowed_tools=("Read", "WebFetch", "WebSearch"))
    request = TurnRequest(prompt="go", directory=tmp_path, withholds_web=withheld)
    context = LaunchContext(config=config, request=request, folder=tmp_path)
    assert context.read_only_tools == ReadOnlyTools(
        files=True, fetch=not withheld, search=not withheld
    )
