"""What `doctor` checks of each repository: its remote, and its forge. Nothing is pushed."""

from __future__ import annotations

import asyncio
import shutil
from dataclasses import dataclass, replace
from pathlib import Path

from gateway.cli.doctor.failures import failed_check
from gateway.forge.forges import Forges
from gateway.forge.interface import Forge, ForgeError, NotFound
from gateway.host.host import command_runner
from gateway.host.subprocesses import CommandRunner, failure
from gateway.host.workspace.git.branches import default_branch
from gateway.host.workspace.git.logins import take_login_from
from gateway.host.workspace.git.remote_urls import without_credentials
from gateway.host.workspace.git.repo import Repo
from gateway.masking import Masker
from gateway.model.checks import Check
from gateway.model.forge import Project
from gateway.settings import Settings
from gateway.text import one_line

_REMOTE_SECONDS = 30
_MAX_PROBLEM_CHARS = 300
_WITHOUT_FORGE = "`!pr` will only push, and give a link where you can open the pull request."


@dataclass(frozen=True, kw_only=True)
class _Source:
    """A named repository, or a plain workspace."""

    label: str
    url: str = ""
    path: Path | None = None
    base: str = ""
    is_named: bool = True


async def check_repositories(settings: Settings, *, runs_agents: bool) -> list[Check]:
    """Without `runs_agents`, as on a hub that has workers, only the forges are checked."""
    has_git = bool(shutil.which("git", path=settings.environ.get("PATH")))
    commands = command_runner(settings, Masker(settings.secrets()), confine=None)
    git = commands if runs_agents and has_git else None
    forges = Forges(settings)
    try:
        checks = (
            _check_source(source, git, forges, settings.gitea_url) for source in _sources(settings)
        )
        return [check for found in await asyncio.gather(*checks) for check in found]
    finally:
        await forges.close()


def _sources(settings: Settings) -> list[_Source]:
    sources = []
    for name, policy in settings.repositories().items():
        assert policy.repository
        url, base = policy.repository.url, policy.repository.base
        sources.append(_Source(label=name, url=url, path=policy.workspace, base=base))
    for label, path in settings.workspaces().items():
        if path not in [source.path for source in sources]:
            sources.append(_Source(label=label, path=path, is_named=False))
    return sources


async def _check_source(
    source: _Source, git: CommandRunner | None, forges: Forges, gitea_url: str
) -> list[Check]:
    checks = []
    url = source.url
    if git and url:
        address, git = take_login_from(url, git)
        checks.append(await _check_remote(source, address, git, Path("/"), address))
    elif git and source.path and source.path.is_dir():
        repo = Repo.find(source.path, git, below=Path("/"))
        if not repo:  # the check of the workspace says so
            return []
        remote = (await default_branch(repo)).remote
        if not remote:
            fix = "For `!pr`, run `git remote add origin URL` there."
            return [Check(f"Remote {source.label}", "warn", "there is none", fix)]
        url = await repo.query("remote", "get-url", "--", remote)
        checks.append(await _check_remote(source, url, git, repo.root, remote))
    if url:
        checks.append(await _check_forge(source, url, forges, gitea_url))
    if source.is_named:
        return checks
    # People can chat and edit in a workspace whose remote does not work.
    return [replace(check, state="warn") if check.state == "fail" else check for check in checks]


async def _check_remote(
    source: _Source, url: str, git: CommandRunner, directory: Path, remote: str
) -> Check:
    label = f"Remote {source.label}"
    shown = without_credentials(url)
    wanted = f"refs/heads/{source.base}" if source.base else "HEAD"
    listed = await git.online(_REMOTE_SECONDS).run(
        ["git", "ls-remote", "--", remote, wanted], directory, env={"GIT_TERMINAL_PROMPT": "0"}
    )
    if problem := failure(listed):
        detail = f"git cannot read {shown}: {one_line(problem, _MAX_PROBLEM_CHARS)}"
        return Check(label, "fail", detail, "Check the address, and this user's key or token.")
    if listed.stdout:
        return Check(label, "ok", shown)
    if source.base:
        detail = f"{shown} has no branch {source.base}"
        return Check(label, "fail", detail, f"Correct repositories.{source.label}.base.")
    return Check(label, "fail", f"{shown} has no default branch", "Push a first commit to it.")


async def _check_forge(source: _Source, url: str, forges: Forges, gitea_url: str) -> Check:
    label = f"Forge {source.label}"
    project = await forges.project_of(url)
    if not project and gitea_url:
        detail = (
            f"the remote is not under GITEA_URL ({without_credentials(gitea_url)}), "
            "nor on a known GitHub server"
        )
        fix = "If it is on that server, write the host and the port alike in both."
        return Check(label, "warn", detail, f"{_WITHOUT_FORGE} {fix}")
    if not project:
        fix = "To have it opened for you, run `gh auth login`, or set GITEA_URL and GITEA_TOKEN."
        detail = "the remote is on no known GitHub, Gitea or Forgejo server"
        return Check(label, "warn", detail, f"{_WITHOUT_FORGE} {fix}")
    try:
        forge = forges.of(project)
        if not await _takes_pull_requests(forge, project):
            fix = "Push a first commit to it, or turn pull requests on in its settings."
            return Check(label, "fail", f"{project.url} takes no pull requests", fix)
        account = await forge.account()
        if not account:
            return Check(label, "ok", f"{project.url}, as an app")
        if not await forge.may_write(project, account):
            detail = f"{account} may not push to {project.url}"
            return Check(label, "fail", detail, "Give that account write access.")
    except ForgeError as error:
        return failed_check(label, str(error))
    return Check(label, "ok", f"{project.url}, as {account}, whose comments the bot ignores")


async def _takes_pull_requests(forge: Forge, project: Project) -> bool:
    """Raises `NotFound` if the repository itself is missing, or is hidden from us."""
    try:
        await forge.find(project, "threadhand/doctor")
    except NotFound:
        account = await forge.account()
        if account and await forge.may_write(project, account):
            return False
        raise
    return True
