"""GitHub's own schemas, by way of githubkit's generated models, define the shape of every answer."""

import json
import re

import httpx
from githubkit_schemas.v2022_11_28 import models as m
from pydantic import TypeAdapter

from mergebot.testing.sandbox import Sandbox
from mergebot.testing.sandbox.routes import ROUTES
from tests.sandbox.support import NO_PROTECTION, SHOP, eventually

PROTECTION = NO_PROTECTION | {
    "enforce_admins": False,
    "required_status_checks": {"strict": True, "contexts": ["test"]},
    "required_pull_request_reviews": {"bypass_pull_request_allowances": {"apps": ["mergebot"]}},
    "restrictions": {"users": ["grace"], "teams": [], "apps": ["mergebot"]},
}
PLAIN_RULES = ("creation", "deletion", "update", "non_fast_forward", "required_linear_history", "required_signatures")
RULES = [
    *({"type": kind} for kind in (*PLAIN_RULES, "pull_request", "merge_queue")),
    {"type": "required_status_checks", "parameters": {"required_status_checks": [{"context": "test"}]}},
]
BranchRule = (
    m.RepositoryRuleDetailedOneof0
    | m.RepositoryRuleDetailedOneof1
    | m.RepositoryRuleDetailedOneof2
    | m.RepositoryRuleDetailedOneof3
    | m.RepositoryRuleDetailedOneof4
    | m.RepositoryRuleDetailedOneof6
    | m.RepositoryRuleDetailedOneof7
    | m.RepositoryRuleDetailedOneof8
    | m.RepositoryRuleDetailedOneof9
)


def checked(api):
    def check(request, model, /, **body):
        answer = api(request, **body)
        if model is None:
            assert answer is None
        else:
            assert answer != [], f"{request} listed nothing to validate"
            TypeAdapter(model).validate_json(json.dumps(answer))
        return answer

    return check


def tour_the_app(shop, receiver):
    app, bot = checked(shop.app()), checked(shop.bot())
    app("GET /app", m.Integration)
    bot("GET /apps/mergebot", m.Integration)
    installation = app("GET /app/installations", list[m.Installation])[0]["id"]
    app(f"GET /app/installations/{installation}", m.Installation)
    app("GET installation", m.Installation)
    app(f"POST /app/installations/{installation}/access_tokens", m.InstallationToken)
    bot("GET /installation/repositories", m.InstallationRepositoriesGetResponse200)
    shop.sandbox.webhooks.url = receiver.url
    eventually(lambda: shop.sandbox.webhooks.sent)
    shop.sandbox.webhooks.hold()
    delivery = app("GET /app/hook/deliveries", list[m.HookDeliveryItem])[0]["id"]
    app(f"GET /app/hook/deliveries/{delivery}", m.HookDelivery)
    app(f"POST /app/hook/deliveries/{delivery}/attempts", m.EmptyObject)


def tour_repositories(check):
    check("GET /user", m.PublicUser)
    check("GET /users/grace", m.PublicUser)
    check("POST /orgs/acme/repos", m.FullRepository, name="warehouse")
    check(f"GET /repositories/{check(f'GET {SHOP}', m.FullRepository)['id']}", m.FullRepository)
    check(f"PATCH {SHOP}", m.FullRepository, description="A shop")
    check("POST /orgs/acme/repos", m.FullRepository, name="shed")
    check("POST /repos/acme/shed/transfer", m.MinimalRepository, new_owner="grace")
    check("DELETE /repos/grace/shed", None)
    check("POST forks", m.FullRepository)
    check("GET forks", list[m.MinimalRepository])
    check("DELETE collaborators/grace", None)
    check("PUT collaborators/grace", None, permission="maintain")
    check("GET collaborators/grace/permission", m.RepositoryCollaboratorPermission)


def tour_rules(check):
    check("PUT branches/main/protection", m.ProtectedBranch, **PROTECTION)
    check("GET branches/main/protection", m.BranchProtection)
    check("GET branches/main", m.BranchWithProtection)
    check("GET branches", list[m.ShortBranch])
    check("DELETE branches/main/protection", None)
    fields = {"name": "All", "enforcement": "active", "conditions": {"ref_name": {"include": ["~ALL"]}}}
    ruleset = f"rulesets/{check('POST rulesets', m.RepositoryRuleset, **fields, rules=RULES)['id']}"
    check(f"PUT {ruleset}", m.RepositoryRuleset, bypass_actors=[{"actor_id": 1, "actor_type": "Integration"}])
    check(f"GET {ruleset}", m.RepositoryRuleset)
    check("GET rulesets", list[m.RepositoryRuleset])
    check("GET rules/branches/main", list[BranchRule])
    check(f"DELETE {ruleset}", None)


