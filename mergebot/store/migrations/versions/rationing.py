"""Counting an installation's recent writes, and what the dashboard says of a failing base and of spent retries."""

import sqlalchemy as sa
from alembic import op

revision = "17"
down_revision = "16"


def upgrade() -> None:
    op.create_index("effects_by_time", "effect", ["queue", "sent_at"])
    op.add_column("queue", sa.Column("retry_limits", sa.JSON(), nullable=False, server_default="{}"))
    op.add_column("queue", sa.Column("base_fails", sa.JSON(), nullable=False, server_default="{}"))
    op.add_column("queue", sa.Column("failing_tip", sa.String(), nullable=False, server_default=""))
