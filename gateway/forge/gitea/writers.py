"""Who may push to a repository. Gitea tells that outright only to the repository's admins."""

from __future__ import annotations

from typing import TypeVar
from urllib.parse import quote

from gateway.forge.gitea.api import Forbidden, GiteaApi, NotApplicable, path_of
from gateway.forge.gitea.payloads import Permission, Standing, Team, User
from gateway.forge.interface import NotFound
from gateway.model.forge import Project

T = TypeVar("T")

_WRITING = ("write", "admin", "owner")


async def may_write(api: GiteaApi, project: Project, login: str) -> bool | None:
    """Whether the account may push. None if the server will not tell us.

    The direct question needs an admin's token, so what any token may read is tried first.
    """
    repository = path_of(project)
    # Those who can be assigned are the writers, and the members of teams that only read.
    assignable = await api.call(list[User], "GET", f"{repository}/assignees")
    if login.lower() not in {user.login.lower() for user in assignable}:
        return False
    teams = await _teams(api, repository)
    writing_teams = [team for team in teams if _writes(team)]
    if len(writing_teams) == len(teams):
        return True

    name = quote(login, safe="")
    for team in writing_teams:  # a team tells its members only to one of them
        if await _ask_if_allowed(api, User, f"/api/v1/teams/{team.id}/members/{name}"):
            return True
    organization = project.path.partition("/")[0]
    path = f"/api/v1/users/{name}/orgs/{organization}/permissions"
    standing = await _ask_if_allowed(api, Standing, path)
    if standing and standing.is_owner:
        return True
    answer = await _ask_if_allowed(api, Permission, f"{repository}/collaborators/{name}/permission")
    return answer.permission in _WRITING if answer else None


async def _teams(api: GiteaApi, repository: str) -> list[Team]:
    try:
        return await api.call(list[Team], "GET", f"{repository}/teams")
    except NotApplicable:  # it belongs to a person
        return []


def _writes(team: Team) -> bool:
    on_code = (team.units_map or {}).get("repo.code")
    return (on_code or team.permission) in _WRITING


async def _ask_if_allowed(api: GiteaApi, kind: type[T], path: str) -> T | None:
    try:
        return await api.call(kind, "GET", path)
    except (Forbidden, NotFound):
        return None
