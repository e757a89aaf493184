"""The gate as a pass sees it: the facts that `planning.gate` judges a change by, and the `run-twice` label."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property

from mergebot.engine import effects
from mergebot.engine.base import Base
from mergebot.engine.builds import Builds, hashed
from mergebot.engine.context import RETRY_SECONDS, Context
from mergebot.engine.gate import tasks
from mergebot.engine.gate.verdicts import could_not_tell, remedies
from mergebot.engine.gate.verifications import Verifications
from mergebot.planning import gate
from mergebot.planning.authorisation import Label, Sighting, last_label
from mergebot.planning.certificate import Clearance, GateWaiver
from mergebot.planning.facts import PullRequest
from mergebot.planning.gate import FORK_MUST_WAIT, RUN_TWICE
from mergebot.planning.lifecycles import VerificationState
from mergebot.planning.reasons import Reason
from mergebot.planning.text import code
from mergebot.store import entries, queues
from mergebot.store.tables import EntryRow, HintRow, Topic, VerificationRow


class GateFacts(gate.Facts):
    """It also carries out the gate's intents, which name what it has gathered."""

    def __init__(
        self, context: Context, base: Base, entry: EntryRow, pull: PullRequest, verifications: Verifications
    ) -> None:
        self._context, self._base, self._entry, self._verifications = context, base, entry, verifications
        self.pull, self.labelled_by, self.solo = pull, entry.actor, base.config.gate.solo

    @cached_property
    def approver(self) -> str:
        return approver_of(self._context, self.pull)

    @cached_property
    def waiver(self) -> GateWaiver | None:
        context, entry = self._context, self._entry
        seen = [Sighting(one.head, one.at) for one in entries.sightings(context.journal, entry.number)]
        offered = gate.waivers(entry.head, context.repo.comments(entry.number), seen)
        maintainers = set(filter(context.is_maintainer, {waiver.by for waiver in offered}))
        return next((waiver for waiver in offered if waiver.by in maintainers), None)

    @cached_property
    def unverifiable(self) -> Sequence[Reason]:
        return self._demands.blocks

    def verifications(self) -> Sequence[gate.Verification]:
        found = []
        for task in self._demands.tasks:
            names = task.workflows or task.unexercised if task.step is None else [task.step]
            if row := self._row_of(task):
                found.append(gate.Verification(task.subject, names, row.state, row.reason, row.url))
            else:
                impossible = None if task.step is None else tasks.no_verifier(self._context, self._base)
                found.append(gate.Verification(task.subject, names, impossible=impossible))
        return found

    def under_way(self) -> Sequence[str]:
        return [row.subject for row in self._open]

    def keep(self, clearance: Clearance | None) -> None:
        """Put it on the entry. A new waiver is stored at once, with its line of the transcript."""
        entry, journal, before = self._entry, self._context.journal, self._entry.clearance
        entry.gate = clearance.model_dump(mode="json") if clearance else {}
        if clearance and (waiver := clearance.waiver) and not (before and before.waiver):
            text = f"verification of {entry.head}, by {waiver.by}: {waiver.reason}"
            journal.save(entry, journal.line("waived", text, entry.number))

    def verify(self, subject: str) -> None:
        entry, task = self._entry, self._task(subject)
        row = self._row_of(task) or self._verifications.add(task, self.pull, entry.label_event)
        self._verifications.pursue(row, task.tree, self._base)

    def stop(self, subject: str, why: str) -> None:
        self._verifications.drop([row for row in self._open if row.subject == subject], why)

    def explain(self, block: gate.Explain) -> bool:
        """Returns whether the author has the comment. A head gets one for each block, however often it is labelled."""
        context, entry = self._context, self._entry
        key = f"{entry.repository}/{entry.number}/gate/{hashed(entry.head, *block.causes)}"
        rows = [row for one in block.subjects if (row := self._row_of(self._task(one)))]
        text = gate.comment(entry.head, "" if entry.follows or entry.by_bot else entry.label, block, remedies(rows))
        return effects.ended(effects.perform(context, effects.Comment(key=key, number=entry.number, text=text)))

    def _task(self, subject: str) -> tasks.Task:
        return next(task for task in self._demands.tasks if task.subject == subject)

    @cached_property
    def _demands(self) -> tasks.Demands:
        touch = self._base.gated(self.pull.head)
        return tasks.demands(self._context, self._base, touch, self.pull.head) if touch else tasks.Demands()

    @property
    def _open(self) -> list[VerificationRow]:
        ours = (self._entry.number, self._entry.label_event)
        return [row for row in self._verifications.open if (row.number, row.request) == ours]

    def _row_of(self, task: tasks.Task) -> VerificationRow | None:
        return self._verifications.find(task, self.pull.number, self.pull.head, self._entry.label_event)


def approver_of(context: Context, pull: PullRequest) -> str:
    """An empty string if nobody's approval counts."""
    return gate.approver(pull, context.repo.all_reviews(pull.number), context.is_writer)


