"""Reading commands from comments, and answering them.

A webhook only names a comment. It is read afresh, since it may have been edited or deleted meanwhile. Only writers and
listed bots are answered, and only so often, so nobody can make the bot spend its quota of comments.
"""

from sqlmodel import col, select

from mergebot.engine import effects
from mergebot.engine.context import Context
from mergebot.engine.stacks import trunk_of
from mergebot.planning.facts import PullRequest
from mergebot.planning.orders import HELP, TRY, UNREAD, BadOrder, Refusal, command_in, order_for
from mergebot.planning.text import code
from mergebot.store import views
from mergebot.store.queues import ensure_queue
from mergebot.store.tables import EffectRow, EntryRow, HintRow, OrderRow, OrderState, QueueRow, Topic

_APPEARS_WITHIN = 30.0
_ANSWERS_AN_HOUR = 60
_ANSWERS_AN_HOUR_ON_ONE = 10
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
    journal, repository = context.journal, context.queue.repository
    journal.save(ensure_queue(journal.dialect, repository, base))
    queue = journal.one(select(QueueRow).filter_by(repository=repository, base=base))
    order.queue, order.alarm_at, order.kind = queue.id, queue.alarm_at, UNREAD
    journal.save(order, HintRow(queue=queue.id, topic=Topic.ORDER))
    return True


def answer(context: Context, order: OrderRow) -> None:
    number = order.number or 0
    key = f"answer/{order.key or f'{context.queue.repository}/{order.id}/{order.at:.0f}'}"
    # The budget bounds the tries that are built, so their reports need no other limit.
    if not order.build and context.journal.find(EffectRow, key) is None and _has_said_enough(context, number):
        order.owes_answer = False
        context.journal.save(order, context.journal.line("unanswered", "this hour's answers are spent", number))
    elif effects.ended(effects.perform(context, effects.Comment(key=key, number=number, text=_text(context, order)))):
        order.owes_answer = False
        context.journal.save(order)


def _has_said_enough(context: Context, number: int) -> bool:
    lately = (EffectRow.queue == context.queue.id, EffectRow.sent_at > context.clock() - 60 * 60)
    answers = context.journal.all(select(EffectRow).where(*lately, col(EffectRow.key).startswith("answer/")))
    numbers = [one.number for one in answers]
    return len(numbers) >= _ANSWERS_AN_HOUR or numbers.count(number) >= _ANSWERS_AN_HOUR_ON_ONE


def _text(context: Context, order: OrderRow) -> str:
    if order.kind == "help":
        return HELP
    if order.kind == "status":
        trying = select(OrderRow.head).filter_by(queue=order.queue, number=order.number, state=OrderState.UNDER_WAY)
        tries = [f"A try of commit {head} is under way." for head in context.journal.all(trying)]
        return " ".join([_standing(context, order.number), *tries])
    if order.kind == TRY and order.head:  # it was begun, and this is its report
        return order.outcome
    return f"**{'Done' if order.state == OrderState.DONE else 'Refused'}**, for {code(order.actor)}. {order.outcome}"


def _standing(context: Context, number: int | None) -> str:
    its_own = select(EntryRow).filter_by(queue=context.queue.id, number=number)
    for entry in context.journal.all(its_own.order_by(col(EntryRow.id).desc()).limit(1)):
        return f"**{entry.state.capitalize()}.** {views.explanation(entry, context.queue, context.clock())}"
    return f"It is not in the queue. Add the label {code(context.queue.label)}."
