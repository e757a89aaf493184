"""Reading pull requests and issues, and the people on them."""

import hashlib
import json
from functools import partial

from pydantic import BaseModel

from mergebot.github import wire
from mergebot.github.errors import OutOfReach, Refused, TooMany
from mergebot.github.repo.client import GONE, RepoClient, quoted
from mergebot.planning import limits
from mergebot.planning.facts import (
    Comment,
    IssueEvent,
    PullRequest,
    Review,
    Reviews,
    Rules,
)

_REVIEW_STATE = """
query($owner: String!, $name: String!, $number: Int!, $after: String) {
  repository(owner: $owner, name: $name) {
    pullRequest(number: $number) {
      reviewDecision
      latestOpinionatedReviews(first: 100) { nodes { authorCanPushToRepository author { __typename login } } }
      reviewThreads(first: 100, after: $after) { nodes { isResolved } pageInfo { hasNextPage endCursor } }
    }
  }
}
"""


class _Permission(BaseModel):
    permission: str
    role_name: str = ""


class Pulls(RepoClient):
    def labelled(self, label: str) -> list[int]:
        """The oldest open pull requests with this label. Those without it cost nothing, however many."""
        pages = self._http.first_pages(f"{self._root}/issues", {"labels": label, "state": "open", "direction": "asc"})
        issues = (issue for page in pages for issue in wire.parse(list[wire.Issue], page))
        return sorted({issue.number for issue in issues if issue.pull_request is not None})

    def has_label(self, label: str) -> bool:
        return self._find(wire.Named, f"/labels/{quoted(label)}", often_missing=True) is not None

    def pull(self, number: int) -> PullRequest | None:
        found = self._find(wire.PullRequest, f"/pulls/{number}")
        if found and found.base_repository not in (0, self._id):
            self.confirm_reach()
            raise OutOfReach(f"#{number} was read from another repository")
        return found.fact() if found else None

    def pulls_from(self, head_label: str) -> list[int]:
        """Every pull request, open or not, from this `owner:branch`."""
        return [pull.number for pull in self._list(list[wire.Issue], "/pulls", {"head": head_label, "state": "all"})]

    def commit_logins(self, number: int) -> dict[str, str]:
        """The account behind each case-folded address that has one. GitHub lists only the first 250 commits."""
        commits = self._list(list[wire.PullCommit], f"/pulls/{number}/commits")
        return {commit.email.casefold(): commit.login for commit in commits if commit.login}

    def is_open_issue(self, number: int) -> bool:
        """Not if it is a pull request, was deleted or transferred, or is hidden from the App."""
        try:
            issue = wire.parse(wire.Issue, self._http.get(f"{self._root}/issues/{number}"))
        except Refused as refusal:
            if refusal.status in (403, *GONE):
                return False
            raise
        here = issue.repository_url.casefold().endswith(self._root.casefold())
        return here and issue.state == "open" and issue.pull_request is None

    def pulls_of_branch(self, branch: str) -> list[PullRequest]:
        """Every pull request, open or not, from this branch of the repository itself."""
        params = {"head": f"{self.facts.full_name.partition('/')[0]}:{branch}", "state": "all"}
        pulls = (pull.fact() for pull in self._list(list[wire.PullRequest], "/pulls", params))
        return [pull for pull in pulls if pull.branch == branch and not pull.from_fork]

    def pulls_into(self, branch: str) -> list[PullRequest]:
        return [pull.fact() for pull in self._list(list[wire.PullRequest], "/pulls", {"base": branch, "state": "open"})]

    def has_merged_into(self, branch: str) -> bool:
        """As far as the last hundred that were closed show."""
        closed = self._find(list[wire.PullRequest], "/pulls", {"base": branch, "state": "closed", "per_page": 100})
        return any(pull.merged_at for pull in closed or [])

    def later_merge(self, number: int, uuid: str) -> wire.LaterMerge | None:
        return self._find(wire.LaterMerge, f"/pulls/{number}/merge-async/{quoted(uuid)}")

    def issue_events(self, number: int) -> list[IssueEvent]:
        return [event.fact() for event in self._list(list[wire.IssueEvent], f"/issues/{number}/events")]

    def can_write(self, login: str) -> bool:
        found = self._find(_Permission, f"/collaborators/{quoted(login)}/permission") if login else None
        return found is not None and found.permission in ("admin", "write")

    def can_maintain(self, login: str) -> bool:
        found = self._find(_Permission, f"/collaborators/{quoted(login)}/permission") if login else None
        return found is not None and (found.permission == "admin" or found.role_name == "maintain")

    def reviews(
        self, number: int, rules: Rules, *, head: str = "", confirm: bool = True, routine: bool = False
    ) -> Reviews:
        """GraphQL has no 304s. So without `confirm`, approvals that look sufficient are not put to GitHub.

        On a `routine` read, what GraphQL last said may stand until the head, the reviews or the rules change.
        """
        listed = self.all_reviews(number) if rules.requires_review else []
        latest = {
            review.author: review
            for review in sorted(listed, key=lambda review: review.id)
            if review.state in ("APPROVED", "CHANGES_REQUESTED", "DISMISSED")
        }
        standing = [review for review in latest.values() if review.state != "DISMISSED"]
        apps = [review for review in standing if review.by_bot]  # the permission endpoint says `none` of each
        counted = [review for review in standing if not review.by_bot and self.can_write(review.author)]
        suffice = len(counted) >= rules.approvals and all(review.state == "APPROVED" for review in counted)
        ask = rules.needs_review_decision or rules.resolved_threads or (confirm and rules.requires_review and suffice)
        decision, unresolved, may_push = None, 0, dict[str, bool]()
        if ask or apps:
            signs = hashlib.sha256(repr((head, listed, counted, rules)).encode()).hexdigest()
            state = self._http.rationed(f"/pulls/{number}", signs, partial(self._review_state, number), routine=routine)
            decision, unresolved, may_push = json.loads(state)
        for review in apps:
            approves = review.state == "APPROVED"
            # If GitHub does not say what an App may do, its objection counts and its approval does not.
            if may_push.get(review.author, not approves) or (approves and decision == "APPROVED"):
                counted.append(review)
        return Reviews(
            frozenset(review.author for review in counted if review.state == "APPROVED"),
            frozenset(review.author for review in counted if review.state == "CHANGES_REQUESTED"),
            decision,
            unresolved,
        )

    def _review_state(self, number: int) -> bytes:
        """As JSON: GitHub's decision, how many conversations are open, and whether each App that reviewed may push."""
        owner, name = self.facts.full_name.split("/")
        unresolved, after = 0, None
        for _ in range(limits.LISTED // 100):
            data = self._http.graphql(_REVIEW_STATE, {"owner": owner, "name": name, "number": number, "after": after})
            pull = data["repository"]["pullRequest"]
            unresolved += sum(not thread["isResolved"] for thread in pull["reviewThreads"]["nodes"])
            if not pull["reviewThreads"]["pageInfo"]["hasNextPage"]:
                may_push = {
                    f"{review['author']['login']}[bot]": review["authorCanPushToRepository"]
                    for review in pull["latestOpinionatedReviews"]["nodes"]
                    if review["author"] and review["author"]["__typename"] == "Bot"
                }
                return json.dumps([pull["reviewDecision"], unresolved, may_push]).encode()
            after = pull["reviewThreads"]["pageInfo"]["endCursor"]
        raise TooMany(limits.too_many("conversations", limits.LISTED))

    def all_reviews(self, number: int) -> list[Review]:
        return [review.fact() for review in self._list(list[wire.Review], f"/pulls/{number}/reviews")]

    def comments(self, number: int) -> list[Comment]:
        return [one.fact() for one in self._list(list[wire.Comment], f"/issues/{number}/comments")]

    def own_comments(self, number: int) -> list[wire.Comment]:
        return [one for one in self._list(list[wire.Comment], f"/issues/{number}/comments") if one.author == self.login]
