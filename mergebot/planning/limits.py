"""How large things may be, and what is said of those that are larger.

Here and elsewhere, a number that has a docstring is listed in docs/reference/limits.md. The first sentence says what is
counted, and begins with "Size" for bytes, "Time" for seconds or "Share" for a fraction. The rest says what follows.
"""

from mergebot.planning.reasons import Ejection, Reason

FILES = 100_000
"""Files that one pull request changes. One that changes more is ejected before it is built."""
REBASED = 100
"""Commits of a pull request that lands by rebase. With more it waits for another method, as GitHub would refuse it."""
CHECKS = 5_000
"""Check runs and statuses on one commit. With more, a pull request is ejected, and a build proves nothing."""
WORKFLOW_RUNS = 999  # on one commit. GitHub lists 1,000 at most, so a list of that many may have been cut short
"""Workflow runs on one commit. With more, a pull request is ejected, and a build proves nothing."""
ENTRIES = 2_000
"""Pull requests that wait or are queued for one base. A new label is taken off with a comment, and a retry is
refused."""
LISTED = 10_000
"""Events, comments or reviews of a pull request, or items in any other list of GitHub's. With more, the pull request is
ejected or never admitted. A sweep sees this many labelled pull requests, and newer ones depend on their webhooks."""
PARSED_BYTES = 4 * 2**20
"""Size of a manifest, a workflow, a local action or `CODEOWNERS`. A larger manifest puts its packages in doubt, a
larger workflow or action counts as unreadable, and a larger `CODEOWNERS` names no owners, as on GitHub."""
REPOSITORIES = 100_000
"""Repositories in one installation, and installations of one App. With more they are not swept, and the log says so."""


def refusal_at_the_door(*, files: int = 0, full: bool = False) -> Reason | None:
    """Why a newly labelled pull request may not join the queue."""
    if files > FILES:
        return Ejection.TOO_MANY_FILES(files=files, limit=FILES)
    return Ejection.QUEUE_IS_FULL(limit=ENTRIES) if full else None


def too_many(what: str, limit: int) -> str:
    return f"There are more than {limit:,} {what}, which is mergebot's limit."


def is_too_large(text: str) -> bool:
    """To be parsed. It counts bytes, since the text may be only the start of a file that was cut at that limit."""
    return len(text) > PARSED_BYTES or len(text.encode(errors="replace")) > PARSED_BYTES
