"""Git's plumbing: objects and merges in any repository, and mirrors that fetch and push."""

from mergebot.git.mirror import Denied, Mirror, PushOutcome, PushResult, RefUpdate, Remote, Tips, Unreachable, notes_ref
from mergebot.git.repository import Commit, Git, GitError, Identity, TooMuch

__all__ = [
    "Commit",
    "Denied",
    "Git",
    "GitError",
    "Identity",
    "Mirror",
    "PushOutcome",
    "PushResult",
    "RefUpdate",
    "Remote",
    "Tips",
    "TooMuch",
    "Unreachable",
    "notes_ref",
]
