"""Refs, commits, comparisons and file contents."""

import base64
from urllib.parse import quote

from mergebot.testing.sandbox import refs
from mergebot.testing.sandbox.bare import EMPTY_TREE, ZERO, Blob, is_valid_ref
from mergebot.testing.sandbox.errors import ApiError, not_found
from mergebot.testing.sandbox.model import Json
from mergebot.testing.sandbox.routing import Call, Reply, Routes, lookup, reply, text
from mergebot.testing.sandbox.shapes import repos

routes = Routes("/repos/{repo}")

_MAX_FILES, _MAX_COMMITS = 300, 250  # [spec]
_SUBMODULE = "160000"


@routes.on("GET /git/ref/{ref*}", "contents:read")
def get_ref(call: Call) -> Reply:
    lookup(_refs(call), _ref(call))
    return reply(repos.git_ref(call.hub, call.repo, _ref(call)))


@routes.on("GET /git/matching-refs/{ref*}", "contents:read")
def list_matching_refs(call: Call) -> Reply:
    return reply([repos.git_ref(call.hub, call.repo, ref) for ref in _refs(call) if ref.startswith(_ref(call))])


@routes.on("GET /git/refs", "contents:read")
@routes.on("GET /git/refs/{ref*}", "contents:read")
def get_ref_or_matches(call: Call) -> Reply:
    """The older endpoint answers with one ref if the name is exact, and otherwise with a list [docs]."""
    if _ref(call) in _refs(call):
        return get_ref(call)
    if not any(ref.startswith(_ref(call)) for ref in _refs(call)):
        raise not_found()
    return list_matching_refs(call)


@routes.on("POST /git/refs", "contents:write")
def create_ref(call: Call) -> Reply:
    ref = call.required("ref", str)
    if not is_valid_ref(ref):
        raise ApiError(422, f"{ref} is not a valid ref name.")
    if ref in _refs(call):
        raise ApiError(422, "Reference already exists")
    _move(call, refs.Update(ref, ZERO, _target(call)))
    return reply(repos.git_ref(call.hub, call.repo, ref), 201)


@routes.on("PATCH /git/refs/{ref*}", "contents:write")
def update_ref(call: Call) -> Reply:
    """There is no expected old value: any fast-forward is accepted [spec]."""
    old, new = _current(call), _target(call)
    if not call.optional("force", bool) and not call.repo.objects.contains(new, old):
        raise ApiError(422, "Update is not a fast forward")  # [seen by bors-ng]
    _move(call, refs.Update(_ref(call), old, new))
    return get_ref(call)


@routes.on("DELETE /git/refs/{ref*}", "contents:write")
def delete_ref(call: Call) -> Reply:
    _move(call, refs.Update(_ref(call), _current(call), ZERO))
    return Reply(204)


@routes.on("GET /git/commits/{sha}", "contents:read")
def get_git_commit(call: Call) -> Reply:
    return reply(repos.git_commit(call.hub, call.repo, call.commit(call.params["sha"], missing=404)))


@routes.on("GET /commits", "contents:read")
def list_commits(call: Call) -> Reply:
    _refs(call)
    history = call.repo.objects.between(ZERO, call.commit(call.query.get("sha", "HEAD"), missing=404).sha)
    return call.page(history[::-1], lambda commit: repos.commit(call.hub, call.repo, commit))


@routes.on("GET /commits/{ref*}", "contents:read")
def get_commit(call: Call) -> Reply:
    _refs(call)
    commit = call.commit(call.params["ref"])
    changes = call.repo.objects.diff(commit.parents[0] if commit.parents else EMPTY_TREE, commit.sha)
    files = [repos.file_change(call.hub, call.repo, change, commit.sha) for change in changes[:_MAX_FILES]]
    return reply(repos.commit(call.hub, call.repo, commit) | {"files": files})


