"""What to do when GitHub refuses to land a proven change."""

import re
from collections.abc import Sequence

from mergebot.planning.text import code

MOST_UNANSWERED = 3
UNANSWERED = (
    f"GitHub gave no clear answer to {MOST_UNANSWERED} requests to land it, and it is not on the base branch. "
    "One of them may yet take effect; the bot is watching for that."
)
NEEDS_ACCESS = "The App needs write access to Contents, and to Workflows if the change edits one."

# How often to try after refusals that pass by themselves: GitHub's records lag behind a moved branch or a fresh check.
# The bot has made the merge itself, so "not mergeable" means that GitHub is still working that out.
_TRIES = {
    re.compile(r"branch was modified|is not mergeable|try the merge again", re.IGNORECASE): 8,
    re.compile(r"branch is out of date|\b(is|are|\d) (expected|pending|queued)|in progress", re.IGNORECASE): 5,
}


def retry_delay(refusals: Sequence[str]) -> float | None:
    """How long to wait after the merge API's refusals of one change, or None to give up."""
    if not refusals:
        return 0
    tries = next((tries for words, tries in _TRIES.items() if words.search(refusals[-1])), 1)
    return 2 ** (len(refusals) - 1) if len(refusals) < tries else None


def quoted(refusal: str) -> str:
    return f"GitHub refused to merge it: {code(refusal)}."


def explain(refusal: str) -> str:
    """From GitHub's words alone."""
    reason = quoted(refusal)
    if "not accessible by integration" in refusal or "workflow" in refusal:
        return f"{reason} {NEEDS_ACCESS}"
    if re.search("expected|up to date|out of date", refusal):
        return (
            f"{reason} If the branch requires pull requests to be up to date, switch that off: the queue replaces it."
        )
    return reason


def changes_nothing(base: str) -> str:
    return (
        f"Nothing would change: merging it leaves {code(base)} exactly as it is, so the commit would be empty. If it "
        f"reverts something that was squashed or rebased, make the revert on a new branch from {code(base)}."
    )
