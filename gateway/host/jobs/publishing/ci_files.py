"""The files that configure CI. A change to one would run with CI's secrets once it is pushed."""

from __future__ import annotations

from collections.abc import Iterable

from gateway.host.workspace.contracts.contract import matches

# Each at any depth and in any letter case, as a file or as a folder.
_NAMES = (
    ".github/workflows",
    ".github/actions",
    "action.{yml,yaml}",
    ".gitea",
    ".forgejo",
    "*.gitlab-ci.{yml,yaml}",
    ".gitlab/ci",
    ".circleci",
    ".woodpecker*",
    ".drone.*",
    "*jenkinsfile*",
    ".jenkins",
    ".buildkite",
    "buildkite.{yml,yaml,json}",
    "*azure-pipelines*",
    ".azuredevops",
    ".travis.yml",
    "bitbucket-pipelines.yml",
    "*appveyor.{yml,yaml}",
    ".cirrus.*",
    ".semaphore",
    ".teamcity",
    ".tekton",
    "cloudbuild*.{yml,yaml,json}",
    "buildspec*.{yml,yaml}",
    "codemagic.yaml",
    "bitrise.yml",
    ".build.yml",
    ".builds",
    ".ci",
)
# Git lists one of these as a changed path only if a link or a submodule replaces the folder.
_PARENTS = (".github", ".gitlab")
_GLOBS = tuple(f"**/{name}{inside}" for name in _NAMES for inside in ("", "/**"))


def ci_files_among(paths: Iterable[str]) -> list[str]:
    return sorted(
        path for path in paths if path.lower() in _PARENTS or matches(path.lower(), _GLOBS)
    )
