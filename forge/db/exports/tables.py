"""The table of imported mirrors. Any change needs a new revision in `migrations/versions`."""

from sqlalchemy import BigInteger, Boolean, Column, LargeBinary, Table

from forge.db.tables import metadata, mirror_id_column
from forge.db.types import Text

# `records.exports.Receipt` explains the columns.
receipts = Table(
    "receipts",
    metadata,
    mirror_id_column(),
    Column("source_id", Text, nullable=False, index=True),
    Column("source_name", Text, nullable=False),
    Column("exported_at_ms", BigInteger, nullable=False),
    Column("digest", Text, nullable=False),
    Column("inventory", LargeBinary, nullable=False),
    Column("may_hold_forgotten", Boolean, nullable=False),
)
