import pytest

from tests.host.jobs.publishing.team import Team


@pytest.fixture
def clone_team(host, repo):
    """A clone takes every step that a worktree takes, and more, at four times the cost."""
    return Team(host, repo, "clone")


@pytest.fixture
def team(host, repo):
    return Team(host, repo, "worktree")
