"""Typed causes, and columns for what was read from sentences and from the transcript."""

import re

import sqlalchemy as sa
from alembic import op

revision = "11"
down_revision = "10"

# The causes that a decision goes by. Any other waiting entry is given its cause when it is next read.
_CAUSES = {
    "unconfirmed": "GitHub has yet to confirm that the label",
    "git_fails": "mergebot cannot work with its commits",
    "bot_too_flaky": "A bot's label counts only while",
    "draft": "It is a draft",
    "changes_requested": "Changes are requested",
    "too_few_approvals": r"It needs \d+ more",
    "review_required": "GitHub still requires",
    "unresolved": r"It has \d+ unresolved",
    "checks_failed": "Required checks did not pass",
    "checks_pending": "Required checks have yet",
}
_RENAMED = {"paused": "alarm", "held_by": "paused_by", "held_for": "paused_for", "clash": "blocking_branch"}


def upgrade() -> None:
    for old, new in _RENAMED.items():
        op.alter_column("queue", old, new_column_name=new)
    op.alter_column("build", "hollow", new_column_name="base_only")
    op.add_column("entry", sa.Column("cause", sa.String(), nullable=False, server_default=""))
    op.add_column("entry", sa.Column("unreadable_since", sa.Float(), nullable=True))
    op.add_column("queue", sa.Column("base_watch", sa.JSON(), nullable=False, server_default="{}"))
    for table in ("queue", "queue_order"):
        op.add_column(table, sa.Column("alarm_at", sa.Float(), nullable=False, server_default="0"))
    _give_causes()
    _type_answers()
    _date_alarms()
    _note_who_was_told_of_force_pushes()
    op.drop_column("queue_order", "alarm")


def _give_causes() -> None:
    database = op.get_bind()
    for entry, reason in database.execute(sa.text("SELECT id, reason FROM entry WHERE state = 'waiting'")).all():
        cause = next((cause for cause, words in _CAUSES.items() if re.match(words, reason)), "unread")
        database.execute(sa.text("UPDATE entry SET cause = :cause WHERE id = :id"), {"cause": cause, "id": entry})


def _type_answers() -> None:
    op.add_column("effect", sa.Column("moved", sa.Boolean(), nullable=False, server_default=sa.false()))
    op.add_column("effect", sa.Column("ticket", sa.String(), nullable=False, server_default=""))
    op.execute("UPDATE effect SET moved = TRUE WHERE state = 'refused' AND detail = 'The ref had moved.'")
    op.execute("UPDATE effect SET ticket = SUBSTR(detail, 13) WHERE SUBSTR(detail, 1, 12) = 'accepted as '")


def _date_alarms() -> None:
    raised = "SELECT MAX(at) FROM transcript WHERE queue = queue.id AND kind = 'paused' AND text = queue.alarm"
    op.execute(f"UPDATE queue SET alarm_at = COALESCE(({raised}), 1) WHERE alarm != ''")
    same = "SELECT alarm_at FROM queue WHERE id = queue_order.queue AND alarm = queue_order.alarm"
    op.execute(f"UPDATE queue_order SET alarm_at = COALESCE(({same}), 0) WHERE alarm != ''")


def _note_who_was_told_of_force_pushes() -> None:
    database, queues = op.get_bind(), sa.table("queue", sa.column("id"), sa.column("rewrites", sa.JSON()))
    lines = sa.text("SELECT queue, key, number FROM transcript WHERE kind = 'holds removed commits'")
    told = database.execute(lines).all()
    for queue, rewrites in database.execute(sa.select(queues).where(queues.c.id.in_({one[0] for one in told}))).all():
        for rewrite in rewrites:
            rewrite["told"] = [number for *which, number in told if which == [queue, rewrite["former_tip"]]]
        database.execute(queues.update().where(queues.c.id == queue).values(rewrites=rewrites))
