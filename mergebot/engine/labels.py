"""Creating the queue's labels, once in each repository. Whoever then deletes one has the last word."""

from collections.abc import Sequence

from mergebot.engine import effects
from mergebot.engine.context import Context
from mergebot.engine.effects import ended, perform
from mergebot.engine.effects.protocol import Request
from mergebot.engine.reports import Pace
from mergebot.engine.stacks import footing_when_labelled
from mergebot.planning import pacing
from mergebot.planning.authorisation import last_label
from mergebot.planning.text import code
from mergebot.store import entries, queues
from mergebot.store.tables import EffectRow, EffectState, HintRow

# GitHub lets an App create 500 things an hour. A large new installation must leave most of that to the queues.
_SECONDS_EACH = 36.0
"""Time between labels that the bot creates in an installation's new repositories, on average. The rest wait."""
_AT_ONCE = 20
"""Labels that it creates at once. The rest keep to that pace."""
_PACE = "labels paid for"
_WHEN_READY = "Queue this pull request once reviews and checks allow, even after further pushes"


class CreateLabel(Request):
    """GitHub refuses a second label of the same name, so a repeat is harmless."""

    does = "create the label {label}"
    label: str
    purpose: str = "Add this to a pull request to put it in the merge queue"

    def request(self, context: Context) -> None:
        context.repo.create_label(self.label, "4c47cf", self.purpose)

    def read_back(self, context: Context) -> str | None:
        return "" if context.repo.has_label(self.label) else None


def provide(context: Context) -> None:
    """Once a label is known to have existed, this asks GitHub nothing."""
    queue, journal = context.queue, context.journal
    if queue.base != context.repo.facts.default_branch:  # one writer for each repository
        return
    for label in queue.labels:
        purpose = {} if label == queue.label else {"purpose": _WHEN_READY}
        effect = CreateLabel(key=f"{queue.repository}/label/{label.casefold()}", label=label, **purpose)
        record = journal.find(EffectRow, effect.key)
        with context.isolated("the label"):
            if not ended(record) if record else _is_wanted(context, effect):
                perform(context, effect)


def _is_wanted(context: Context, effect: CreateLabel) -> bool:
    journal, now = context.journal, context.clock()
    paid_at = max(queues.paid_at(journal, _PACE), now) + _SECONDS_EACH
    if paid_at > now + _AT_ONCE * _SECONDS_EACH or entries.has_any_had_the_label(journal, effect.label):
        return False
    if (pace := Pace(context)).in_an_hour >= pacing.WRITES_AN_HOUR / 2 or not pace.has_room():
        return False
    if context.repo.has_label(effect.label):
        record = EffectRow(key=effect.key, queue=context.queue.id, kind=CreateLabel.__name__, state=EffectState.DONE)
        record.intent, record.detail = effect.model_dump(mode="json"), "it was there already"
        journal.save(record)
        return False
    queues.set_paid_at(journal, _PACE, paid_at)
    return True


# The default branch's label, on a pull request into a base that has another.
#
# It is answered and taken off. Until it is off, each sweep of the default branch's queue hands it here again.


def mislabelled_among(context: Context, hints: Sequence[HintRow]) -> dict[int, str]:
    """The pull requests that may have it, each with its name."""
    queue, default = context.queue, context.repo.facts.default_branch
    others = [hint for hint in hints if hint.name not in map(str.casefold, queue.labels)]
    if not others or queue.base == default:
        return {}
    usual = queues.queue_for(context.journal, default)
    names = usual.labels if usual else ()
    return {hint.number: name for hint in others for name in names if hint.name == name.casefold()}


def answer_mislabelled(context: Context, mislabelled: dict[int, str]) -> None:
    for number, name in list(mislabelled.items())[: pacing.READS_A_PASS]:
        pace = Pace(context)
        if not pace.allows(urgent=True):
            return
        with context.isolated(f"#{number}"):
            _answer(context, number, name, pace)


def _answer(context: Context, number: int, name: str, pace: Pace) -> None:
    queue, journal, repo = context.queue, context.journal, context.repo
    pull = repo.pull(number)
    if pull is None or not pull.open or name.casefold() not in pull.labels:
        return
    if not pull.labels.isdisjoint(map(str.casefold, queue.labels)):
        return
    label = last_label(repo.issue_events(number), name, repo.login)
    if label is None or label.removed:
        return
    if any(entry.label_event == label.event.id for entry in entries.of_pull_request(journal, number)):
        return  # the label or the base has changed since, and that entry answers for it
    if (trunk := footing_when_labelled(context, pull, label).trunk) != queue.base:
        queues.hand_label_to(journal, trunk, number, name)
        return
    key = f"{queue.repository}/{number}/wrong-label/{label.event.id}"
    text = (
        f"**It was not queued.** The label for {code(queue.base)} is {code(queue.label)}, not {code(name)}. Add that."
    )
    comment = effects.Comment(key=f"{key}/comment", number=number, text=text)
    removal = effects.RemoveLabel(key=f"{key}/unlabel", number=number, label=name, label_event=label.event.id)
    if journal.find(EffectRow, comment.key) is None:
        pace.spend(2)
    if effects.ended(effects.perform(context, comment)):
        effects.perform(context, removal)
