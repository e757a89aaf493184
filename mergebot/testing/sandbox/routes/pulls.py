"""Pull requests, their reviews, their stacks, and the merge API."""

from mergebot.testing.sandbox import issues, merging, pulls
from mergebot.testing.sandbox.errors import ApiError, invalid, not_found
from mergebot.testing.sandbox.model import Repo, Review, Thread
from mergebot.testing.sandbox.routes.issues import apply_edits, listed
from mergebot.testing.sandbox.routing import Call, Reply, Routes, lookup, reply
from mergebot.testing.sandbox.settings import MERGE_METHODS
from mergebot.testing.sandbox.shapes import issues as shapes
from mergebot.testing.sandbox.shapes import repos
from mergebot.testing.sandbox.shapes.accounts import identity, timestamp
from mergebot.testing.sandbox.shapes.repos import api_url

routes = Routes("/repos/{repo}")

_REVIEW_STATES = {"APPROVE": "APPROVED", "REQUEST_CHANGES": "CHANGES_REQUESTED", "COMMENT": "COMMENTED"}


@routes.on("GET /pulls", "pull_requests:read")
def list_pulls(call: Call) -> Reply:
    head = call.query.get("head", "")  # ignored unless it is `owner:branch` [unconfirmed]
    found = [
        pull
        for pull in call.repo.pulls()
        if call.query.get("base") in (None, pull.base_ref)
        and (":" not in head or head == f"{pull.head_repo.owner.login}:{pull.head_ref}")
    ]
    return call.page(listed(call, found), lambda pull: shapes.simple_pull(call.hub, call.repo, pull))


@routes.on("POST /pulls", "pull_requests:write", role="read")
def create_pull(call: Call) -> Reply:
    hub, actor, repo = call.hub, call.actor, call.repo
    owner, _, head = call.required("head", str).rpartition(":")
    source = _head_repo(call, owner) if owner else repo
    fields = issues.opening(hub, actor, repo, call.required("title", str), call.optional("body", str))
    fields["draft"] = bool(call.optional("draft", bool))
    fields["maintainer_can_modify"] = source is not repo and call.optional("maintainer_can_modify", bool) is not False
    pull = pulls.open_pull(hub, actor, repo, source, head, call.required("base", str), fields)
    return reply(shapes.pull(hub, repo, pull), 201)


@routes.on("GET /pulls/{number}", "pull_requests|contents:read")
def get_pull(call: Call) -> Reply:
    """`mergeable` is null until it has been computed, which this request sets off [spec]."""
    answer = reply(shapes.pull(call.hub, call.repo, call.pull))
    pulls.refresh_trial(call.hub, call.repo, call.pull)
    return answer


@routes.on("PATCH /pulls/{number}", "pull_requests:write", role="read")
def edit_pull(call: Call) -> Reply:
    apply_edits(call, call.pull, call.optional("base", str))
    return reply(shapes.pull(call.hub, call.repo, call.pull))


@routes.on("GET /pulls/{number}/commits", "pull_requests:read")
def list_commits(call: Call) -> Reply:
    commits = call.repo.objects.between(call.pull.base_sha, call.pull.head_sha)[:250]  # [spec]
    return call.page(commits, lambda commit: repos.commit(call.hub, call.repo, commit))


@routes.on("GET /pulls/{number}/files", "pull_requests:read")
def list_files(call: Call) -> Reply:
    changes = call.repo.objects.changes(call.pull.base_sha, call.pull.head_sha)[:3000]  # [spec]
    return call.page(changes, lambda change: repos.file_change(call.hub, call.repo, change, call.pull.head_sha))


@routes.on("GET /pulls/{number}/merge", "pull_requests:read")
def check_merged(call: Call) -> Reply:
    if call.pull.merged_by is None:
        raise not_found()
    return Reply(204)


@routes.on("PUT /pulls/{number}/merge", "contents:write")
def merge(call: Call) -> Reply:
    if call.pull.stack:  # [seen by Kodiak]
        raise ApiError(403, "This pull request is part of a stack and must be merged using the asynchronous merge API.")
    sha = merging.merge(call.hub, call.actor, call.repo, call.pull, _merge_request(call))
    return reply({"sha": sha, "merged": True, "message": "Pull Request successfully merged"})


