"""The stand-in's things as JSON, with every field that GitHub's description requires."""

import zlib
from datetime import UTC, datetime

from tests.standins.github_world import SERVER

API = f"{SERVER}/api/v3"
_LONG_AGO = "2020-01-01T00:00:00Z"
_USER_LINKS = """
    avatar events followers following gists organizations received_events repos starred
    subscriptions
"""
_REPOSITORY_LINKS = """
    archive assignees blobs branches collaborators comments commits compare contents contributors
    deployments downloads events forks git_commits git_refs git_tags hooks issue_comment
    issue_events issues keys labels languages merges milestones notifications pulls releases
    stargazers statuses subscribers subscription tags teams trees
"""


def _time(seconds):
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def _id_of(name):
    return zlib.crc32(name.encode())


def _identity(number):
    return {"id": number, "node_id": f"N{number}"}


def _each(names, value):
    return dict.fromkeys(names.split(), value)


def _links(names, url):
    return {f"{name}_url": f"{url}/{name}" for name in names.split()}


def user(login):
    if login is None:
        return None
    url = f"{API}/users/{login}"
    return {
        **_identity(_id_of(login)),
        **_links(_USER_LINKS, url),
        "login": login,
        "type": "Bot" if login.endswith("[bot]") else "User",
        "url": url,
        "html_url": f"{SERVER}/{login}",
        "gravatar_id": "",
        "site_admin": False,
    }


def profile(login):
    return {
        **user(login),
        **_each("bio blog company email hireable location name", None),
        **_each("followers following public_gists public_repos", 0),
        **_each("created_at updated_at", _LONG_AGO),
    }


def permission(login, role):
    base_role = {"maintain": "write", "triage": "read"}.get(role, role)
    return {"permission": base_role, "role_name": role, "user": {**user(login), "role_name": role}}


def _api_url(repository):
    return f"{API}/repos/{repository.path}"


def _brief_repository(repository):
    return {
        **_identity(repository.id),
        **_links(_REPOSITORY_LINKS, _api_url(repository)),
        "name": repository.path.partition("/")[2],
        "full_name": repository.path,
        "owner": user(repository.owner),
        "url": _api_url(repository),
        "html_url": f"{SERVER}/{repository.path}",
        "description": None,
        "private": True,
        "fork": False,
    }


def _repository(repository):
    """It is part of each pull request, so any push changes the ETags of them all."""
    open_pulls = sum(pull.state == "open" for pull in repository.pulls.values())
    return {
        **_brief_repository(repository),
        **_each("clone_url git_url ssh_url svn_url", f"{SERVER}/{repository.path}.git"),
        **_each("forks forks_count size stargazers_count watchers watchers_count", 0),
        **_each("open_issues open_issues_count", open_pulls),
        **_each("has_downloads has_issues has_projects has_wiki has_pages", False),
        **_each("archived disabled", False),
        **_each("homepage language mirror_url license", None),
        **_each("created_at updated_at", _LONG_AGO),
        "default_branch": "main",
        "pushed_at": _time(repository.pushed_at),
    }


def _branch(repository, name, commit):
    return {
        "label": f"{repository.owner}:{name}",
        "ref": name,
        "sha": commit,
        "repo": _repository(repository),
        "user": user(repository.owner),
    }


def _page_url(repository, pull):
    return f"{SERVER}/{repository.path}/pull/{pull.number}"


def listed_pull(repository, pull):
    url = f"{_api_url(repository)}/pulls/{pull.number}"
    related = "comments commits statuses html issue review_comments review_comment self"
    updated_at = _time(pull.updated_at)
    return {
        **_identity(pull.number),
        **_links("comments commits diff issue patch review_comment review_comments statuses", url),
        **_each("assignee auto_merge milestone", None),
        "_links": _each(related, {"href": url}),
        "url": url,
        "html_url": _page_url(repository, pull),
        "number": pull.number,
        "state": pull.state,
        "draft": pull.is_draft,
        "locked": False,
        "title": pull.title,
        "body": pull.body or None,
        "user": user(pull.login),
        "author_association": "NONE",
        "labels": [],
        "head": _branch(pull.source, pull.branch, pull.head),
        "base": _branch(repository, pull.base, repository.branches[pull.base]),
        "merge_commit_sha": pull.merge_commit,
        "created_at": _LONG_AGO,
        "updated_at": updated_at,
        "closed_at": updated_at if pull.state == "closed" else None,
        "merged_at": updated_at if pull.merge_commit else None,
    }


def whole_pull(repository, pull):
    is_mergeable = repository.examine(pull)
    return {
        **listed_pull(repository, pull),
        **_each("commits additions deletions changed_files", 1),
        "merged": bool(pull.merge_commit),
        "merged_by": user(repository.owner) if pull.merge_commit else None,
        "mergeable": is_mergeable,
        "mergeable_state": {True: "clean", False: "dirty", None: "unknown"}[is_mergeable],
        "maintainer_can_modify": False,
        "comments": len(pull.comments),
        "review_comments": len(pull.line_comments),
    }


