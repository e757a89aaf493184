"""Effects that move the base, and those that publish its certificates."""

from collections.abc import Sequence

from mergebot.engine.context import Context
from mergebot.engine.effects.protocol import Answer, Push, Repeat, Request, ended, record_answers
from mergebot.git import RefUpdate, notes_ref
from mergebot.github import NotSent, Refused
from mergebot.planning.commit_messages import Message
from mergebot.planning.model import Method
from mergebot.store import landings
from mergebot.store.tables import EffectRow, EffectState, LandingRow

_LONGEST_PENDING = 60 * 60.0
"""Time for which GitHub's asynchronous merge of a stack may stay unanswered. Then other changes may land again."""
_POLL = 15.0


class Countermanded(NotSent):
    """The landing is on record as never sent, and is decided afresh later."""


def _last_call(context: Context) -> None:
    """The very last step before a landing leaves this machine."""
    if landings.are_ordered_to_stop(context.journal):
        raise Countermanded("an order has to be carried out first")


class LandByPush(Push):
    """One atomic push moves the base and adds the certificate to its notes. Both must be where they were."""

    does = "land {commit:.12} by push"
    repeat = Repeat.NEVER

    parent: str
    commit: str
    notes: str | None
    new_notes: str

    def updates(self, context: Context) -> list[RefUpdate]:
        _last_call(context)
        return [
            RefUpdate(f"refs/heads/{context.queue.base}", self.parent, self.commit),
            RefUpdate(notes_ref(context.queue.base), self.notes, self.new_notes),
        ]

    def read_back(self, context: Context) -> str | None:
        # The branch may have moved on since, so comparing tips would miss a push that succeeded.
        mirror = context.mirror
        tip = mirror.fetch_base(context.queue.base).base
        return self.commit if mirror.contains(tip, self.commit) else None

    def as_reported(self, context: Context, result: str) -> str | None:
        return self.read_back(context) if result == self.commit else None


class FenceLanding(Push):
    """Move the notes ref, so that a `LandByPush` still in flight can no longer succeed.

    After this, an empty read-back of that landing is proof.
    """

    does = "fence off a landing whose outcome is unknown"
    notes: str | None

    def updates(self, context: Context) -> list[RefUpdate]:
        context.mirror.fetch_commits([self.notes] if self.notes else [])
        fence = context.mirror.write_note(
            self.notes, None, f"Fence {self.key}", by=context.identity, at=context.clock()
        )
        return [RefUpdate(notes_ref(context.queue.base), self.notes, fence)]

    def read_back(self, context: Context) -> str | None:
        return "" if context.mirror.fetch_notes(context.queue.base) != self.notes else None


class LandByMerge(Request):
    """The merge API pins the head, but has no condition on the base."""

    does = "land {head:.12} by the merge API ({method})"
    repeat = Repeat.NEVER

    number: int
    head: str
    method: Method
    parent: str
    tree: str
    message: Message | None = None  # or else GitHub writes it
    later: bool = False  # through the asynchronous endpoint, as GitHub's own stacks must be

    def request(self, context: Context) -> str | Answer:
        _last_call(context)
        if not self.later:
            return context.repo.merge(self.number, self.head, self.method, self.message)
        merge = context.repo.merge_later(self.number, self.head, self.method, self.message)
        words = f"accepted as {merge.uuid}" if merge.uuid else merge.message
        return merge.sha or Answer(EffectState.UNKNOWN, words, ticket=merge.uuid)

    def refused(self, refusal: Refused) -> Answer:
        in_progress = "already in progress" in refusal.message
        return Answer(EffectState.UNKNOWN if in_progress else EffectState.REFUSED, str(refusal))

    def read_back(self, context: Context) -> str | None:
        # GitHub has been seen to move the base, answer 500 and leave the pull request open. History decides.
        mirror = context.mirror
        pull = context.repo.pull(self.number)
        tip = mirror.fetch_base(context.queue.base).base
        if mirror.fetch_commits([self.parent, self.head]):
            return pull.merge_commit if pull else None
        commits = mirror.first_parents(self.parent, tip)
        if pull and pull.head == self.head and pull.merge_commit in [commit.sha for commit in commits]:
            return pull.merge_commit
        for commit in commits:
            if commit.tree == self.tree or mirror.merge(commit.sha, self.head) == commit.tree:
                return commit.sha
        return None

    def as_reported(self, context: Context, result: str) -> str | None:
        mirror = context.mirror
        if self.read_back(context) != result or not mirror.find(result):
            return None
        return result if mirror.is_ancestor(result, of=mirror.fetch_base(context.queue.base).base) else None


class PublishCertificate(Push):
    does = "publish the certificate of {commit:.12}"
    commit: str
    certificate: str

    def updates(self, context: Context) -> list[RefUpdate]:
        notes = context.mirror.fetch_notes(context.queue.base)
        new = context.mirror.write_note(notes, self.commit, self.certificate, by=context.identity, at=context.clock())
        return [RefUpdate(notes_ref(context.queue.base), notes, new)]

    def read_back(self, context: Context) -> str | None:
        notes = context.mirror.fetch_notes(context.queue.base)
        return notes if notes and context.mirror.read_note(notes, self.commit) else None


def may_be_pending_until(context: Context, landing: LandingRow, attempts: Sequence[LandingRow]) -> float:
    """An asynchronous merge that got no answer has no ticket to poll, and can outlast the in-flight bound.

    GitHub keeps one for each pull request, so its answer to a later attempt settles it. So does a push, or a closing.
    """
    record = context.journal.get(EffectRow, landing.key)
    until = landing.at + _LONGEST_PENDING
    if not record.intent.get("later") or context.clock() >= until:
        return 0
    later = (context.journal.find(EffectRow, one.key) for one in attempts if one.at > landing.at)
    if any(one and (one.ticket or ended(one)) for one in later):
        return 0
    pull = context.repo.pull(record.intent["number"])
    return until if pull is None or (pull.open and pull.head == record.intent["head"]) else 0


def poll_merge(context: Context, key: str, begun_at: float) -> None:
    """Ask after a merge that GitHub has accepted for later. Only this can show that it failed."""
    record, now = context.journal.find(EffectRow, key), context.clock()
    if not (record and record.number and record.state == EffectState.UNKNOWN and record.ticket):
        return
    merge = context.repo.later_merge(record.number, record.ticket)
    if merge and merge.status == "pending" and now < begun_at + _LONGEST_PENDING:
        record.sent_at = max(record.sent_at, now - min(_POLL, context.in_flight / 2))  # it is still in flight
        context.journal.save(record)
    elif merge and (merge.sha or merge.status == "failed"):
        record.doubted = False  # it was sent once, and has been answered
        answer = Answer(EffectState.DONE, merge.sha) if merge.sha else Answer(EffectState.REFUSED, merge.message)
        record_answers(context, [record], [answer])