@routes.on("GET /pulls/{number}/reviews", "pull_requests:read")
def list_reviews(call: Call) -> Reply:
    visible = [each for each in call.pull.reviews if each.state != "PENDING" or each.author == call.actor.account]
    return call.page(visible, lambda review: shapes.review(call.hub, call.repo, call.pull, review))


@routes.on("POST /pulls/{number}/reviews", "pull_requests:write", role="read")
def create_review(call: Call) -> Reply:
    """Each of `comments` opens a thread. With no `event`, the review stays pending [spec]."""
    pull, body, comments = call.pull, call.optional("body", str) or "", call.optional("comments", list) or []
    state = _REVIEW_STATES.get(call.optional("event", str, list(_REVIEW_STATES)) or "", "PENDING")
    if state in ("CHANGES_REQUESTED", "COMMENTED") and not (body or comments):
        raise ApiError(422, "Unprocessable Entity", errors=["Review body is required"])
    commit = call.commit(call.optional("commit_id", str) or pull.head_sha)
    review = pulls.add_review(call.hub, call.actor, call.repo, pull, state, body, commit.sha)
    if state != "PENDING":
        pull.threads += [Thread(call.hub.next_id()) for _ in comments]
    return reply(shapes.review(call.hub, call.repo, pull, review))


@routes.on("GET /pulls/{number}/reviews/{id}", "pull_requests:read")
def get_review(call: Call) -> Reply:
    return reply(shapes.review(call.hub, call.repo, call.pull, _review(call)))


@routes.on("PUT /pulls/{number}/reviews/{id}/dismissals", "pull_requests:write")
def dismiss_review(call: Call) -> Reply:
    review = _review(call)
    if review.state not in ("APPROVED", "CHANGES_REQUESTED"):
        raise ApiError(
            422, "Unprocessable Entity", errors=[f"Can not dismiss a {review.state.lower()} pull request review"]
        )
    pulls.dismiss_review(call.hub, call.actor, call.repo, call.pull, review, call.required("message", str))
    return get_review(call)


def _merge_request(call: Call) -> merging.MergeRequest:
    return merging.MergeRequest(
        method=call.optional("merge_method", str, MERGE_METHODS) or "merge",
        sha=call.optional("sha", str),
        title=call.optional("commit_title", str),
        message=call.optional("commit_message", str),
    )


def _review(call: Call) -> Review:
    return lookup({review.id: review for review in call.pull.reviews}, call.id)


def _head_repo(call: Call, owner: str) -> Repo:
    for repo in call.hub.repos.values():
        if repo.objects is call.repo.objects and repo.owner.login.lower() == owner.lower():
            return repo
    raise invalid("PullRequest", "head")


@routes.on("POST /stacks", "pull_requests:write")
def create_stack(call: Call) -> Reply:
    known = {str(pull.number): pull for pull in call.repo.pulls()}
    members = [lookup(known, str(number)) for number in call.required("pull_requests", list)]
    stack = merging.create_stack(call.hub, call.actor, call.repo, members)
    listed = [shapes.simple_pull(call.hub, call.repo, pull) for pull in members]
    names = {
        **identity("PRS", stack.id),
        "number": stack.id,
        "url": f"{api_url(call.hub, call.repo)}/stacks/{stack.id}",
    }
    state = {"base": {"ref": stack.trunk}, "open": True, "created_at": timestamp(call.hub.clock())}
    return reply({**names, **state, "pull_requests": listed}, 201)


@routes.on("PUT /pulls/{number}/merge-async", "contents:write")
def merge_later(call: Call) -> Reply:
    bypass = bool(call.optional("bypass_rules", bool))
    status, result = merging.merge_later(
        call.hub, call.actor, call.repo, call.pull, _merge_request(call), bypass=bypass
    )
    return reply(result, status)


@routes.on("GET /pulls/{number}/merge-async/{uuid}", "contents:write")
def get_later_merge(call: Call) -> Reply:
    return reply(lookup(call.pull.later_merges, call.params["uuid"]))
