"""Issues, pull requests and what hangs off them."""

from urllib.parse import quote

from mergebot.testing.sandbox import protection
from mergebot.testing.sandbox.accounts import Account
from mergebot.testing.sandbox.hub import Hub
from mergebot.testing.sandbox.model import Comment, Issue, IssueEvent, Json, Label, Pull, Repo, Review
from mergebot.testing.sandbox.shapes.accounts import identity, integration, timestamp, user
from mergebot.testing.sandbox.shapes.repos import api_url, repository, web_url


def label(hub: Hub, repo: Repo, found: Label) -> Json:
    return {
        **identity("LA", found.id),
        "url": f"{api_url(hub, repo)}/labels/{quote(found.name)}",
        "name": found.name,
        "color": found.color,
        "description": found.description,
        "default": False,
        **dict.fromkeys(("archived_at", "archived_by")),
    }


def issue(hub: Hub, repo: Repo, found: Issue) -> Json:
    url = f"{api_url(hub, repo)}/issues/{found.number}"
    shape = {
        **identity("I", found.id),
        **_conversation(hub, repo, found),
        "url": url,
        "repository_url": api_url(hub, repo),
        "labels_url": f"{url}/labels{{/name}}",
        "events_url": f"{url}/events",
        "comments": len(found.comments),
    }
    if isinstance(found, Pull):
        links = _pull_links(hub, repo, found)
        shape |= {"draft": found.draft, "pull_request": links | {"merged_at": _merged_at(found)}}
    return shape


def simple_pull(hub: Hub, repo: Repo, found: Pull) -> Json:
    base, links = api_url(hub, repo), _pull_links(hub, repo, found)
    related = {
        "issue": f"{base}/issues/{found.number}",
        "comments": f"{base}/issues/{found.number}/comments",
        "commits": f"{links['url']}/commits",
        "review_comments": f"{links['url']}/comments",
        "review_comment": f"{base}/pulls/comments{{/number}}",
        "statuses": f"{base}/statuses/{found.head_sha}",
    }
    hrefs = related | {"self": links["url"], "html": links["html_url"]}
    return {
        **identity("PR", found.id),
        **_conversation(hub, repo, found),
        **links,
        **{f"{name}_url": url for name, url in related.items()},
        "_links": {name: {"href": url} for name, url in hrefs.items()},
        "head": _side(hub, found.head_repo, found.head_ref, found.head_sha),
        "base": _side(hub, repo, found.base_ref, found.base_sha),
        "draft": found.draft,
        "merged_at": _merged_at(found),
        # Until the merge, this is the test merge [spec].
        "merge_commit_sha": found.merge_sha or (found.trial.sha if found.trial else None),
        "auto_merge": None,
        "stack": _stack(repo, found),
        "requested_reviewers": [],
        "requested_teams": [],
    }


def pull(hub: Hub, repo: Repo, found: Pull) -> Json:
    changes = repo.objects.changes(found.base_sha, found.head_sha)
    state = protection.mergeable_state(repo, found)
    return {
        **simple_pull(hub, repo, found),
        "merged": found.merged_by is not None,
        "merged_by": found.merged_by and user(hub, found.merged_by),
        "mergeable": None if state == "unknown" else state != "dirty",
        "mergeable_state": state,
        "maintainer_can_modify": found.maintainer_can_modify,
        "comments": len(found.comments),
        "review_comments": len(found.threads),
        "commits": len(repo.objects.between(found.base_sha, found.head_sha)),
        "additions": sum(change.additions for change in changes),
        "deletions": sum(change.deletions for change in changes),
        "changed_files": len(changes),
    }


def comment(hub: Hub, repo: Repo, parent: Issue, found: Comment) -> Json:
    return {
        **identity("IC", found.id),
        "url": f"{api_url(hub, repo)}/issues/comments/{found.id}",
        "html_url": f"{_html_url(hub, repo, parent)}#issuecomment-{found.id}",
        "issue_url": f"{api_url(hub, repo)}/issues/{parent.number}",
        "body": found.body,
        **_authorship(hub, repo, found.author.account),
        "performed_via_github_app": found.author.app and integration(hub, found.author.app),
        "created_at": timestamp(found.created_at),
        "updated_at": timestamp(found.updated_at),
    }


