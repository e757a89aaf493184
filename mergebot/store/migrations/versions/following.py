"""The label that follows writers' pushes."""

import sqlalchemy as sa
from alembic import op

revision = "13"
down_revision = "12"


def upgrade() -> None:
    op.add_column("queue", sa.Column("ready_label", sa.String(), nullable=False, server_default="merge-when-ready"))
    op.add_column("entry", sa.Column("follows", sa.Boolean(), nullable=False, server_default=sa.false()))
    op.add_column("entry", sa.Column("pushed_by", sa.JSON(), nullable=False, server_default="[]"))
    op.add_column("sighting", sa.Column("former_head", sa.String(), nullable=False, server_default=""))
