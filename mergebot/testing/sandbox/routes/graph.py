"""A small, true subset of GitHub's GraphQL schema."""

from collections.abc import Callable
from functools import cache, lru_cache, partial
from typing import Any

from graphql import DocumentNode, GraphQLError, GraphQLSchema, build_schema, execute_sync, parse, validate

from mergebot.testing.sandbox import auth, protection, pulls, rules
from mergebot.testing.sandbox.errors import ApiError, not_found
from mergebot.testing.sandbox.model import Json, Pull, Repo, Thread
from mergebot.testing.sandbox.routing import Call, Reply, Routes, lookup, reply

routes = Routes()

_SCHEMA = """
scalar GitObjectID
enum PullRequestState { OPEN CLOSED MERGED }
enum PullRequestReviewDecision { APPROVED CHANGES_REQUESTED REVIEW_REQUIRED }

type Query { repository(owner: String!, name: String!): Repository }
type Repository {
  id: ID!  nameWithOwner: String!  pullRequest(number: Int!): PullRequest  ref(qualifiedName: String!): Ref
  pullRequests(states: [PullRequestState!], labels: [String!], first: Int): PullRequestConnection!
}
type Ref { target: GitObject }
interface GitObject { oid: GitObjectID! }
type Commit implements GitObject { oid: GitObjectID! }
type PullRequestConnection { totalCount: Int! }
type PullRequest {
  id: ID!  number: Int!  title: String!  state: PullRequestState!  isDraft: Boolean!  merged: Boolean!
  baseRefName: String!  headRefName: String!  headRefOid: GitObjectID!
  reviewDecision: PullRequestReviewDecision
  latestOpinionatedReviews(first: Int): PullRequestReviewConnection
  reviewThreads(first: Int, after: String): PullRequestReviewThreadConnection!
}
interface Actor { login: String! }
type User implements Actor { login: String! }
type Bot implements Actor { login: String! }
type PullRequestReview { author: Actor  authorCanPushToRepository: Boolean! }
type PullRequestReviewConnection { nodes: [PullRequestReview] }
type PullRequestReviewThreadConnection { nodes: [PullRequestReviewThread]  pageInfo: PageInfo!  totalCount: Int! }
type PullRequestReviewThread { id: ID!  isResolved: Boolean! }
type PageInfo { hasNextPage: Boolean!  endCursor: String }

type Mutation {
  convertPullRequestToDraft(input: ConvertPullRequestToDraftInput!): ConvertPullRequestToDraftPayload
  markPullRequestReadyForReview(input: MarkPullRequestReadyForReviewInput!): MarkPullRequestReadyForReviewPayload
  resolveReviewThread(input: ResolveReviewThreadInput!): ResolveReviewThreadPayload
  unresolveReviewThread(input: UnresolveReviewThreadInput!): UnresolveReviewThreadPayload
}
input ConvertPullRequestToDraftInput { pullRequestId: ID!  clientMutationId: String }
input MarkPullRequestReadyForReviewInput { pullRequestId: ID!  clientMutationId: String }
input ResolveReviewThreadInput { threadId: ID!  clientMutationId: String }
input UnresolveReviewThreadInput { threadId: ID!  clientMutationId: String }
type ConvertPullRequestToDraftPayload { pullRequest: PullRequest  clientMutationId: String }
type MarkPullRequestReadyForReviewPayload { pullRequest: PullRequest  clientMutationId: String }
type ResolveReviewThreadPayload { thread: PullRequestReviewThread  clientMutationId: String }
type UnresolveReviewThreadPayload { thread: PullRequestReviewThread  clientMutationId: String }
"""
_ERROR_TYPES = {403: "FORBIDDEN", 404: "NOT_FOUND"}


@cache
def _schema() -> GraphQLSchema:
    return build_schema(_SCHEMA)


@lru_cache(32)
def _checked(query: str) -> DocumentNode | list[GraphQLError]:
    """Checking a long query costs far more than answering it."""
    try:
        document = parse(query)
    except GraphQLError as error:
        return [error]
    return validate(_schema(), document) or document


@routes.on("POST /graphql", "token")
def execute(call: Call) -> Reply:
    """Errors travel inside a 200 [docs]."""
    root = {
        "repository": _field(partial(_repository, call)),
        "convertPullRequestToDraft": _field(partial(_set_draft, call, True)),
        "markPullRequestReadyForReview": _field(partial(_set_draft, call, False)),
        "resolveReviewThread": _field(partial(_set_resolved, call, True)),
        "unresolveReviewThread": _field(partial(_set_resolved, call, False)),
    }
    document = _checked(call.required("query", str))
    if isinstance(document, list):
        return reply({"errors": [_error(error) for error in document]})
    result = execute_sync(
        _schema(),
        document,
        root,
        variable_values=call.optional("variables", dict),
        operation_name=call.optional("operationName", str),
    )
    data = {} if result.data is None else {"data": result.data}
    return reply(data | ({"errors": [_error(error) for error in result.errors]} if result.errors else {}))


def _field(resolve: Callable[..., Any]) -> Callable[..., Any]:
    """A field that takes arguments, or is computed only when asked for."""
    return lambda _info, **arguments: resolve(**arguments)


