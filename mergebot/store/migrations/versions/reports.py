"""A verification knows its pull request's title, and which of the base's workflows it may be compared with."""

import sqlalchemy as sa
from alembic import op

revision = "14"
down_revision = "13"


def upgrade() -> None:
    op.add_column("verification", sa.Column("title", sa.String(), nullable=False, server_default=""))
    op.add_column("verification", sa.Column("on_the_base", sa.JSON(), nullable=False, server_default="[]"))
    op.execute(
        "UPDATE verification SET title = COALESCE((SELECT title FROM entry WHERE entry.number = verification.number"
        " AND entry.repository = verification.repository ORDER BY entry.id DESC LIMIT 1), '')"
    )