class Gate:
    def __init__(self, context: Context, builds: Builds) -> None:
        self._context = context
        self.verifications = Verifications(context, builds)
        self.on_request = OnRequest(context, self.verifications)

    @property
    def busy(self) -> bool:
        return any(not row.settled for row in self.verifications.rows)

    def tidy(self, active: Mapping[int, EntryRow]) -> None:
        """Stop what no entry waits for, and put each new report on its pull request."""
        context, requests = self._context, {(entry.number, entry.label_event) for entry in active.values()}
        orphans = [
            row for row in self.verifications.open if not row.by_label and (row.number, row.request) not in requests
        ]
        self.verifications.drop(orphans, "It has left the queue.")
        for row in [row for row in self.verifications.rows if not row.settled]:
            if row.state != VerificationState.OPEN:
                with context.isolated(f"#{row.number}"):
                    if self.verifications.show(row) and (not row.by_label or self.on_request.unlabel(row)):
                        row.settled = True
                        context.journal.save(row)
            elif row.due_at and row.due_at > context.clock():
                context.wake(row.due_at)

    def abandon(self) -> None:
        self.verifications.drop(self.verifications.open, "Its base branch is gone.")
        self.tidy({})


class OnRequest:
    """The `run-twice` label. It asks for one report, which blocks nothing, and is taken off when that is there."""

    def __init__(self, context: Context, verifications: Verifications) -> None:
        self._context, self._verifications = context, verifications

    @property
    def numbers(self) -> set[int]:
        return {row.number for row in self._verifications.open if row.by_label}

    def asking(self, hints: Iterable[HintRow], *, everything: bool) -> set[int]:
        """The pull requests that may have the label."""
        hinted = {hint.number for hint in hints if hint.name == RUN_TWICE}
        if not everything:
            return hinted
        is_default = self._context.queue.base == self._context.repo.facts.default_branch
        return hinted | self.numbers | set(self._context.repo.labelled(RUN_TWICE) if is_default else ())

    def review(self, number: int, base: Base, active: Mapping[int, EntryRow]) -> None:
        context = self._context
        with context.isolated(f"#{number}"):
            self._review(number, base, active.get(number))
            return
        again = context.clock() + RETRY_SECONDS
        context.journal.save(
            HintRow(queue=context.queue.id, topic=Topic.LABEL, number=number, name=RUN_TWICE, due_at=again)
        )

    def unlabel(self, row: VerificationRow) -> bool:
        """Returns whether that labelling is undone."""
        label = self._label(row.number)
        if label is None or label.event.id != row.request:
            return True
        key = f"{row.key}/unlabel/0"
        removal = effects.RemoveLabel(key=key, number=row.number, label=RUN_TWICE, label_event=row.request)
        return effects.ended(effects.perform(self._context, removal))

    def _label(self, number: int) -> Label | None:
        label = last_label(self._context.repo.issue_events(number), RUN_TWICE, self._context.repo.login)
        return None if label is None or label.removed or label.removed_by_bot else label

    def _review(self, number: int, base: Base, entry: EntryRow | None) -> None:
        context, queue = self._context, self._context.queue
        pull = context.repo.pull(number)
        label = self._label(number) if pull and (pull.open or pull.merged) and RUN_TWICE in pull.labels else None
        wanted = (pull.head, label.event.id) if pull and label and pull.base == queue.base else None
        rows = [row for row in self._verifications.open if row.by_label and row.number == number]
        self._verifications.drop(
            [row for row in rows if (row.head, row.request) != wanted], "It is no longer asked for."
        )
        if pull is None or label is None:
            return
        if pull.base != queue.base:
            queues.hand_label_to(context.journal, pull.base, number, RUN_TWICE)
        elif not context.mirror.fetch_commits([pull.head]):
            self._pursue(pull, label, base, entry)

    def _pursue(self, pull: PullRequest, label: Label, base: Base, entry: EntryRow | None) -> None:
        context, verifications, request = self._context, self._verifications, label.event.id
        merged = base.merge(base.tip, pull.head)
        tree = merged if isinstance(merged, str) else ""
        task = tasks.on_request(context, base, tree, request, pull.head)
        row = verifications.find(task, pull.number, pull.head, request)
        row = row or verifications.add(task, pull, request, by_label=True)
        if row.state != VerificationState.OPEN:
            return
        if not context.is_writer(label.event.actor):
            lack = "is a bot" if context.lists(label.event.actor) else "has no write access"
            refusal = f"Nothing ran: the label was added by {code(label.event.actor)}, who {lack}."
            verifications.conclude(row, could_not_tell(refusal))
        elif not tree and not row.builds:
            verifications.conclude(row, could_not_tell("Nothing ran: it conflicts with the base branch."))
        elif self._may_build(pull, base, entry, row):
            verifications.pursue(row, tree, base)
        elif row.builds:
            verifications.conclude(
                row, could_not_tell("It was stopped: this fork's latest commit is no longer approved.")
            )
        else:
            note = effects.Comment(key=f"{row.key}/comment/fork", number=pull.number, text=FORK_MUST_WAIT)
            effects.perform(context, note)

    def _may_build(self, pull: PullRequest, base: Base, entry: EntryRow | None, row: VerificationRow) -> bool:
        if not pull.from_fork or (pull.merged and row.builds):
            return True
        queued = entry is not None and entry.head == pull.head
        return (queued and not base.gated(pull.head)) or bool(approver_of(self._context, pull))