def tour_git(check, sha):
    check("POST git/refs", m.GitRef, ref="refs/heads/a/b", sha=sha)
    check("PATCH git/refs/heads/a/b", m.GitRef, sha=sha)
    check("GET git/ref/heads/a/b", m.GitRef)
    check("GET git/refs/heads/a/b", m.GitRef)
    check("GET git/refs", list[m.GitRef])
    check("GET git/matching-refs/heads/a", list[m.GitRef])
    check("GET branches/a%2Fb", m.BranchWithProtection)
    check("GET commits/a/b", m.Commit)
    check("GET compare/main...a/b", m.CommitComparison)
    check("POST branches/a/b/rename", m.BranchWithProtection, new_name="a/c")
    check("DELETE git/refs/heads/a/c", None)
    check(f"GET git/commits/{sha}", m.GitCommit)
    check("GET activity", list[m.Activity])
    check("GET commits", list[m.Commit])
    check("GET contents", list[m.ContentDirectoryItems])
    check("GET contents/README", m.ContentFile)


def tour_checks(check, actions, sha):
    check(f"POST statuses/{sha}", m.Status, state="success")
    check(f"GET statuses/{sha}", list[m.Status])
    check(f"GET commits/{sha}/statuses", list[m.Status])
    check(f"GET commits/{sha}/status", m.CombinedCommitStatus)
    created = check("POST check-runs", m.CheckRun, name="lint", head_sha=sha)
    check(
        f"PATCH check-runs/{created['id']}", m.CheckRun, conclusion="success", output={"title": "Ok", "summary": "Ok"}
    )
    check(f"GET check-runs/{created['id']}", m.CheckRun)
    note = {"path": "new", "start_line": 1, "end_line": 1, "annotation_level": "notice", "message": "Mind this"}
    check(
        f"PATCH check-runs/{created['id']}", m.CheckRun, output={"title": "Ok", "summary": "Ok", "annotations": [note]}
    )
    check(f"GET check-runs/{created['id']}/annotations", list[m.CheckAnnotation])
    suite = f"check-suites/{created['check_suite']['id']}"
    check(f"GET {suite}", m.CheckSuite)
    check(f"GET {suite}/check-runs", m.ReposOwnerRepoCheckSuitesCheckSuiteIdCheckRunsGetResponse200)
    run = actions.start_run("acme/shop", sha)
    check(f"GET actions/jobs/{actions.set_job(run, 'test')}", m.Job)
    check(f"GET commits/{sha}/check-runs", m.ReposOwnerRepoCommitsRefCheckRunsGetResponse200)
    check(f"GET commits/{sha}/check-suites", m.ReposOwnerRepoCommitsRefCheckSuitesGetResponse200)
    for verb in ("cancel", "rerun", "force-cancel", "rerun-failed-jobs"):
        check(f"POST actions/runs/{run}/{verb}", m.EmptyObject)
    artifact = f"actions/artifacts/{actions.upload_artifact(run, 'report', {'a': b'1'})}"
    check(f"GET {artifact}", m.Artifact)
    check(f"GET actions/runs/{run}/artifacts", m.ReposOwnerRepoActionsRunsRunIdArtifactsGetResponse200)
    check(f"GET {artifact}/zip", None)
    check("GET actions/runs", m.ReposOwnerRepoActionsRunsGetResponse200)
    check(f"GET actions/runs/{run}", m.WorkflowRun)
    check(f"GET actions/runs/{run}/jobs", m.ReposOwnerRepoActionsRunsRunIdJobsGetResponse200)


