"""Repositories and their git objects."""

from functools import lru_cache

from mergebot.testing.sandbox.bare import Commit, FileChange, Person
from mergebot.testing.sandbox.hub import Hub
from mergebot.testing.sandbox.model import Json, Repo
from mergebot.testing.sandbox.shapes.accounts import identity, timestamp, user

_PLAIN_LINKS = (
    *("assignees", "branches", "collaborators", "comments", "commits", "compare", "contents", "contributors"),
    *("deployments", "downloads", "events", "forks", "hooks", "issues", "keys", "labels", "languages", "merges"),
    *("milestones", "notifications", "pulls", "releases", "stargazers", "statuses", "subscribers", "subscription"),
    *("tags", "teams"),
)
_LINKS = {link: link for link in _PLAIN_LINKS} | {
    "archive": "{archive_format}{/ref}",
    "blobs": "git/blobs{/sha}",
    "git_commits": "git/commits{/sha}",
    "git_refs": "git/refs{/sha}",
    "git_tags": "git/tags{/sha}",
    "issue_comment": "issues/comments{/number}",
    "issue_events": "issues/events{/number}",
    "trees": "git/trees{/sha}",
}
_COUNTS = ("forks", "forks_count", "network_count", "size", "stargazers_count", "subscribers_count", "watchers")


def api_url(hub: Hub, repo: Repo) -> str:
    return f"{hub.api_url}/repos/{repo.full_name}"


def web_url(hub: Hub, repo: Repo) -> str:
    return f"{hub.web_url}/{repo.full_name}"


def repository(hub: Hub, repo: Repo) -> Json:
    url, web = api_url(hub, repo), web_url(hub, repo)
    open_issues = sum(issue.state == "open" for issue in repo.issues.values())
    return {
        **identity("R", repo.id),
        "name": repo.name,
        "full_name": repo.full_name,
        "owner": user(hub, repo.owner),
        "private": True,
        "visibility": "private",
        "fork": repo.parent is not None,
        **repo.settings.model_dump(),
        "url": url,
        **dict.fromkeys(("html_url", "svn_url"), web),
        **dict.fromkeys(("clone_url", "git_url", "ssh_url"), f"{web}.git"),
        **_links(url),
        **dict.fromkeys(("mirror_url", "homepage", "language", "license")),
        **dict.fromkeys((*_COUNTS, "watchers_count"), 0),
        **dict.fromkeys(("open_issues", "open_issues_count"), open_issues),
        **dict.fromkeys(("has_projects", "has_wiki", "has_pages", "has_discussions", "has_downloads"), False),
        "archived": repo.archived,
        **dict.fromkeys(("disabled", "is_template"), False),
        "has_issues": True,
        "topics": [],
        **dict.fromkeys(("created_at", "updated_at"), timestamp(repo.created_at)),
        "pushed_at": timestamp(repo.pushed_at),
    }


@lru_cache(64)
def _links(url: str) -> Json:
    return {f"{link}_url": f"{url}/{path}" for link, path in _LINKS.items()}


def git_ref(hub: Hub, repo: Repo, ref: str) -> Json:
    url, sha = api_url(hub, repo), repo.bare.refs[ref]
    kind = found.type if (found := repo.objects.read(sha)) else "commit"
    target = {"type": kind, "sha": sha, "url": f"{url}/git/{kind}s/{sha}"}
    return {"ref": ref, "node_id": f"REF_{ref}", "url": f"{url}/git/{ref}", "object": target}


def git_commit(hub: Hub, repo: Repo, found: Commit) -> Json:
    url, signed = api_url(hub, repo), found.sha in repo.objects.signed
    return {
        **_pointer(hub, repo, found.sha, "git/commits"),
        "node_id": f"C_{found.sha}",
        "author": _person(found.author),
        "committer": _person(found.committer),
        "message": found.message,
        "tree": {"sha": found.tree, "url": f"{url}/git/trees/{found.tree}"},
        "parents": [_pointer(hub, repo, parent, "git/commits") for parent in found.parents],
        "verification": {
            "verified": signed,
            "reason": "valid" if signed else "unsigned",
            **dict.fromkeys(("signature", "payload", "verified_at")),
        },
    }


def commit(hub: Hub, repo: Repo, found: Commit) -> Json:
    inner = git_commit(hub, repo, found)
    kept = ("url", "author", "committer", "message", "tree", "verification")
    accounts = {account.email: account for account in hub.accounts.values()}
    people = {"author": accounts.get(found.author.email), "committer": accounts.get(found.committer.email)}
    return {
        **_pointer(hub, repo, found.sha, "commits"),
        "node_id": inner["node_id"],
        "comments_url": f"{api_url(hub, repo)}/commits/{found.sha}/comments",
        "commit": {key: inner[key] for key in kept} | {"comment_count": 0},
        **{role: account and user(hub, account) for role, account in people.items()},
        "parents": [_pointer(hub, repo, parent, "commits") for parent in found.parents],
    }


def simple_commit(found: Commit) -> Json:
    return {
        "id": found.sha,
        "tree_id": found.tree,
        "message": found.message,
        "timestamp": timestamp(found.committer.at),
        "author": {"name": found.author.name, "email": found.author.email},
        "committer": {"name": found.committer.name, "email": found.committer.email},
    }


def file_change(hub: Hub, repo: Repo, change: FileChange, head: str) -> Json:
    return {
        "sha": change.sha,
        "filename": change.path,
        "status": change.status,
        "additions": change.additions,
        "deletions": change.deletions,
        "changes": change.additions + change.deletions,
        "blob_url": f"{web_url(hub, repo)}/blob/{head}/{change.path}",
        "raw_url": f"{web_url(hub, repo)}/raw/{head}/{change.path}",
        "contents_url": f"{api_url(hub, repo)}/contents/{change.path}?ref={head}",
    }


def _pointer(hub: Hub, repo: Repo, sha: str, path: str) -> Json:
    return {"sha": sha, "url": f"{api_url(hub, repo)}/{path}/{sha}", "html_url": f"{web_url(hub, repo)}/commit/{sha}"}


def _person(person: Person) -> Json:
    return {"name": person.name, "email": person.email, "date": timestamp(person.at)}
