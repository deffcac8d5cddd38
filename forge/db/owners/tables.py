"""The tables of owners. Any change needs a new revision in `migrations/versions`."""

from sqlalchemy import JSON, BigInteger, Boolean, Column, ForeignKey, Table

from forge.db.tables import attempt_columns, metadata, partial_index
from forge.db.types import Integer, Text

# `records/owners.py` explains the columns of both.
owners = Table(
    "owners",
    metadata,
    Column("key", Text, primary_key=True),
    Column("url", Text, nullable=False),
    Column("api", Text, nullable=False),
    Column("include", JSON, nullable=False),
    Column("exclude", JSON, nullable=False),
    Column("forks", Boolean, nullable=False),
    Column("archived", Boolean, nullable=False),
    Column("inherited", JSON, nullable=False),
    Column("is_declared", Boolean, nullable=False),
    Column("due_at", BigInteger),
    Column("listed_at", BigInteger),
    Column("failures", Integer, nullable=False),
    Column("error", Text),
    *attempt_columns(),
)

owner_repositories = Table(
    "owner_repositories",
    metadata,
    Column("owner_key", Text, ForeignKey("owners.key", ondelete="CASCADE"), primary_key=True),
    Column("host_id", BigInteger, primary_key=True, autoincrement=False),
    Column("path", Text, nullable=False),
    Column("is_private", Boolean, nullable=False),
    # No foreign key: a backup may lack a mirror that was added while it ran.
    Column("holder_id", Integer, index=True),
    Column("is_removed", Boolean, nullable=False),
    Column("vanished_at", BigInteger),
    Column("error", Text),
    partial_index(
        "ix_owner_repositories_vanished",
        "vanished_at",
        "holder_id",
        where="vanished_at IS NOT NULL",
    ),
)
