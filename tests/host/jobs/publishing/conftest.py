import pytest

from tests.host.jobs.publishing.team import Team


@pytest.fixture(params=["worktree", "clone"])
def either(request, host, repo):
    """A `Team` for each kind of checkout."""
    return Team(host, repo, request.param)


@pytest.fixture
def team(host, repo):
    return Team(host, repo, "worktree")
