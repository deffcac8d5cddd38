"""The tables of submodules. Any change needs a new revision in `migrations/versions`.

A column that names a second mirror is no foreign key, since a backup copies one mirror at a time.
"""

from collections.abc import Iterable

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    Dialect,
    LargeBinary,
    Table,
    TypeDecorator,
)

from forge.db.tables import attempt_columns, metadata, mirror_id_column, partial_index
from forge.db.types import Integer, Name, Text

ID_BYTES = 20


class _Ids(TypeDecorator[tuple[str, ...]]):
    """Ids of 40 hex digits, packed, so that 10,000 branches need not have a row each."""

    impl = LargeBinary
    cache_ok = True

    def process_bind_param(self, value: Iterable[str] | None, dialect: Dialect) -> bytes:
        return bytes.fromhex("".join(value or ()))

    def process_result_value(self, value: bytes | None, dialect: Dialect) -> tuple[str, ...]:
        return tuple((value or b"").hex(" ", ID_BYTES).split())


submodule_states = Table(
    "submodule_states",
    metadata,
    mirror_id_column(),
    Column("due_at", BigInteger, index=True),
    Column("error", Text),
    *attempt_columns(),
    partial_index("ix_submodule_states_failing", "mirror_id", where="error IS NOT NULL"),
)

# `records/submodule_links.py` explains the columns of these two.
submodule_layouts = Table(
    "submodule_layouts",
    metadata,
    mirror_id_column(),
    Column("key", Text, primary_key=True),
    Column("commit_ids", _Ids, nullable=False),
    Column("links", _Ids, nullable=False),
    Column("is_current", Boolean, nullable=False),
)

submodule_links = Table(
    "submodule_links",
    metadata,
    mirror_id_column(),
    Column("key", Text, primary_key=True),
    Column("trail", JSON, nullable=False),
    Column("base", Name, nullable=False),
    Column("path", Name, nullable=False),
    Column("url", Name, nullable=False),
    Column("commit_id", Text, nullable=False),
    Column("stem", Text, nullable=False, index=True),
    Column("is_current", Boolean, nullable=False),
    Column("holder_id", Integer, index=True),
    Column("children", _Ids, nullable=False),
    Column("address", Text, nullable=False),
    Column("add_command", Text, nullable=False),
    Column("objection", Text),
    Column("reason", Text),
    Column("detail", Text, nullable=False),
    Column("failures", Integer, nullable=False),
    Column("retry_at", BigInteger),
    partial_index("ix_submodule_links_gaps", "mirror_id", where="reason IS NOT NULL"),
)

# The mirrors that were added for a submodule.
submodule_mirrors = Table(
    "submodule_mirrors",
    metadata,
    mirror_id_column(),
    Column("parent_id", Integer, nullable=False),  # the mirror that first needed it
    # Each is true until the operator sets that option.
    Column("inherits_private", Boolean, nullable=False),
    Column("inherits_lfs", Boolean, nullable=False),
)
