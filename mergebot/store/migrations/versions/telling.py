"""What a check run says of a retry and of the hotfix label, and what notifications need."""

import sqlalchemy as sa
from alembic import op

revision = "16"
down_revision = "15"


def upgrade() -> None:
    op.add_column("entry", sa.Column("lapsed", sa.Boolean(), nullable=False, server_default=sa.false()))
    op.add_column("entry", sa.Column("hotfix_label", sa.String(), nullable=False, server_default=""))
    op.add_column("queue", sa.Column("announced", sa.JSON(), nullable=False, server_default="[]"))
    op.create_index("effects_by_state", "effect", ["state", "kind"])
