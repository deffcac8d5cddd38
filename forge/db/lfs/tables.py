"""The part of the schema that concerns Git LFS. What a mirror holds is in `kept_files`."""

from sqlalchemy import BigInteger, Column, Index, Table

from forge.db.tables import attempt_columns, metadata, mirror_id_column, partial_index
from forge.db.types import Integer, Text

lfs_pointers = Table(
    "lfs_pointers",
    metadata,
    mirror_id_column(),
    Column("blob_id", Text, primary_key=True),
    Column("oid", Text, nullable=False),
    Column("size", BigInteger, nullable=False),
    Index("ix_lfs_pointers_oid", "mirror_id", "oid", "size"),
)

# Every pointer that these lead to is in `lfs_pointers`.
lfs_tips = Table(
    "lfs_tips", metadata, mirror_id_column(), Column("object_id", Text, primary_key=True)
)

# A mirror has a row once its repository has been searched for pointers.
lfs_states = Table(
    "lfs_states",
    metadata,
    mirror_id_column(),
    Column("index_error", Text),
    Column("plan_digest", Text),  # of what the fetches ahead were last chosen from
    partial_index("ix_lfs_states_failing", "mirror_id", where="index_error IS NOT NULL"),
)

# A row lasts until its object is held. The size is part of the key, since a pointer may lie.
lfs_fetches = Table(
    "lfs_fetches",
    metadata,
    mirror_id_column(),
    Column("oid", Text, primary_key=True),
    Column("size", BigInteger, primary_key=True, autoincrement=False),
    Column("wished_at", BigInteger),
    Column("ahead_at", BigInteger),
    Column("held_until", BigInteger),
    Column("failures", Integer, nullable=False, default=0),
    Column("cause", Text),
    Column("error", Text),
    Index("ix_lfs_fetches_wished_at", "mirror_id", "wished_at"),
    Index("ix_lfs_fetches_size", "mirror_id", "size"),
    partial_index("ix_lfs_fetches_failing", "mirror_id", where="error IS NOT NULL"),
)

# See `records.lfs.part_of`.
lfs_jobs = Table(
    "lfs_jobs",
    metadata,
    mirror_id_column(),
    Column("part", Text, primary_key=True),
    Column("due_at", BigInteger, index=True),
    Column("wait_until", BigInteger),  # with no sign of life by then, visitors stop waiting
    *attempt_columns(),
)