def _error(error: GraphQLError) -> Json:
    cause = error.original_error
    kind = {"type": _ERROR_TYPES.get(cause.status, "UNPROCESSABLE")} if isinstance(cause, ApiError) else {}
    return {**error.formatted, **kind}


def _within(call: Call, full_name: str) -> Call:
    return Call(call.hub, call.request, {"repo": full_name}, call.caller)


def _repository(call: Call, owner: str, name: str) -> Json:
    try:
        repo = call.visible_repo(f"{owner}/{name}")
    except ApiError:
        raise not_found(f"Could not resolve to a Repository with the name '{owner}/{name}'.") from None

    def pull_request(number: int) -> Json:
        auth.require(_within(call, repo.full_name), "pull_requests:read", "read")
        if not isinstance(pull := repo.issues.get(number), Pull):
            raise not_found(f"Could not resolve to a PullRequest with the number of {number}.")
        return _pull(repo, pull)

    def pull_requests(states: list[str] | None = None, labels: list[str] | None = None, first: int = 0) -> Json:
        auth.require(_within(call, repo.full_name), "pull_requests:read", "read")
        wanted = {label.casefold() for label in labels or ()}
        found = [pull for pull in repo.pulls() if not states or _pull(repo, pull)["state"] in states]
        return {"totalCount": sum(wanted <= {label.name.casefold() for label in pull.labels} for pull in found)}

    def ref(**given: str) -> Json | None:
        auth.require(_within(call, repo.full_name), "contents:read", "read")
        tip = repo.tip(given["qualifiedName"].removeprefix("refs/heads/"))
        return {"target": {"__typename": "Commit", "oid": tip}} if tip else None

    fields = {"pullRequest": _field(pull_request), "pullRequests": _field(pull_requests), "ref": _field(ref)}
    return {"id": f"R_{repo.id}", "nameWithOwner": repo.full_name, **fields}


def _pull(repo: Repo, pull: Pull) -> Json:
    return {
        "id": f"PR_{pull.id}",
        "number": pull.number,
        "title": pull.title,
        "state": "MERGED" if pull.merged_by else pull.state.upper(),
        "isDraft": pull.draft,
        "merged": pull.merged_by is not None,
        "baseRefName": pull.base_ref,
        "headRefName": pull.head_ref,
        "headRefOid": pull.head_sha,
        "reviewDecision": _field(partial(_decision, repo, pull)),
        "latestOpinionatedReviews": _field(partial(_opinions, repo, pull)),
        "reviewThreads": _field(partial(_threads, pull)),
    }


def _decision(repo: Repo, pull: Pull) -> str | None:
    policies = protection.policies(repo, f"refs/heads/{pull.base_ref}")
    if repo.switches.decides_without_approvals or any(one.reviews and one.reviews.approvals for one in policies):
        return rules.review_decision(policies, protection.reviews(repo, pull))
    return None


def _opinions(repo: Repo, pull: Pull, first: int) -> Json:
    """Here a bot's login lacks its `[bot]` [seen in public code]."""
    nodes = [
        {
            "author": {"__typename": review.author.type, "login": review.author.login.removesuffix("[bot]")},
            "authorCanPushToRepository": protection.by_writer(repo, review),
        }
        for review in protection.opinions(pull).values()
        if review.state != "DISMISSED"
    ]
    return {"nodes": nodes[:first]}


def _threads(pull: Pull, first: int | None = None, after: str | None = None) -> Json:
    if first is None or not 0 <= first <= 100:  # [docs]
        raise ApiError(
            422, "You must provide a `first` value of at most 100 to paginate the `reviewThreads` connection."
        )
    remaining = [thread for thread in pull.threads if thread.id > int(after or 0)]
    page = remaining[:first]
    return {
        "nodes": [_thread(thread) for thread in page],
        "pageInfo": {"hasNextPage": len(remaining) > first, "endCursor": str(page[-1].id) if page else None},
        "totalCount": len(pull.threads),
    }


def _thread(thread: Thread) -> Json:
    return {"id": f"PRRT_{thread.id}", "isResolved": thread.resolved}


def _editable_pull(call: Call, node_id: str) -> tuple[Repo, Pull]:
    """The pull request that has this node id or holds this thread, if the caller may change it."""
    for repo in call.hub.repos.values():
        for pull in repo.pulls():
            if node_id in (f"PR_{pull.id}", *(f"PRRT_{thread.id}" for thread in pull.threads)):
                role = "read" if pull.author == call.actor.account else "write"
                auth.require(_within(call, repo.full_name), "pull_requests:write", role)
                return repo, pull
    raise not_found(f"Could not resolve to a node with the global id of '{node_id}'")


def _set_draft(call: Call, draft: bool, input: Json) -> Json:
    repo, pull = _editable_pull(call, input["pullRequestId"])
    pulls.set_draft(call.hub, call.actor, repo, pull, draft=draft)
    return input | {"pullRequest": _pull(repo, pull)}


def _set_resolved(call: Call, resolved: bool, input: Json) -> Json:
    repo, pull = _editable_pull(call, input["threadId"])
    thread = lookup({f"PRRT_{thread.id}": thread for thread in pull.threads}, input["threadId"])
    pulls.set_resolved(call.hub, call.actor, repo, pull, thread, resolved=resolved)
    return input | {"thread": _thread(thread)}
