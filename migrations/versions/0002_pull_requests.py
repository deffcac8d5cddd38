"""Pull requests. Nothing that exists is changed."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def _mirror_id() -> sa.Column[int]:
    owner = sa.ForeignKey("mirrors.id", ondelete="CASCADE")
    return sa.Column("mirror_id", sa.Integer, owner, primary_key=True, nullable=False)


def _number() -> sa.Column[int]:
    return sa.Column("number", sa.Integer, primary_key=True, autoincrement=False)


def upgrade() -> None:
    _extend_mirrors()
    _create_pulls()
    op.create_table(
        "pull_labels",
        _mirror_id(),
        _number(),
        sa.Column("key", sa.Text, primary_key=True),
        sa.Index("ix_pull_labels_key", "mirror_id", "key", "number"),
    )
    op.create_table(
        "pull_blocks",
        _mirror_id(),
        sa.Column("block", sa.Integer, primary_key=True, autoincrement=False),
        *(
            sa.Column(name, sa.LargeBinary, nullable=False)
            for name in ("sort_keys", "masks", "created", "facets", "words")
        ),
    )
    op.create_table(
        "pull_texts",
        _mirror_id(),
        _number(),
        sa.Column("listed", sa.Text),
        sa.Column("mark", sa.Text),
        sa.Column("details", sa.Text, nullable=False),
        sa.Column("conversation", sa.Text),
        sa.Column("responses", sa.LargeBinary),
    )
    op.create_table(
        "pull_states",
        _mirror_id(),
        sa.Column("counts", sa.Text, nullable=False),
        sa.Column("labels", sa.Text, nullable=False),
        sa.Column("unread", sa.Integer, nullable=False),
        sa.Column("heads_error", sa.Text),
        sa.Column("compared_with", sa.Text),
        sa.Column("is_listing", sa.Boolean, nullable=False),
        sa.Column("bookmark", sa.Text),
        sa.Column("next_import_at", sa.BigInteger, index=True),
        sa.Column("imported_at", sa.BigInteger),
        sa.Column("paused_until", sa.BigInteger),
        sa.Column("import_error", sa.Text),
        sa.Column("import_cause", sa.Text),
    )


def _extend_mirrors() -> None:
    # Column by column: rebuilding the table would cascade to every row that refers to it.
    op.add_column(
        "mirrors", sa.Column("pulls", sa.Boolean, nullable=False, server_default=sa.false())
    )
    for name in ("api", "api_url", "api_credential", "host_kind", "web_url"):
        op.add_column("mirrors", sa.Column(name, sa.Text))
    for name in ("pull_count", "open_pull_count"):
        op.add_column("mirrors", sa.Column(name, sa.Integer, nullable=False, server_default="0"))


def _create_pulls() -> None:
    op.create_table(
        "pulls",
        _mirror_id(),
        _number(),
        sa.Column("state", sa.Text, nullable=False),
        sa.Column("title", sa.Text, nullable=False),
        sa.Column("author", sa.Text, nullable=False),
        sa.Column("created_at", sa.BigInteger, nullable=False),
        sa.Column("updated_at", sa.BigInteger, nullable=False),
        sa.Column("search_text", sa.Text, nullable=False),
        sa.Column("search_author", sa.Text, nullable=False),
        sa.Column("ref", sa.Text),
        sa.Column("head_id", sa.Text),
        sa.Column("is_dropped", sa.Boolean, nullable=False),
        sa.Column("landed_by", sa.Text),
        sa.Column("landed_after", sa.Text),
        sa.Column("rewrites", sa.Text, nullable=False),
        sa.Column("is_imported", sa.Boolean, nullable=False),
        sa.Column("is_withdrawn", sa.Boolean, nullable=False),
        sa.Column("is_draft", sa.Boolean, nullable=False),
        sa.Column("comment_count", sa.Integer, nullable=False),
        sa.Column("labels", sa.Text, nullable=False),
        sa.Column("source_branch", sa.LargeBinary),
        sa.Column("target_branch", sa.LargeBinary),
        sa.Column("is_from_fork", sa.Boolean, nullable=False),
        sa.Column("sought_id", sa.Text),
        sa.Column("read_at", sa.BigInteger),
        sa.Column("audit_at", sa.BigInteger),
        sa.Index("ix_pulls_state", "mirror_id", "state", "number"),
        sa.Index("ix_pulls_state_updated", "mirror_id", "state", "updated_at", "number"),
        sa.Index("ix_pulls_updated", "mirror_id", "updated_at", "number"),
        sa.Index("ix_pulls_branch", "mirror_id", "source_branch"),
        sa.Index("ix_pulls_head", "mirror_id", "head_id"),
        sa.Index("ix_pulls_sought", "mirror_id", "sought_id"),
        sa.Index("ix_pulls_read", "mirror_id", "read_at", "updated_at", "number"),
        sa.Index("ix_pulls_audit", "mirror_id", "audit_at"),
    )
