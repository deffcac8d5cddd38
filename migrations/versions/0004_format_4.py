"""Format 4. Each function that `upgrade` calls changes one subject."""

from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    _index_pulls_for_search()


def _index_pulls_for_search() -> None:
    op.create_index("ix_pulls_created", "pulls", ["mirror_id", "created_at"])
