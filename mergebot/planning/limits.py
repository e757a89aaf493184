"""How large things may be, and what is said of those that are larger. docs/reference.md states the same numbers."""

from mergebot.planning.reasons import Ejection, Reason

FILES = 100_000  # that one pull request changes
REBASED = 100  # commits of one pull request. GitHub would refuse more, but only after its build
CHECKS = 5_000  # check runs and statuses on one commit
WORKFLOW_RUNS = 999  # on one commit. GitHub lists 1,000 at most, so a list of that many may have been cut short
ENTRIES = 2_000  # waiting or queued, for one base
LISTED = 10_000  # in any other list about a pull request, a run or a branch
PARSED_BYTES = 4 * 2**20  # of a manifest, a workflow or CODEOWNERS
REPOSITORIES = 100_000  # in one installation, and installations of one App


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