def tour_issues(check):
    check("POST issues", m.Issue, title="It is slow")
    check("PATCH issues/1", m.Issue, title="Renamed")
    check("GET issues/1", m.Issue)
    check("POST labels", m.Label, name="bug")
    check("GET labels/bug", m.Label)
    check("PATCH labels/bug", m.Label, description="A fault")
    check("GET labels", list[m.Label])
    check("POST issues/1/labels", list[m.Label], labels=["bug"])
    check("PUT issues/1/labels", list[m.Label], labels=["a", "b"])
    check("GET issues/1/labels", list[m.Label])
    check("GET issues", list[m.Issue])
    check("DELETE issues/1/labels/a", list[m.Label])
    check("DELETE issues/1/labels", None)
    check("DELETE labels/bug", None)
    comment = f"issues/comments/{check('POST issues/1/comments', m.IssueComment, body='Hello')['id']}"
    check(f"PATCH {comment}", m.IssueComment, body="Goodbye")
    check(f"GET {comment}", m.IssueComment)
    check("GET issues/1/comments", list[m.IssueComment])
    check(f"DELETE {comment}", None)


def tour_pulls(check, reviewer):
    review = f"pulls/1/reviews/{reviewer('POST pulls/1/reviews', m.PullRequestReview, event='APPROVE')['id']}"
    check(f"GET {review}", m.PullRequestReview)
    check(f"PUT {review}/dismissals", m.PullRequestReview, message="Outdated")
    check("GET pulls/1/reviews", list[m.PullRequestReview])
    check("PATCH pulls/1", m.PullRequest, body="Why")
    check("GET pulls", list[m.PullRequestSimple])
    check("GET pulls/1/commits", list[m.Commit])
    check("GET pulls/1/files", list[m.DiffEntry])
    check("PUT pulls/1/merge", m.PullRequestMergeResult)
    check("GET pulls/1/merge", None)
    check("GET pulls/1", m.PullRequest)
    check("GET issues/1/events", list[m.IssueEvent])


def tour_stacks(check, shop, clock):
    numbers, tip = [], shop.push(shop.root, "trunk")
    for branch, base in (("lower", "trunk"), ("upper", "lower")):
        tip = shop.push(shop.commit({branch: "1\n"}, on=tip), branch)
        numbers.append(check("POST pulls", m.PullRequest, title=branch, head=branch, base=base)["number"])
    check("POST stacks", m.ReposOwnerRepoStacksPostResponse201, pull_requests=numbers)
    assert check(f"GET pulls/{numbers[1]}", m.PullRequest)["stack"]["position"] == 2
    merge = f"pulls/{numbers[1]}/merge-async"
    uuid = check(f"PUT {merge}", m.PullRequestMergeAsyncResult)["details"]["uuid"]
    clock.now += 5
    assert check(f"GET {merge}/{uuid}", m.PullRequestMergeAsyncResult)["status"] == "merged"
    check(f"GET pulls/{numbers[0]}/merge", None)  # the one below went with it


def tour_the_manifest_flow(http, folder):
    """It needs a sandbox with no App yet. Returns the requests made there."""
    with Sandbox(folder, app="absent") as sandbox:
        web = httpx.URL(sandbox.api_url)
        manifest = json.dumps({"url": "https://bot.example", "redirect_url": "https://bot.example/made"})
        page = http.post(web.join("/settings/apps/new"), data={"manifest": manifest})
        made = http.post(web.join("/settings/apps"), data={"draft": re.search(r'value="(\w+)"', page.text)[1]})
        code = httpx.URL(made.headers["location"]).params["code"]
        answer = http.post(web.join(f"/app-manifests/{code}/conversions"))
        m.AppManifestsCodeConversionsPostResponse201.model_validate_json(answer.content)
        return list(sandbox.requests)


def test_every_rest_route_answers_in_the_shape_of_githubs_schema(shop, clock, receiver, http, tmp_path):
    check, grace = checked(shop.admin), checked(shop.user("grace"))
    sha = shop.push(shop.commit({"new": "1\n"}), "topic")
    check("POST pulls", m.PullRequest, title="Topic", head="topic", base="main")

    tour_repositories(check)
    tour_rules(check)
    tour_git(check, sha)
    tour_checks(check, shop.sandbox.actions, sha)
    tour_issues(checked(shop.bot()))
    tour_pulls(check, grace)
    tour_stacks(check, shop, clock)
    tour_the_app(shop, receiver)
    registering = tour_the_manifest_flow(http, tmp_path / "another")

    rest = [route for route in ROUTES if route.surface == "api" and route.template != "/graphql"]
    visited = [
        next(
            (route for route in rest if route.method == request.method and route.pattern.fullmatch(request.path)), None
        )
        for request in [*shop.sandbox.requests, *registering]
    ]
    assert [f"{route.method} {route.template}" for route in rest if route not in visited] == []