def _writing(repository, pull, writing, anchor):
    return {
        **_identity(writing.id),
        "user": user(writing.login),
        "author_association": "NONE",
        "body": writing.text,
        "html_url": f"{_page_url(repository, pull)}#{anchor}{writing.id}",
    }


def comment(repository, pull, writing):
    return {
        **_writing(repository, pull, writing, "issuecomment-"),
        **_each("url issue_url", _api_url(repository)),
        **_each("created_at updated_at", _time(writing.at)),
    }


def review(repository, pull, writing):
    submitted = {} if writing.state == "PENDING" else {"submitted_at": _time(writing.at)}
    return {
        **_writing(repository, pull, writing, "pullrequestreview-"),
        **submitted,
        "_links": _each("html pull_request", {"href": _api_url(repository)}),
        "pull_request_url": _api_url(repository),
        "state": writing.state,
        "commit_id": pull.head,
    }


def line_comment(repository, pull, writing):
    return {
        **_writing(repository, pull, writing, "discussion_r"),
        **_each("url pull_request_url", _api_url(repository)),
        **_each("created_at updated_at", _time(writing.at)),
        **_each("commit_id original_commit_id", pull.head),
        **({} if writing.is_outdated else {"line": writing.line}),
        "_links": _each("self html pull_request", {"href": _api_url(repository)}),
        "pull_request_review_id": writing.review_id,
        "diff_hunk": "@@ -1 +1 @@",
        "path": writing.path,
        "original_line": writing.line,
    }


def combined_status(repository, commit, statuses, shown):
    states = {status.state for status in statuses}
    state = "success" if states == {"success"} else "pending"
    return {
        **_each("url commit_url", _api_url(repository)),
        "state": "failure" if states & {"failure", "error"} else state,
        "sha": commit,
        "total_count": len(statuses),
        "statuses": [_status(repository, status) for status in shown],
        "repository": _brief_repository(repository),
    }


def _status(repository, status):
    return {
        **_identity(status.id),
        **_each("avatar_url target_url", None),
        **_each("created_at updated_at", _LONG_AGO),
        "url": _api_url(repository),
        "context": status.name,
        "state": status.state,
        "description": status.summary or None,
    }


def _app(slug):
    return {
        **_identity(_id_of(slug)),
        **_each("name slug description", slug),
        **_each("external_url html_url", f"{SERVER}/apps/{slug}"),
        **_each("created_at updated_at", _LONG_AGO),
        "owner": user("github"),
        "permissions": {},
        "events": [],
    }


def _progress(conclusion):
    return {"status": "completed" if conclusion else "in_progress", "conclusion": conclusion}


def _run(repository, suite, run):
    return {
        **_identity(run.id),
        **_progress(run.conclusion),
        "name": run.name,
        "head_sha": suite.commit,
        "url": _api_url(repository),
        "html_url": f"{SERVER}/{repository.path}/runs/{run.id}",
        "started_at": _LONG_AGO,
        "completed_at": _LONG_AGO if run.conclusion else None,
    }


def check_run(repository, suite, run):
    return {
        **_run(repository, suite, run),
        **_each("external_id details_url", None),
        "app": _app(suite.app),
        "check_suite": {"id": suite.id},
        "pull_requests": [],
        "output": {
            "title": run.title,
            "summary": None,
            "text": run.text,
            "annotations_count": len(run.annotations),
            "annotations_url": _api_url(repository),
        },
    }


def annotation(path, line, message):
    return {
        **_each("start_line end_line", line),
        **_each("start_column end_column title raw_details", None),
        "path": path,
        "blob_href": SERVER,
        "annotation_level": "failure",
        "message": message,
    }


def job(repository, suite, run):
    return {
        **_run(repository, suite, run),
        **_each("run_url check_run_url", _api_url(repository)),
        **_each("runner_id runner_name runner_group_id runner_group_name head_branch", None),
        "run_id": suite.id,
        "workflow_name": suite.workflow,
        "created_at": _LONG_AGO,
        "labels": [],
    }


def workflow_run(repository, suite):
    return {
        **_identity(suite.id),
        **_progress(suite.conclusion),
        **_links("jobs logs check_suite artifacts cancel rerun workflow", _api_url(repository)),
        **_each("repository head_repository", _brief_repository(repository)),
        **_each("created_at updated_at", _LONG_AGO),
        **_each("head_branch head_commit", None),
        **_each("name display_title", suite.workflow),
        "path": f".github/workflows/{suite.workflow}.yml",
        "workflow_id": _id_of(suite.workflow),
        "check_suite_id": suite.id,
        "run_number": 1,
        "event": suite.event,
        "head_sha": suite.commit,
        "url": _api_url(repository),
        "html_url": f"{SERVER}/{repository.path}/actions/runs/{suite.id}",
        "pull_requests": [],
    }
