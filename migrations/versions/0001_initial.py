"""Mirrors, their refs and history, archive checksums and access tokens."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def _required(name: str, kind: Any, **options: Any) -> sa.Column[Any]:
    return sa.Column(name, kind, nullable=False, **options)


def _reference(name: str, target: str, *, primary_key: bool) -> sa.Column[int]:
    parent = sa.ForeignKey(target, ondelete="CASCADE")
    return sa.Column(name, sa.Integer, parent, primary_key=primary_key, nullable=False)


def _commit(*, optional: bool) -> list[sa.Column[Any]]:
    return [
        *(sa.Column(n, sa.Text, nullable=optional) for n in ("commit_id", "subject", "author")),
        *(sa.Column(n, sa.BigInteger, nullable=optional) for n in ("authored_at", "committed_at")),
        sa.Column("omits", sa.Integer, nullable=optional),
        *(_required(n, sa.Text) for n in ("search_name", "search_author")),
    ]


def upgrade() -> None:
    _create_mirrors()
    _create_refs()
    _create_history()
    _create_checksums()
    _create_tokens()


def _create_mirrors() -> None:
    counters = "default_commit_count branch_count tag_count failure_count sync_requests"
    op.create_table(
        "mirrors",
        _required("id", sa.Integer, primary_key=True),
        _required("name_key", sa.Text, unique=True),
        _required("upstream", sa.LargeBinary),
        *(_required(n, sa.Text) for n in ("name", "search_text", "description")),
        *(_required(n, sa.JSON) for n in ("branch_filter", "tag_filter")),
        *(_required(n, sa.Boolean) for n in ("private", "pending")),
        *(_required(n, sa.BigInteger) for n in ("created_at", "next_sync_at")),
        *(_required(n, sa.Integer) for n in counters.split()),
        sa.Column("default_branch", sa.LargeBinary),
        *(sa.Column(n, sa.Text) for n in ("credential", "refs_digest", "last_error", "last_cause")),
        *(sa.Column(n, sa.BigInteger) for n in ("interval", "last_attempt_at", "last_success_at")),
        sa.Index("ix_mirrors_next_sync_at", "next_sync_at"),
        sqlite_autoincrement=True,
    )


def _create_refs() -> None:
    op.create_table(
        "branches",
        _reference("mirror_id", "mirrors.id", primary_key=True),
        _required("name", sa.LargeBinary, primary_key=True),
        *_commit(optional=False),
        *(_required(n, sa.Integer) for n in ("shared", "ahead")),
        sa.Index(
            "ix_branches_date", "mirror_id", "committed_at", "name", "search_name", "search_author"
        ),
    )
    op.create_table(
        "tags",
        _reference("mirror_id", "mirrors.id", primary_key=True),
        _required("name", sa.LargeBinary, primary_key=True),
        *_commit(optional=True),
        *(_required(n, sa.Text) for n in ("object_id", "message")),
        _required("updated_at", sa.BigInteger),
        sa.Column("moved_at", sa.BigInteger),
        _required("version_key", sa.LargeBinary),
        sa.Index("ix_tags_date", "mirror_id", "updated_at", "version_key", "name"),
        sa.Index("ix_tags_version", "mirror_id", "version_key", "name"),
    )


def _create_history() -> None:
    op.create_table(
        "syncs",
        _required("id", sa.Integer, primary_key=True),
        _reference("mirror_id", "mirrors.id", primary_key=False),
        _required("at", sa.BigInteger),
        _required("first", sa.Boolean),
        *(_required(n, sa.Integer) for n in ("created", "advanced", "rewritten", "deleted")),
        sa.Index("ix_syncs_mirror", "mirror_id", "id"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "ref_changes",
        _reference("sync_id", "syncs.id", primary_key=True),
        _required("ref", sa.LargeBinary, primary_key=True),
        _reference("mirror_id", "mirrors.id", primary_key=False),
        _required("action", sa.Text),
        *(sa.Column(n, sa.Text) for n in ("old_id", "new_id")),
        *_commit(optional=True),
        _required("at", sa.BigInteger),
        sa.Index("ix_ref_changes_action", "mirror_id", "action", "at", "ref"),
        sa.Index("ix_ref_changes_ref", "mirror_id", "ref"),
    )
    op.create_table(
        "kept_tips",
        _reference("mirror_id", "mirrors.id", primary_key=True),
        _required("object_id", sa.Text, primary_key=True),
        _required("kept_at", sa.BigInteger),
    )


def _create_checksums() -> None:
    op.create_table(
        "checksums",
        _reference("mirror_id", "mirrors.id", primary_key=True),
        _required("key", sa.Text, primary_key=True),
        _required("file_name", sa.LargeBinary),
        *(_required(n, sa.Text) for n in ("commit_id", "first_sha256", "sha256")),
        *(_required(n, sa.BigInteger) for n in ("first_built_at", "size")),
    )


def _create_tokens() -> None:
    op.create_table(
        "tokens",
        _required("id", sa.Integer, primary_key=True),
        *(_required(n, sa.Text, unique=True) for n in ("name", "sha256")),
        _required("all_mirrors", sa.Boolean),
        _required("created_at", sa.BigInteger),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "token_mirrors",
        _reference("token_id", "tokens.id", primary_key=True),
        _reference("mirror_id", "mirrors.id", primary_key=True),
    )
