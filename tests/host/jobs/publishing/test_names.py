import pytest

from gateway.host.jobs.publishing.ci_files import ci_files_among
from gateway.host.jobs.publishing.planning.names import free_branch_name


@pytest.mark.parametrize(
    ("title", "taken", "slug"),
    [
        ("fix(api): Don't --force ../it.lock", [], "fix-api-dont-force-it-lock"),
        ("Größe für Søren", [], "grosse-fur-soren"),
        ("修复 2 个问题", [], "login-py"),
        (
            "Retry the upload when the storage service is away",
            [],
            "retry-the-upload-when-the-storage",
        ),
        ("x" * 50, [], "x" * 40),
        ("Fix", ["fix", "threadhand/Fix", "threadhand/fix-2/old"], "fix-3"),
    ],
)
def test_a_name_is_short_plain_and_free(title, taken, slug):
    assert free_branch_name(title, ["文档", "src/login.py"], taken) == f"threadhand/{slug}"


def test_the_files_that_configure_ci():
    ci = [
        ".GitHub/Workflows/ci.yml",
        ".github",
        ".gitlab-ci.yml",
        ".woodpecker.yaml",
        ".woodpecker/test.yaml",
        "api/Jenkinsfile.release",
        "azure-pipelines.yml",
        "tools/setup/action.yml",
    ]
    others = [".github/CODEOWNERS", "src/ci.py", "docs/workflows/a.md", "transaction.yml"]
    assert ci_files_among([*others, *ci]) == ci