@routes.on("GET /compare/{range*}", "contents:read")
def compare(call: Call) -> Reply:
    hub, repo, objects = call.hub, call.repo, call.repo.objects
    first, _, second = call.params["range"].partition("...")
    base, head = call.commit(first, missing=404), call.commit(second, missing=404)
    common = objects.merge_base(base.sha, head.sha)
    if common is None:
        raise not_found(f"No common ancestor between {first} and {second}.")
    ahead, behind = objects.between(base.sha, head.sha), objects.between(head.sha, base.sha)
    page = f"{repos.web_url(hub, repo)}/compare/{base.sha}...{head.sha}"
    shape = {
        "url": f"{repos.api_url(hub, repo)}/compare/{base.sha}...{head.sha}",
        "html_url": page,
        "permalink_url": page,
        "diff_url": f"{page}.diff",
        "patch_url": f"{page}.patch",
        "base_commit": repos.commit(hub, repo, base),
        "merge_base_commit": repos.commit(hub, repo, objects.commit(common)),
        "status": "diverged" if ahead and behind else "ahead" if ahead else "behind" if behind else "identical",
        "ahead_by": len(ahead),
        "behind_by": len(behind),
        "total_commits": len(ahead),
        "commits": [repos.commit(hub, repo, commit) for commit in ahead[-_MAX_COMMITS:]],
        "files": [repos.file_change(hub, repo, each, head.sha) for each in objects.diff(common, head.sha)[:_MAX_FILES]],
    }
    return reply(shape)


@routes.on("GET /contents", "contents:read")
@routes.on("GET /contents/{path*}", "contents:read")
def get_contents(call: Call) -> Reply:
    objects, path = call.repo.objects, call.params.get("path", "").strip("/")
    sha = call.commit(call.query.get("ref", "HEAD"), missing=404).sha
    found = objects.read(f"{sha}:{path}")
    if found is None:
        raise not_found()
    if found.type == "tree":
        children = {
            name: objects.read(entry)
            for name, (mode, entry) in objects.entries(found.sha).items()
            if mode != _SUBMODULE
        }
        return reply(
            [_entry(call, sha, f"{path}/{name}".lstrip("/"), child) for name, child in children.items() if child]
        )
    if ".raw" in call.request.headers.get("accept", ""):
        return text(found.data)
    return reply(
        _entry(call, sha, path, found) | {"encoding": "base64", "content": base64.encodebytes(found.data).decode()}
    )


def _entry(call: Call, commit: str, path: str, found: Blob) -> Json:
    api, is_file = repos.api_url(call.hub, call.repo), found.type == "blob"
    links = {
        "self": f"{api}/contents/{quote(path)}?ref={commit}",
        "git": f"{api}/git/{found.type}s/{found.sha}",
        "html": f"{repos.web_url(call.hub, call.repo)}/{found.type}/{commit}/{quote(path)}",
    }
    return {
        "type": "file" if is_file else "dir",
        "name": path.rpartition("/")[2],
        "path": path,
        "sha": found.sha,
        "size": len(found.data) if is_file else 0,
        "url": links["self"],
        "git_url": links["git"],
        "html_url": links["html"],
        "download_url": None,
        "_links": links,
    }


def _ref(call: Call) -> str:
    return f"refs/{call.params.get('ref', '')}"


def _refs(call: Call) -> dict[str, str]:
    if not call.repo.bare.refs:
        raise ApiError(409, "Git Repository is empty.")  # [docs]
    return call.repo.bare.refs


def _current(call: Call) -> str:
    if _ref(call) not in _refs(call):
        raise ApiError(422, "Reference does not exist")  # not 404 [seen by Odoo]
    return _refs(call)[_ref(call)]


def _target(call: Call) -> str:
    sha = call.required("sha", str)
    if len(sha) != len(ZERO) or not (commit := call.repo.objects.find_commit(sha)):
        raise ApiError(422, "Object does not exist")
    return commit.sha


def _move(call: Call, update: refs.Update) -> None:
    if refusal := refs.refusal(call.actor, call.repo, update):
        raise ApiError(422, "\n\n".join([refusal.headline.partition(": ")[2] or refusal.reason, *refusal.violations]))
    refs.move(call.hub, call.actor, call.repo, [update], "api")
