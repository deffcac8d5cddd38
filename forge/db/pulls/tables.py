"""The part of the schema that holds pull requests."""

from sqlalchemy import BigInteger, Boolean, Column, Index, LargeBinary, Table

from forge.db.tables import attempt_columns, metadata, mirror_id_column, partial_index
from forge.db.types import Integer, Name, Text

# One row for each pull request. Long texts are in `pull_texts`, to keep the list fast. The sync
# writes the columns of the head, and the import writes most of the others.
pulls = Table(
    "pulls",
    metadata,
    mirror_id_column(),
    Column("number", Integer, primary_key=True, autoincrement=False),
    Column("state", Text, nullable=False),
    Column("title", Text, nullable=False),
    Column("author", Text, nullable=False),
    Column("created_at", BigInteger, nullable=False),
    Column("updated_at", BigInteger, nullable=False),
    Column("ended_at", BigInteger),  # merged or closed, if an API has said when
    Column("search_text", Text, nullable=False),
    Column("search_author", Text, nullable=False),
    Column("ref", Text),
    Column("head_id", Text),
    Column("is_dropped", Boolean, nullable=False, default=False),
    Column("landed_by", Text),
    Column("landed_after", Text),
    Column("rewrites", Text, nullable=False, default="[]"),
    Column("is_imported", Boolean, nullable=False, default=False),
    Column("is_withdrawn", Boolean, nullable=False, default=False),
    Column("is_draft", Boolean, nullable=False, default=False),
    Column("comment_count", Integer, nullable=False, default=0),
    Column("labels", Text, nullable=False, default="[]"),
    Column("source_branch", Name),
    Column("target_branch", Name),
    Column("is_from_fork", Boolean, nullable=False, default=False),
    Column("sought_id", Text),  # a head to fetch by id: the API names it, but no ref does
    # 0 if unread, the time of a reading that failed, or NULL once read.
    Column("read_at", BigInteger),
    Column("audit_at", BigInteger),  # a sort key for rechecking, not a due time
    Index("ix_pulls_state", "mirror_id", "state", "number"),
    Index("ix_pulls_state_updated", "mirror_id", "state", "updated_at", "number"),
    Index("ix_pulls_updated", "mirror_id", "updated_at", "number"),
    Index("ix_pulls_head", "mirror_id", "head_id"),
    Index("ix_pulls_sought", "mirror_id", "sought_id"),
    Index("ix_pulls_read", "mirror_id", "read_at", "updated_at", "number"),
    Index("ix_pulls_audit", "mirror_id", "audit_at"),
    # Each holds all that one filter of `search.py` reads, so that it need not touch the table.
    Index("ix_pulls_text", "mirror_id", "state", "search_text", "number", "updated_at"),
    Index("ix_pulls_author", "mirror_id", "search_author", "state", "number", "updated_at"),
    Index("ix_pulls_branch", "mirror_id", "source_branch", "state", "number", "updated_at"),
    Index("ix_pulls_target", "mirror_id", "target_branch", "state", "number", "updated_at"),
    Index("ix_pulls_created", "mirror_id", "state", "created_at", "number", "updated_at"),
    Index(
        "ix_pulls_progress",
        "mirror_id",
        "state",
        "is_draft",
        "comment_count",
        "ended_at",
        "number",
        "updated_at",
    ),
)

pull_labels = Table(
    "pull_labels",
    metadata,
    mirror_id_column(),
    Column("number", Integer, primary_key=True, autoincrement=False),
    Column("key", Text, primary_key=True),  # the label's name, folded
    # Copied from `pulls`, so that a search by label needs no join. Write both tables together.
    Column("state", Text, nullable=False),
    Column("updated_at", BigInteger, nullable=False),
    Index("ix_pull_labels_key", "mirror_id", "key", "state", "number", "updated_at"),
)

# Assignees, reviewers, milestones and the like, for searches. `facts.py` lists the kinds.
pull_facts = Table(
    "pull_facts",
    metadata,
    mirror_id_column(),
    Column("number", Integer, primary_key=True, autoincrement=False),
    Column("kind", Text, primary_key=True),
    Column("value", Text, primary_key=True),
    Index("ix_pull_facts_value", "mirror_id", "kind", "value", "number"),
)

pull_texts = Table(
    "pull_texts",
    metadata,
    mirror_id_column(),
    Column("number", Integer, primary_key=True, autoincrement=False),
    Column("listed", Text),  # a digest of its entry in the upstream's list
    Column("mark", Text),  # `Snapshot.mark`, which a recheck compares
    Column("details", Text, nullable=False),
    Column("conversation", Text),
    # The API's last answers, for conditional requests; kept while it is open.
    Column("responses", LargeBinary),
)

# The parts of pull requests that the API refused at their last reading, to be asked for again.
pull_refusals = Table(
    "pull_refusals",
    metadata,
    mirror_id_column(),
    Column("number", Integer, primary_key=True, autoincrement=False),
    Column("part", Text, primary_key=True),
    Column("path", Text, nullable=False),
    Column("message", Text, nullable=False),
    Column("status", Integer, nullable=False),
    Column("is_failure", Boolean, nullable=False),
    # When it was last retried, in milliseconds. Until then, the time of the refusal negated, so
    # that the newest refusal sorts first.
    Column("turn", BigInteger, nullable=False),
    Index("ix_pull_refusals_turn", "mirror_id", "turn"),
)

pull_states = Table(
    "pull_states",
    metadata,
    mirror_id_column(),
    Column("counts", Text, nullable=False, default="{}"),
    Column("labels", Text, nullable=False, default="[]"),
    Column("unread", Integer, nullable=False, default=0),
    Column("heads_error", Text),
    Column("compared_with", Text),  # the default branch's tip when the heads were last synced
    Column("is_listing", Boolean, nullable=False, default=False),
    Column("bookmark", Text),  # where the next import continues
    Column("next_import_at", BigInteger, index=True),
    Column("imported_at", BigInteger),
    Column("paused_until", BigInteger),
    Column("import_error", Text),
    Column("import_cause", Text),
    Column("last_turn_at", BigInteger, nullable=False, server_default="0"),  # in milliseconds
    *attempt_columns(),
    partial_index(
        "ix_pull_states_failing",
        "mirror_id",
        where="heads_error IS NOT NULL OR import_error IS NOT NULL",
    ),
)
