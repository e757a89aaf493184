"""A local GitHub over HTTP and real git.

    with Sandbox(directory) as github:
        subprocess.run(["git", "push", github.git_url, "main"])
        assert github.ledger[-1].kind == "ref"

A request travels `server` -> `gateway` -> `routes` -> an operation (`refs`, `pulls`, `merging`, `issues`,
`checks`, `actions`), which changes the `hub`, records a ledger entry and queues webhooks before it is answered.
`shapes` renders GitHub's JSON, and `rules` decides what a protected branch allows.

Comments cite the evidence for each quirk: [docs] is GitHub's documentation, [spec] its API schemas, [seen by X]
a report from project X, and [unconfirmed] an inference.
"""

from mergebot.testing.sandbox.errors import SandboxError
from mergebot.testing.sandbox.facade import Sandbox
from mergebot.testing.sandbox.faults import Attempted, Fault, Injection
from mergebot.testing.sandbox.hub import Request, Write
from mergebot.testing.sandbox.webhooks import Attempt, Delivery, WebhookFault

__all__ = [
    "Attempt",
    "Attempted",
    "Delivery",
    "Fault",
    "Injection",
    "Request",
    "Sandbox",
    "SandboxError",
    "WebhookFault",
    "Write",
]