def event(hub: Hub, repo: Repo, found: IssueEvent) -> Json:
    return {
        **identity("E", found.id),
        "url": f"{api_url(hub, repo)}/issues/events/{found.id}",
        "event": found.event,
        "actor": _unless_deleted(hub, found.actor.account),
        "commit_id": found.commit,
        "commit_url": found.commit and f"{api_url(hub, repo)}/commits/{found.commit}",
        "created_at": timestamp(found.at),
        "performed_via_github_app": found.actor.app and integration(hub, found.actor.app),
        **found.extra,
    }


def review(hub: Hub, repo: Repo, parent: Pull, found: Review) -> Json:
    html_url = f"{_html_url(hub, repo, parent)}#pullrequestreview-{found.id}"
    pull_url = f"{api_url(hub, repo)}/pulls/{parent.number}"
    return {
        **identity("PRR", found.id),
        **_authorship(hub, repo, found.author),
        "body": found.body,
        "state": found.state,
        "commit_id": found.commit,
        **({} if found.state == "PENDING" else {"submitted_at": timestamp(found.at)}),
        "html_url": html_url,
        "pull_request_url": pull_url,
        "_links": {"html": {"href": html_url}, "pull_request": {"href": pull_url}},
    }


def _stack(repo: Repo, found: Pull) -> Json | None:
    if (stack := found.stack) is None:
        return None
    base, position = {"ref": stack.trunk, "sha": repo.tip(stack.trunk)}, stack.members.index(found) + 1
    return {"id": stack.id, "number": stack.id, "base": base, "size": len(stack.members), "position": position}


def _conversation(hub: Hub, repo: Repo, found: Issue) -> Json:
    return {
        "number": found.number,
        "state": found.state,
        "title": found.title,
        "body": found.body,
        **_authorship(hub, repo, found.author),
        "labels": [label(hub, repo, each) for each in found.labels],
        "html_url": _html_url(hub, repo, found),
        "comments_url": f"{api_url(hub, repo)}/issues/{found.number}/comments",
        "locked": False,
        "assignees": [],
        **dict.fromkeys(("assignee", "milestone", "active_lock_reason")),
        "created_at": timestamp(found.created_at),
        "updated_at": timestamp(found.updated_at),
        "closed_at": timestamp(found.closed_at),
    }


def _authorship(hub: Hub, repo: Repo, account: Account) -> Json:
    association = "NONE" if repo.role(account) == "none" else "COLLABORATOR"
    return {"user": _unless_deleted(hub, account), "author_association": association}


def _unless_deleted(hub: Hub, account: Account) -> Json | None:
    return None if account in hub.ghosts else user(hub, account)  # nullable [spec]


def _html_url(hub: Hub, repo: Repo, found: Issue) -> str:
    return f"{web_url(hub, repo)}/{'pull' if isinstance(found, Pull) else 'issues'}/{found.number}"


def _pull_links(hub: Hub, repo: Repo, found: Pull) -> Json:
    html_url, url = _html_url(hub, repo, found), f"{api_url(hub, repo)}/pulls/{found.number}"
    return {"url": url, "html_url": html_url, "diff_url": f"{html_url}.diff", "patch_url": f"{html_url}.patch"}


def _merged_at(found: Pull) -> str | None:
    return timestamp(found.closed_at) if found.merged_by else None


def _side(hub: Hub, repo: Repo, branch: str, sha: str) -> Json:
    if repo.owner in hub.ghosts:  # [seen by bors-ng]
        return {"label": None, "ref": branch, "sha": sha, "user": None, "repo": None}
    owner = user(hub, repo.owner)
    return {
        "label": f"{repo.owner.login}:{branch}",
        "ref": branch,
        "sha": sha,
        "user": owner,
        "repo": repository(hub, repo),
    }
