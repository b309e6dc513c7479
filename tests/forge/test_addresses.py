import pytest

from gateway.forge.addresses import new_request_url
from gateway.forge.interface import ForgeRefused
from gateway.model.forge import ForgeKind, Project, PullRequestLink
from tests.forge.rigs import forges_for

SERVER = "https://code.example.com/git"
ON_GITEA = Project(ForgeKind.GITEA, SERVER, "team/api")
ON_GITHUB = Project(ForgeKind.GITHUB, "https://github.com", "team/api")


@pytest.fixture
def forges(tmp_path):
    """With no `gh` and no `ssh` to ask."""
    environ = {"GITEA_URL": f"{SERVER}/", "GITEA_TOKEN": "a-token", "PATH": str(tmp_path)}
    return forges_for(environ, tmp_path)


@pytest.mark.parametrize(
    ("remote", "project"),
    [
        ("https://code.example.com/git/team/api.git", ON_GITEA),
        ("https://bot:secret@CODE.example.com:443/git/Team/API/", ON_GITEA),
        ("git@code.example.com:team/api.git", ON_GITEA),
        ("ssh://git@code.example.com:2222/team/api.git", ON_GITEA),
        ("git@github.com:team/api.git", ON_GITHUB),
        ("https://github.com/team/api", ON_GITHUB),
        ("https://code.example.com/team/api.git", None),
        ("https://code.example.com:8443/git/team/api.git", None),
        ("https://code.example.com.example.org/git/team/api.git", None),
        ("https://code.example.com/git/../api.git", None),
        ("https://code.example.com/git/group/team/api.git", None),
        ("https://[broken/team/api", None),
        ("/srv/git/api.git", None),
        ("../github.com:team/api", None),
    ],
)
async def test_a_remote_belongs_to_its_project(forges, remote, project):
    assert await forges.project_of(remote) == project


async def test_any_page_of_a_pull_request_names_it(forges):
    assert await forges.link_at(f"{SERVER}/team/api/pulls/7/files") == PullRequestLink(ON_GITEA, 7)
    with_anchor = "https://github.com/team/api/pull/12#issuecomment-3"
    assert await forges.link_at(with_anchor) == PullRequestLink(ON_GITHUB, 12)
    assert await forges.link_at("https://github.com/team/api/issues/12") is None


def test_the_token_goes_to_no_other_server(forges):
    with pytest.raises(ForgeRefused, match="GITEA_URL"):
        forges.of(Project(ForgeKind.GITEA, "https://old.example.com", "team/api"))


@pytest.mark.parametrize(
    ("remote", "url"),
    [
        (
            "https://bot:secret@codeberg.org/team/api.git",
            "https://codeberg.org/team/api/compare/main...threadhand/a%23b",
        ),
        (
            "ssh://git@gitlab.example.com:2222/group/team/api.git",
            "https://gitlab.example.com/group/team/api/-/merge_requests/new"
            "?merge_request%5Bsource_branch%5D=threadhand%2Fa%23b"
            "&merge_request%5Btarget_branch%5D=main",
        ),
        (
            "git@bitbucket.org:team/api.git",
            "https://bitbucket.org/team/api/pull-requests/new?source=threadhand%2Fa%23b&dest=main",
        ),
        (
            "git@ssh.dev.azure.com:v3/company/team/api",
            "https://dev.azure.com/company/team/_git/api/pullrequestcreate"
            "?sourceRef=threadhand%2Fa%23b&targetRef=main",
        ),
        ("/srv/git/api.git", ""),
    ],
)
def test_elsewhere_there_is_a_link_that_opens_a_request(remote, url):
    assert new_request_url(remote, "threadhand/a#b", "main") == url
