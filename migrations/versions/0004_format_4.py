"""Format 4. Each function that `upgrade` calls changes one subject."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    _index_pulls_for_search()
    _track_attempts()
    _track_files_and_gaps()
    _share_rate_limits()


def _index_pulls_for_search() -> None:
    """Searches use these indexes in place of the table `pull_blocks`."""
    op.drop_table("pull_blocks")
    op.drop_index("ix_pulls_branch")
    for name, columns in {
        "ix_pulls_text": "state, search_text, number, updated_at",
        "ix_pulls_author": "search_author, state, number, updated_at",
        "ix_pulls_branch": "source_branch, state, number, updated_at",
        "ix_pulls_target": "target_branch, state, number, updated_at",
        "ix_pulls_created": "state, created_at, number, updated_at",
    }.items():
        op.execute(f"CREATE INDEX {name} ON pulls (mirror_id, {columns})")

    is_postgresql = op.get_bind().dialect.name == "postgresql"
    text = 'TEXT COLLATE "C"' if is_postgresql else "TEXT"
    op.execute(f"ALTER TABLE pull_labels ADD COLUMN state {text} NOT NULL DEFAULT ''")
    op.execute("ALTER TABLE pull_labels ADD COLUMN updated_at BIGINT NOT NULL DEFAULT 0")
    op.execute(
        "UPDATE pull_labels SET (state, updated_at) = (SELECT state, updated_at FROM pulls"
        " WHERE pulls.mirror_id = pull_labels.mirror_id AND pulls.number = pull_labels.number)"
    )
    if not is_postgresql:  # PostgreSQL's index leaves out `key`, which may be too long for it
        op.drop_index("ix_pull_labels_key")
        columns = "mirror_id, key, state, number, updated_at"
        op.execute(f"CREATE INDEX ix_pull_labels_key ON pull_labels ({columns})")


def _track_attempts() -> None:
    integer = sa.Integer().with_variant(sa.BigInteger(), "postgresql")
    for table in ("mirrors", "pull_states"):
        op.add_column(
            table, sa.Column("is_running", sa.Boolean, nullable=False, server_default=sa.false())
        )
        op.add_column(table, sa.Column("cut_offs", integer, nullable=False, server_default="0"))
        op.add_column(table, sa.Column("held_until", sa.BigInteger))
        op.create_index(f"ix_{table}_is_running", table, ["is_running"])


def _share_rate_limits() -> None:
    text = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")
    numbers = ("allowance", "remaining", "resets_at", "paused_until", "blind_pauses")
    op.create_table(
        "api_budgets",
        sa.Column("key", text, primary_key=True),
        sa.Column("resource", text, primary_key=True),
        *(sa.Column(name, sa.BigInteger, nullable=False) for name in numbers),
    )
    op.add_column(
        "pull_states", sa.Column("last_turn_at", sa.BigInteger, nullable=False, server_default="0")
    )


def _track_files_and_gaps() -> None:
    integer = sa.Integer().with_variant(sa.BigInteger(), "postgresql")
    text = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")
    op.add_column("mirrors", sa.Column("generation", integer, nullable=False, server_default="0"))
    op.add_column("mirrors", sa.Column("warning", text))
    for name in ("kept", "provisional"):
        column = sa.Column(name, sa.Boolean, nullable=False, server_default=sa.false())
        op.add_column("checksums", column)
