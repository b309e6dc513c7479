"""The fields that we use of GitHub's responses."""

from __future__ import annotations

from typing import Generic, TypeVar

from pydantic import AliasChoices, AwareDatetime, BaseModel, Field, model_validator

Item = TypeVar("Item")


class Page(BaseModel, Generic[Item]):
    """Part of a list. Some lists come bare, and some inside an object."""

    items: list[Item] = Field(
        validation_alias=AliasChoices("items", "check_runs", "jobs", "statuses", "workflow_runs")
    )

    @model_validator(mode="before")
    @classmethod
    def _wrap_bare_list(cls, data: object) -> object:
        return {"items": data} if isinstance(data, list) else data


class FailureDetail(BaseModel):
    message: str = ""
    field: str = ""
    code: str = ""

    @property
    def text(self) -> str:
        return self.message or f"{self.field} {self.code}".strip()


class Failure(BaseModel):
    message: str
    errors: list[FailureDetail | str] = []


class User(BaseModel):
    login: str


class Permission(BaseModel):
    permission: str  # admin, write, read or none; every other role is given as one of these


class Identified(BaseModel):
    id: int


class Branch(BaseModel):
    ref: str
    sha: str
    repo: Identified | None  # a fork may have been deleted


class Repository(Identified):
    owner: User


class BaseBranch(BaseModel):
    ref: str
    repo: Repository


class ListedPull(BaseModel):
    number: int
    head: Branch
    base: BaseBranch

    @property
    def is_from_fork(self) -> bool:
        return not self.head.repo or self.head.repo.id != self.base.repo.id


class Pull(ListedPull):
    state: str
    title: str
    body: str | None
    draft: bool = False
    merged: bool
    mergeable: bool | None  # None while GitHub works it out
    updated_at: AwareDatetime
    comments: int
    review_comments: int


class Writing(BaseModel):
    """What comments and reviews have in common."""

    id: int
    user: User | None  # the account may have been deleted
    body: str = ""
    html_url: str


class Remark(Writing):
    created_at: AwareDatetime


class LineRemark(Remark):
    pull_request_review_id: int | None
    path: str
    line: int | None = None  # None once a later commit has changed that line
    original_line: int | None = None


class Review(Writing):
    state: str
    submitted_at: AwareDatetime | None = None


class Status(BaseModel):
    context: str
    state: str
    description: str | None
    target_url: str | None


class StatusPage(Page[Status]):
    sha: str


class Job(BaseModel):
    id: int
    name: str
    conclusion: str | None  # None until it has ended
    html_url: str | None


class App(BaseModel):
    id: int
    slug: str = ""


class OutputTitle(BaseModel):
    title: str | None


class CheckRun(Job):
    app: App | None
    check_suite: Identified | None
    output: OutputTitle


class Output(OutputTitle):
    summary: str | None
    text: str | None
    annotations_count: int


class CheckRunReport(BaseModel):
    output: Output


class Annotation(BaseModel):
    path: str
    start_line: int
    annotation_level: str | None
    message: str | None


class WorkflowRun(BaseModel):
    id: int
    name: str | None = None
    path: str
    workflow_id: int
    event: str
    check_suite_id: int | None = None
    conclusion: str | None
    html_url: str
