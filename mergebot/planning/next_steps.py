"""The one thing to do about a pull request that has left the queue. Every cause of an ejection has its own."""

from mergebot.planning.reasons import Cause, Ejection, Withdrawal
from mergebot.planning.text import code

_FIX = "Push a fix, and then {relabel}. If the failure was a flake, {who} can comment `/mergebot retry` instead."
_AS_IT_IS = "To queue it as it is now, {relabel}."
_STEPS: dict[str, tuple[Cause, ...]] = {
    _FIX.replace("{who}", "someone with write access"): (Ejection.JOB_FAILED,),
    _FIX.replace("{who}", "a maintainer"): (Ejection.NOT_RETRIED,),
    "Once that is put right, {relabel}.": (
        *(Ejection.UNPROVEN, Ejection.MERGE_REFUSED, Ejection.RETARGET_REFUSED, Ejection.TOO_MANY),
    ),
    "Update the branch, resolve the conflict and push. Then {relabel}.": (Ejection.CONFLICTS,),
    _AS_IT_IS: (
        *(Ejection.CLOSED_SINCE, Ejection.NEW_BASE, Ejection.NEW_HEAD, Ejection.NEW_HEAD_BY_DATE),
        *(Ejection.DATED_IN_THE_FUTURE, Ejection.FORK_UNSEEN, Ejection.ANOTHER_COMMIT, Ejection.PUSHED_WHILE_LANDING),
        *(Ejection.PARENT_REWRITTEN_SINCE, Ejection.DEPENDENCY_REMOVED, Ejection.BASE_WAS_RENAMED),
    ),
    "Someone with write access has to look it over, and add the label {label}.": (
        *(Ejection.NO_WRITE_ACCESS, Ejection.LABELLER_DELETED, Ejection.PUSHED_BY_OTHERS, Ejection.PUSHER_UNKNOWN),
        *(Ejection.BOT_UNLISTED, Ejection.BOT_NOT_THE_AUTHOR, Ejection.BOT_FORK, Ejection.BOT_STACKED),
        *(Ejection.BOT_NOT_ALONE, Ejection.BOT_PUSHES_UNSEEN),
    ),
    # The words of these say what has to be done first.
    "Once that is done, {relabel}.": (
        *(Ejection.TOO_MANY_FILES, Ejection.TWO_PARENTS, Ejection.PARENT_WAS_CLOSED, Ejection.PARENT_HAS_MOVED),
        *(Ejection.PARENT_SEEMS_LONG_LIVED, Ejection.BECAME_A_STACK, Ejection.PARENT_CLOSED, Ejection.REBASE_DIFFERS),
        *(Ejection.PARENT_MERGED_ELSEWHERE, Ejection.HOLDS_DROPPED_COMMITS, Ejection.HOLDS_ORIGINALS),
    ),
    "Unless they are meant to return, rebase it so that it has only its own commits. Then {relabel}.": (
        Ejection.HOLDS_REMOVED_COMMITS,
    ),
    "Once the queue is shorter, {relabel}.": (Ejection.QUEUE_IS_FULL,),
    "Once some of the pull requests beneath it have landed, {relabel}.": (Ejection.STACK_TOO_DEEP,),
    "Give it a base branch that exists, and then {relabel}.": (Ejection.BASE_IS_GONE,),
    "Make the change on a branch that starts from the base branch, and queue that.": (Ejection.UNRELATED,),
    "If the base branch already has all that it should, close this pull request.": (Ejection.CHANGES_NOTHING,),
    "If it has not landed in a few minutes, {relabel}.": (Ejection.MERGE_UNANSWERED,),
    "To put it back, someone with write access can comment `/mergebot retry`.": (Withdrawal.DEQUEUED,),
}
STEPS = {cause: step for step, causes in _STEPS.items() for cause in causes}
_LAPSED = "The pull request has changed since, or been closed. If it is open and ready, {relabel}."


def next_step(cause: Cause | None, *, label: str, labelled_by: str, author: str, lapsed: bool) -> str:
    """Empty if there is nothing to do. An author who did not add the label may not be allowed to."""
    step = _LAPSED if lapsed else STEPS.get(cause, "") if cause else ""
    helper = "" if labelled_by.casefold() == author.casefold() else f", or ask {code(labelled_by)} to"
    return step.format(label=code(label), relabel=f"add the label {code(label)} again{helper}")
