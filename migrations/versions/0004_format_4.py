"""Format 4. Each function that `upgrade` calls changes one subject."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    _index_pulls_for_search()
    _track_attempts()


def _index_pulls_for_search() -> None:
    op.create_index("ix_pulls_created", "pulls", ["mirror_id", "created_at"])


def _track_attempts() -> None:
    integer = sa.Integer().with_variant(sa.BigInteger(), "postgresql")
    for table in ("mirrors", "pull_states"):
        op.add_column(
            table, sa.Column("is_running", sa.Boolean, nullable=False, server_default=sa.false())
        )
        op.add_column(table, sa.Column("cut_offs", integer, nullable=False, server_default="0"))
        op.add_column(table, sa.Column("held_until", sa.BigInteger))
        op.create_index(f"ix_{table}_is_running", table, ["is_running"])
