"""Reading commands from comments, and answering them.

A webhook only names a comment. It is read afresh, since it may have been edited or deleted meanwhile. Only writers and
listed bots are answered, and only so often, so nobody can make the bot spend its quota of comments.
"""

from collections.abc import Sequence

from mergebot.engine import effects, reports
from mergebot.engine.context import Context
from mergebot.engine.stacks import trunk_of
from mergebot.planning.facts import PullRequest
from mergebot.planning.orders import HELP, TRY, UNREAD, BadOrder, Refusal, command_in, order_for
from mergebot.planning.text import abbreviated, code
from mergebot.store import builds, entries, orders, queues
from mergebot.store.tables import EffectRow, HintRow, OrderRow, OrderState, Topic

_APPEARS_WITHIN = 30.0
_ANSWERS_AN_HOUR = 60
"""Replies to orders in one queue in an hour. Further orders are carried out without a reply."""
_ANSWERS_AN_HOUR_ON_ONE = 10
"""Replies to orders on one pull request in an hour. Further orders are carried out without a reply."""
QUESTIONS = ("help", "status")


def read(context: Context, order: OrderRow) -> bool:
    """Fill in an order from its comment. False if that is for a later pass, or for another queue's."""
    number, wanted = order.number or 0, (order.key or "").rpartition("/")[2]
    pull = context.repo.pull(number)
    if hand_on(context, order, pull):
        return False
    comment = next((one for one in context.repo.comments(number) if str(one.id) == wanted), None) if pull else None
    if comment is None and context.clock() < order.at + _APPEARS_WITHIN:
        context.wake(context.clock() + _APPEARS_WITHIN / 6)
        return False
    if comment is None or comment.edited or comment.author != order.actor:
        raise Refusal("The comment was edited or deleted.")
    if comment.by_bot and not context.lists(comment.author):
        raise Refusal("The comment is a bot's.")
    if (command := command_in(comment.body)) is None:
        raise Refusal("The comment only quotes a command.")
    order.at, order.owes_answer = comment.at, True
    if command.name in (*QUESTIONS, TRY):
        order.kind, order.reason = command.name, command.argument if command.name == TRY else ""
        return True
    try:
        given = order_for(command, number)
    except BadOrder as error:
        raise Refusal(f"That was not understood: {error}.\n\n{HELP}") from None
    order.kind, order.reason, order.priority = given.kind, given.reason, given.priority
    return True


def hand_on(context: Context, order: OrderRow, pull: PullRequest | None) -> bool:
    """Whether it was another queue's. A stacked pull request's is its trunk's, whose jobs and gate apply to it."""
    if pull is None or (base := trunk_of(context, pull)) == context.queue.base:
        return False
    queue = queues.made_for(context.journal, base)
    order.queue, order.alarm_at, order.kind = queue.id, queue.alarm_at, UNREAD
    context.journal.save(order, HintRow(queue=queue.id, topic=Topic.ORDER))
    return True


def answer(context: Context, order: OrderRow, tries: Sequence[OrderRow]) -> None:
    number = order.number or 0
    key = f"answer/{order.key or f'{context.queue.repository}/{order.id}/{order.at:.0f}'}"
    # The budget bounds the tries that are built, so their reports need no other limit.
    if not order.build and context.journal.find(EffectRow, key) is None and _has_said_enough(context, number):
        order.owes_answer = False
        context.journal.save(order, context.journal.line("unanswered", "this hour's answers are spent", number))
        return
    comment = effects.Comment(key=key, number=number, text=_text(context, order, tries))
    if effects.ended(effects.perform(context, comment)):
        order.owes_answer = False
        context.journal.save(order)


def _has_said_enough(context: Context, number: int) -> bool:
    numbers = orders.answered_since(context.journal, context.clock() - 60 * 60)
    return len(numbers) >= _ANSWERS_AN_HOUR or numbers.count(number) >= _ANSWERS_AN_HOUR_ON_ONE


def _text(context: Context, order: OrderRow, tries: Sequence[OrderRow]) -> str:
    if order.kind == "help":
        return HELP
    if order.kind == "status":
        trying = [
            f"A try of commit {abbreviated(one.head)} is under way." for one in tries if one.number == order.number
        ]
        return "\n\n".join([_standing(context, order.number or 0), *trying])
    if order.kind == TRY and order.head:  # it was begun, and this is its report
        return order.outcome
    return f"**{'Done' if order.state == OrderState.DONE else 'Refused'}**, for {code(order.actor)}. {order.outcome}"


def _standing(context: Context, number: int) -> str:
    queue = context.queue
    ours = [entry for entry in entries.of_pull_request(context.journal, number) if entry.queue == queue.id]
    if not ours:
        return f"It is not in the queue. Add the label {code(queue.label)}."
    place = next((one for one in queue.line if one.number == number), None)
    shown = reports.status_of(context, ours[-1], place, builds.under_test(context.journal))
    return f"**{shown.title}.** {shown.text}"
