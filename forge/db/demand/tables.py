"""The tables of mirroring on demand. Any change needs a new revision in `migrations/versions`."""

from sqlalchemy import JSON, BigInteger, Boolean, Column, ForeignKey, Table

from forge.db.tables import attempt_columns, metadata, mirror_id_column
from forge.db.types import Integer, Name, Text

# `records/demands.py` explains most of the columns.
demands = Table(
    "demands",
    metadata,
    Column("key", Text, primary_key=True),
    Column("mirror_id", Integer, ForeignKey("mirrors.id", ondelete="CASCADE"), index=True),
    Column("want", Text, nullable=False),
    Column("lane", Text, nullable=False),
    Column("subject", Name, nullable=False),
    Column("sources", JSON, nullable=False),
    Column("origin", Text, nullable=False),  # of the first source
    Column("wished_at", BigInteger, index=True),  # null once it has ended
    Column("has_answer", Boolean, nullable=False),
    Column("ending", Text),
    Column("runs", Integer, nullable=False),
    Column("expires_at", BigInteger, index=True),
    # Its host could not be reached, and has not answered any demand since.
    Column("met_silence", Boolean, nullable=False, index=True),
    *attempt_columns(),
)

# The repositories outside the prefixes that a mirror made on demand has as submodules.
invitations = Table(
    "invitations",
    metadata,
    mirror_id_column(),
    Column("key", Text, primary_key=True, index=True),  # as `mirrors.upstream_key`
)
