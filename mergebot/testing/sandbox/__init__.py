"""A local GitHub over HTTP and real git.

    with Sandbox(directory) as github:
        subprocess.run(["git", "push", github.git_url, "main"])
        assert github.ledger[-1].kind == "ref"

A request travels `server` -> `gateway` -> `routes` -> an operation (`refs`, `pulls`, `merging`, `issues`,
`checks`, `actions`), which changes the `hub`, records a ledger entry and queues webhooks before it is answered.
`shapes` renders GitHub's JSON, and `rules` decides what a protected branch allows.

Comments cite the evidence for each quirk: [docs] is GitHub's documentation, [spec] its API schemas, [seen by X]
a report from project X, and [unconfirmed] an inference.

It differs from GitHub in these ways:

- A user's token may write check runs, because a script has no App. They belong to a stand-in App, `sandbox-ci`.
- Rate limits are reported in headers, and refuse nothing until a test calls `rate_limit()` or `enforce_limits()`.
- A new installation token works at once, unless a test calls `lag_tokens()`.
- Without faults, reads are never stale and webhooks arrive in order. Only `mergeable` lags: the first `GET` after a
  change says null.
- A check suite appears with its first check run, so there is no `check_suite` `requested` event.
- Workflow files are read only with `--act`. Cancelling takes effect at once, so not even an `if: always()` job follows.
- An artifact's one-minute link is on the sandbox's own host, and refuses a request that carries a token.
- Signing in has no passwords: `/login/oauth/authorize` offers each user, or takes the one named to `browse_as`. There
  are no refresh tokens, and the ready-made App accepts any callback URL on loopback.
- Only the merge API's merge and squash commits count as signed.
- There are no teams, so `CODEOWNERS` and bypass lists work for users, roles and Apps only, and `required_reviewers`
  only hides `reviewDecision`.
- Any push or change of base makes approvals stale, even if the diff is the same.
- Diffs do not detect renames, and carry no patches.
- Webhook payloads reuse the REST shapes, and `branch_protection_rule` names only the branch.
"""

from mergebot.testing.sandbox.errors import SandboxError
from mergebot.testing.sandbox.facade import Sandbox
from mergebot.testing.sandbox.faults import Attempted, Fault, Injection
from mergebot.testing.sandbox.hub import Request, Write
from mergebot.testing.sandbox.routing import Incoming, Reply
from mergebot.testing.sandbox.webhooks import Attempt, Delivery, WebhookFault

__all__ = [
    "Attempt",
    "Attempted",
    "Delivery",
    "Fault",
    "Incoming",
    "Injection",
    "Reply",
    "Request",
    "Sandbox",
    "SandboxError",
    "WebhookFault",
    "Write",
]
