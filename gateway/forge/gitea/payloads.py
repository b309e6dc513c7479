"""The fields that we read of what Gitea sends."""

from __future__ import annotations

from datetime import datetime

from pydantic import BaseModel


class User(BaseModel):
    login: str


class Permission(BaseModel):
    permission: str


class Standing(BaseModel):
    """A person's rights in an organization."""

    is_owner: bool


class Team(BaseModel):
    id: int
    permission: str
    units_map: dict[str, str] | None = None


class Branch(BaseModel):
    label: str  # its name. `ref` is that too, but only until the branch is deleted.
    sha: str
    repo_id: int


class Pull(BaseModel):
    number: int
    title: str
    body: str | None = None
    state: str
    merged: bool
    mergeable: bool
    draft: bool = False
    head: Branch
    base: Branch
    updated_at: datetime
    comments: int = 0
    review_comments: int = 0


class Status(BaseModel):
    context: str
    status: str
    description: str = ""
    target_url: str = ""


class Statuses(BaseModel):
    statuses: list[Status] | None


class Run(BaseModel):
    id: int
    html_url: str


class Runs(BaseModel):
    workflow_runs: list[Run] | None


class Job(BaseModel):
    id: int
    html_url: str


class Jobs(BaseModel):
    jobs: list[Job] | None


class Remark(BaseModel):
    """A comment on the whole pull request, or on a line."""

    id: int
    user: User | None  # None if the account is deleted
    body: str
    created_at: datetime
    html_url: str = ""
    path: str | None = None
    position: int = 0  # the line's number; 0 for a line that was removed


class Review(BaseModel):
    id: int
    user: User | None
    state: str
    body: str
    comments_count: int
    submitted_at: datetime
    html_url: str = ""


class Problem(BaseModel):
    message: str
