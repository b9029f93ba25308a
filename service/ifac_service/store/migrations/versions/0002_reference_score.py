"""Adds the reference score to the log. Earlier decisions have none."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.add_column("decisions", sa.Column("as_reference", sa.Double))
