"""Makes PostgreSQL hold and sort what SQLite does. On SQLite, nothing changes."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"

_TABLES = (
    *("mirrors", "branches", "tags", "syncs", "ref_changes", "kept_tips", "checksums"),
    *("tokens", "token_mirrors"),
    *("pulls", "pull_labels", "pull_blocks", "pull_texts", "pull_states"),
)
_NAME, _REF, _VERSION = (f"substr({name}, 1, 256)" for name in ("name", "ref", "version_key"))
# An index entry is limited to about 2,700 bytes, and these columns are not.
_PRIMARY_KEYS = {
    "branches": f"mirror_id, {_NAME}, sha256(name)",
    "tags": f"mirror_id, {_NAME}, sha256(name)",
    "ref_changes": "sync_id, sha256(ref)",
    "pull_labels": "mirror_id, number, md5(key)",
}
_INDEXES = {
    "ix_branches_date": f"branches (mirror_id, committed_at, {_NAME})",
    "ix_tags_date": f"tags (mirror_id, updated_at, {_VERSION})",
    "ix_tags_version": f"tags (mirror_id, {_VERSION})",
    "ix_ref_changes_action": f"ref_changes (mirror_id, action, at, {_REF})",
    "ix_ref_changes_ref": f"ref_changes (mirror_id, {_REF})",
    "ix_pull_labels_key": "pull_labels (mirror_id, number)",
}


def upgrade() -> None:
    if op.get_bind().dialect.name != "postgresql":
        return
    _match_sqlite_types()
    for table, columns in _PRIMARY_KEYS.items():
        op.drop_constraint(f"{table}_pkey", table)
        op.execute(f"CREATE UNIQUE INDEX uq_{table} ON {table} ({columns})")
    for name, definition in _INDEXES.items():
        op.drop_index(name)
        op.execute(f"CREATE INDEX {name} ON {definition}")
    op.create_table("installation", sa.Column("id", sa.Text, primary_key=True))
    op.create_table("procrastinate_applied", sa.Column("migration", sa.Text, primary_key=True))


def _match_sqlite_types() -> None:
    """Integers of 64 bits, and text that sorts by its bytes whatever the database's locale."""
    inspector = sa.inspect(op.get_bind())
    kinds = {"INTEGER": "bigint", "TEXT": 'text COLLATE "C"'}
    for (_, table), columns in inspector.get_multi_columns(filter_names=_TABLES).items():
        changes = (
            f'ALTER "{column["name"]}" TYPE {kinds[str(column["type"])]}'
            for column in columns
            if str(column["type"]) in kinds
        )
        op.execute(f"ALTER TABLE {table} {', '.join(changes)}")
    for table in ("mirrors", "syncs", "tokens"):
        op.execute(f"ALTER SEQUENCE {table}_id_seq AS bigint")
