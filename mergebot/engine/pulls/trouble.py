"""Finding the pull request that makes every pass fail, so that it waits alone.

A failure of git is first blamed on the mirror, which is made anew. The next pass tries each change by itself.
Changes that fail only together are kept apart by `Base.preview`, until one has landed and the other fails alone.
"""

import logging

from sqlmodel import select

from mergebot.engine.base import Base
from mergebot.engine.context import Context
from mergebot.git import GitError, Unreachable
from mergebot.github import GitHubError
from mergebot.planning.model import Change
from mergebot.planning.text import code
from mergebot.store.tables import EntryRow, TranscriptRow

log = logging.getLogger(__name__)

_PASSING = 3  # failed passes in a row
_UNREADABLE = "unreadable"
_REASON = "mergebot cannot work with its commits, and keeps trying:"


def caused_by(context: Context, entry: EntryRow, base: Base) -> str:
    """Why this change has to wait, or an empty string. While passes succeed, only known offenders are tried."""
    change = Change(entry.number, entry.head, method=base.method_for(entry.method))
    return of_a_change(context, change, base, entry.reason)


def of_a_change(context: Context, change: Change, base: Base, reason: str = "") -> str:
    """`reason` is why it has waited so far."""
    known = reason.startswith(_REASON)
    if not (known or context.queue.failures):
        return ""
    try:
        base.rehearse(change)
    except (Unreachable, GitHubError):
        raise
    except Exception as error:
        base.check_the_mirror()
        if known:
            return reason  # the wording may differ each time, and each new one would cost an edit
        if not context.may_blame_a_change(error):
            raise
        unexpected = not isinstance(error, GitError)
        log.warning("queue %d, #%d: %s", context.queue.id, change.number, error, exc_info=unexpected)
        said = str(error) if isinstance(error, GitError) else type(error).__name__
        return f"{_REASON} {code(said.replace(str(context.mirror.git_dir), '.'), limit=300)}."
    return ""


def persists(context: Context) -> bool:
    """Most failures are GitHub's and soon pass. They are not worth trying each change of a long queue."""
    return context.queue.failures > _PASSING


def unreadable_since(context: Context, entry: EntryRow) -> float:
    """When reads of it began to fail, as one just has. In a long queue its last read may be an hour before that."""
    noted = select(TranscriptRow.at).filter_by(queue=entry.queue, number=entry.number, kind=_UNREADABLE)
    if failures := context.journal.all(noted.where(TranscriptRow.at >= max(entry.read_at, entry.labelled_at))):
        return min(failures)
    context.journal.save(context.journal.line(_UNREADABLE, "GitHub failed to answer for it", entry.number))
    return context.clock()


def commit_time(context: Context, head: str) -> int:
    """When the head says that it was made, or 0 if it cannot be had."""
    try:
        return 0 if context.mirror.fetch_commits([head]) else context.mirror.commit(head).time
    except GitError as error:
        if isinstance(error, Unreachable) or not context.may_blame_a_change(error):
            raise
        log.warning("queue %d: %s", context.queue.id, error)
        context.mirror.close()
        context.mirror.read_object(f"{context.queue.tip}^{{tree}}")  # a lost mirror must not pass for a bad head
        return 0
