"""What holds a queue up, which state an order was meant for, and an index for the history."""

import sqlalchemy as sa
from alembic import op

revision = "15"
down_revision = "14"


def upgrade() -> None:
    op.add_column("queue", sa.Column("pause_order", sa.BigInteger(), nullable=False, server_default="0"))
    op.add_column("queue", sa.Column("config_error", sa.String(), nullable=False, server_default=""))
    op.add_column("queue", sa.Column("freeze_changes_at", sa.Float()))
    op.execute("UPDATE queue SET freeze_changes_at = 0")  # so that each idle queue reads its windows once
    op.add_column("queue_order", sa.Column("shown", sa.String(), nullable=False, server_default=""))
    op.create_index("transcript_by_kind", "transcript", ["queue", "kind", "at"])
