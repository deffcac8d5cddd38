"""The schema. Any change needs a new revision in `migrations/versions`.

On PostgreSQL the keys and indexes over ref names differ: see `long_names` and revision 0003.
"""

from typing import Any

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    ForeignKey,
    Index,
    LargeBinary,
    MetaData,
    Table,
    false,
    text,
)

from forge.db.types import Integer, Name, Text

# As text, because a database uses a partial index only for a query with the same constants.
# A ref is stored as bytes, which SQLite never finds equal to a text.
_IS_LOSS = "action IN ('rewritten', 'deleted')"
IS_LOST_TAG = {
    "sqlite": text(f"{_IS_LOSS} AND CAST(substr(ref, 1, 10) AS TEXT) = 'refs/tags/'"),
    "postgresql": text(f"{_IS_LOSS} AND substr(ref, 1, 10) = 'refs/tags/'"),
}


def mirror_id_column(*, primary_key: bool = True) -> Column[int]:
    owner = ForeignKey("mirrors.id", ondelete="CASCADE")
    return Column("mirror_id", Integer, owner, primary_key=primary_key, nullable=False)


def attempt_columns() -> list[Column[Any]]:
    """For a row that stands for scheduled work. `db/attempts.py` keeps them."""
    return [
        Column("is_running", Boolean, nullable=False, server_default=false(), index=True),
        # How many attempts since the last success ended with the death of their process.
        Column("cut_offs", Integer, nullable=False, server_default="0"),
        Column("held_until", BigInteger),  # no request starts the work before this time
    ]


def partial_index(name: str, *columns: str, where: str) -> Index:
    """Holds only the few rows that a query over all mirrors asks for."""
    return Index(name, *columns, sqlite_where=text(where), postgresql_where=text(where))


def _commit_columns(*, optional: bool) -> list[Column[Any]]:
    return [
        Column("commit_id", Text, nullable=optional),
        Column("subject", Text, nullable=optional),
        Column("author", Text, nullable=optional),
        Column("authored_at", BigInteger, nullable=optional),
        Column("committed_at", BigInteger, nullable=optional),
        Column("omits", Integer, nullable=optional),
        # Folded in Python, because databases disagree on the case of anything but ASCII.
        Column("search_name", Text, nullable=False),
        Column("search_author", Text, nullable=False),
    ]


metadata = MetaData()

mirrors = Table(
    "mirrors",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("name", Text, nullable=False),
    Column("name_key", Text, nullable=False, unique=True),
    Column("search_text", Text, nullable=False),
    Column("upstream", Name, nullable=False),
    # The parts of `upstream`, as `records/addresses.py` splits it.
    Column("upstream_kind", Text, nullable=False, server_default=""),
    Column("upstream_host", Text, nullable=False, server_default=""),
    Column("upstream_path", Name),
    Column("upstream_key", Text, nullable=False, server_default="", index=True),
    Column("description", Text, nullable=False),
    Column("interval", BigInteger),
    Column("branch_filter", JSON, nullable=False),
    Column("tag_filter", JSON, nullable=False),
    Column("credential", Text),
    Column("private", Boolean, nullable=False),
    Column("pending", Boolean, nullable=False),
    Column("created_at", BigInteger, nullable=False),
    Column("default_branch", Name),
    Column("default_commit_count", Integer, nullable=False, default=0),
    Column("branch_count", Integer, nullable=False, default=0),
    Column("tag_count", Integer, nullable=False, default=0),
    Column("refs_digest", Text),
    Column("last_attempt_at", BigInteger),
    Column("last_success_at", BigInteger),
    Column("last_error", Text),
    Column("last_cause", Text),
    Column("failure_count", Integer, nullable=False, default=0),
    Column("next_sync_at", BigInteger, nullable=False, index=True),
    Column("sync_requests", Integer, nullable=False, default=0),
    Column("generation", Integer, nullable=False, server_default="0"),
    Column("warning", Text),
    Column("has_pins", Boolean, nullable=False, server_default=false()),
    Column("pulls", Boolean, nullable=False, server_default=false()),
    Column("api", Text),
    Column("api_url", Text),
    Column("api_credential", Text),
    Column("freeze_tags", Boolean, nullable=False, server_default=false()),
    Column("archive_name", Text, nullable=False, server_default=""),
    Column("awaits_true_name", Boolean, nullable=False, server_default=false()),
    Column("true_name", Text),
    Column("next_name_check_at", BigInteger, nullable=False, server_default="0"),
    Column("upstream_id", BigInteger, index=True),
    Column("upstream_description", Text, nullable=False, server_default=""),
    Column("upstream_search_text", Text, nullable=False, server_default=""),  # that, folded
    Column("host_kind", Text),
    Column("web_url", Text),
    Column("pull_count", Integer, nullable=False, server_default="0"),
    Column("open_pull_count", Integer, nullable=False, server_default="0"),
    Column("releases", Boolean, nullable=False, server_default=false()),
    Column("asset_filter", JSON, nullable=False, server_default="[]"),
    Column("release_count", Integer, nullable=False, server_default="0"),
    Column("submodules", Boolean, nullable=False, server_default=false()),
    Column("lfs", Boolean, nullable=False, server_default=false()),
    Column("lfs_url", Text),
    Column("repository_bytes", BigInteger),
    Column("last_demand_at", BigInteger),
    Column("imported_at", BigInteger),
    *attempt_columns(),
    # All that the list of mirrors needs to count, filter and sort, unless it is searched.
    Index("ix_mirrors_list", "name_key", "pending", "private", "failure_count", "last_success_at"),
    Index("ix_mirrors_size", "repository_bytes", "id"),
    Index("ix_mirrors_synced", "last_success_at", "id", "pending", "private"),
    partial_index("ix_mirrors_pending", "name_key", where="pending"),
    partial_index("ix_mirrors_private", "private", where="private"),
    partial_index("ix_mirrors_failing", "failure_count", "id", where="last_error IS NOT NULL"),
    partial_index(
        "ix_mirrors_on_demand",
        "created_at",
        "pending",
        "repository_bytes",
        "last_demand_at",
        where="last_demand_at IS NOT NULL",
    ),
    partial_index("ix_mirrors_warned", "id", where="warning IS NOT NULL"),
    sqlite_autoincrement=True,  # an id names folders on disk, so it is never used twice
)

bitmap_states = Table(
    "bitmap_states",
    metadata,
    mirror_id_column(),
    Column("due_at", BigInteger, index=True),
    *attempt_columns(),
)

aliases = Table(
    "aliases",
    metadata,
    Column("key", Text, primary_key=True),  # folded, and never equal to a mirror's `name_key`
    Column("name", Text, nullable=False),
    mirror_id_column(primary_key=False),
    Column("is_learned", Boolean, nullable=False),  # the upstream's true name, which nobody typed
    Index("ix_aliases_mirror", "mirror_id"),
)

# Other addresses at which an upstream is, or once was, on its host.
other_places = Table(
    "other_places",
    metadata,
    mirror_id_column(),
    Column("key", Text, primary_key=True, index=True),  # as `mirrors.upstream_key`
)

branches = Table(
    "branches",
    metadata,
    mirror_id_column(),
    Column("name", Name, primary_key=True),
    *_commit_columns(optional=False),
    Column("shared", Integer, nullable=False),
    Column("ahead", Integer, nullable=False),
    Column("has_earlier_tips", Boolean, nullable=False, server_default=false()),
    # Covers every filter of the branches page, so only the rows shown are read in full.
    Index("ix_branches_date", "mirror_id", "committed_at", "name", "search_name", "search_author"),
)

tags = Table(
    "tags",
    metadata,
    mirror_id_column(),
    Column("name", Name, primary_key=True),
    Column("object_id", Text, nullable=False),
    *_commit_columns(optional=True),
    Column("message", Text, nullable=False),
    Column("updated_at", BigInteger, nullable=False),
    Column("moved_at", BigInteger),
    # Set while the tag is frozen and the upstream's differs: since when, and where that points.
    Column("drifted_at", BigInteger),
    Column("drifted_to", Text),
    Column("version_key", LargeBinary, nullable=False),
    Index("ix_tags_date", "mirror_id", "updated_at", "version_key", "name"),
    Index("ix_tags_version", "mirror_id", "version_key", "name"),
)

syncs = Table(
    "syncs",
    metadata,
    Column("id", Integer, primary_key=True),
    mirror_id_column(primary_key=False),
    Column("at", BigInteger, nullable=False),
    Column("first", Boolean, nullable=False),
    Column("created", Integer, nullable=False),
    Column("advanced", Integer, nullable=False),
    Column("rewritten", Integer, nullable=False),
    Column("deleted", Integer, nullable=False),
    Index("ix_syncs_mirror", "mirror_id", "id"),
    sqlite_autoincrement=True,
)

ref_changes = Table(
    "ref_changes",
    metadata,
    Column("sync_id", Integer, ForeignKey("syncs.id", ondelete="CASCADE"), primary_key=True),
    Column("ref", Name, primary_key=True),
    mirror_id_column(primary_key=False),
    Column("action", Text, nullable=False),
    Column("old_id", Text),
    Column("new_id", Text),
    Column("frozen", Boolean, nullable=False, server_default=false()),
    Column("excluded", Boolean, nullable=False, server_default=false()),
    Column("new_commit_id", Text),
    *_commit_columns(optional=True),
    Column("at", BigInteger, nullable=False),
    Index("ix_ref_changes_action", "mirror_id", "action", "at", "ref"),
    Index("ix_ref_changes_ref", "mirror_id", "ref"),
    Index(
        "ix_ref_changes_lost_tags",
        "sync_id",
        sqlite_where=IS_LOST_TAG["sqlite"],
        postgresql_where=IS_LOST_TAG["postgresql"],
    ),
)

kept_tips = Table(
    "kept_tips",
    metadata,
    mirror_id_column(),
    Column("object_id", Text, primary_key=True),
    Column("kept_at", BigInteger, nullable=False),
)

checksums = Table(
    "checksums",
    metadata,
    mirror_id_column(),
    Column("key", Text, primary_key=True),
    Column("commit_id", Text, nullable=False),
    Column("file_name", Name, nullable=False),
    Column("first_sha256", Text, nullable=False),
    Column("first_built_at", BigInteger, nullable=False),
    Column("sha256", Text, nullable=False),
    Column("size", BigInteger, nullable=False),
    Column("kept", Boolean, nullable=False, server_default=false()),
    Column("provisional", Boolean, nullable=False, server_default=false()),
    Index("ix_checksums_sha256", "mirror_id", "sha256"),
    Index("ix_checksums_first_sha256", "mirror_id", "first_sha256"),
    partial_index("ix_checksums_changed", "mirror_id", where="sha256 != first_sha256"),
)

# The commits of other mirrors that are in an archive, so that `forge forget` can find it.
archive_parts = Table(
    "archive_parts",
    metadata,
    mirror_id_column(),
    Column("key", Text, primary_key=True),
    Column("commit_id", Text, primary_key=True, index=True),
)

kept_files = Table(
    "kept_files",
    metadata,
    mirror_id_column(),
    Column("holder", Text, primary_key=True, index=True),
    Column("sha256", Text, primary_key=True, index=True),
    Column("size", BigInteger, nullable=False),
    Column("name", Name, nullable=False),
    Column("is_held", Boolean, nullable=False),
)

pins = Table(
    "pins",
    metadata,
    mirror_id_column(),
    Column("key", Text, primary_key=True),  # a hash of the address below the mirror
    Column("url_key", Text, nullable=False, index=True),
    Column("url", Text, nullable=False),
    Column("sha256", Text, nullable=False),
    Column("sha512", Text, nullable=False),
    Column("size", BigInteger, nullable=False),
    Column("file_name", Name, nullable=False),
    Column("content_type", Text, nullable=False),
    Column("origin", Text, nullable=False),
    Column("commit_ids", JSON, nullable=False),
    Column("pinned_at", BigInteger, nullable=False),
)

served_patches = Table(
    "served_patches",
    metadata,
    mirror_id_column(),
    Column("key", Text, primary_key=True),  # a hash of the address below the mirror
    Column("sha256", Text, primary_key=True),
    Column("recipe", Text, nullable=False),  # a `Patch`, as JSON
)

forgotten_commits = Table(
    "forgotten_commits", metadata, mirror_id_column(), Column("id_hash", Text, primary_key=True)
)

tokens = Table(
    "tokens",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("name", Text, nullable=False, unique=True),
    Column("sha256", Text, nullable=False, unique=True),
    Column("all_mirrors", Boolean, nullable=False),
    Column("created_at", BigInteger, nullable=False),
    sqlite_autoincrement=True,
)

token_mirrors = Table(
    "token_mirrors",
    metadata,
    Column("token_id", Integer, ForeignKey("tokens.id", ondelete="CASCADE"), primary_key=True),
    mirror_id_column(),
)

api_budgets = Table(
    "api_budgets",
    metadata,
    Column("key", Text, primary_key=True),  # a hash of a host and a token
    Column("resource", Text, primary_key=True),
    Column("allowance", BigInteger, nullable=False),
    Column("remaining", BigInteger, nullable=False),
    Column("resets_at", BigInteger, nullable=False),
    Column("paused_until", BigInteger, nullable=False),
    Column("blind_pauses", BigInteger, nullable=False),
)

misses = Table(
    "misses",
    metadata,
    Column("key", Text, primary_key=True),  # a hash of the reason, the mirror and the address
    Column("address", Text, nullable=False),
    Column("reason", Text, nullable=False),
    Column("repository", Text, nullable=False),
    # The mirror, if one was found. As a `mirror_id`, it would make backups skip the other rows.
    Column("found_id", Integer),
    # By these a mirror that is added later is recognised: `repository` folded, the same without
    # its host, and as `mirrors.upstream_key`.
    Column("name_key", Text, nullable=False),
    Column("path_key", Text, nullable=False),
    Column("place_key", Text),
    Column("requests", BigInteger, nullable=False),
    Column("first_at", BigInteger, nullable=False),
    Column("last_at", BigInteger, nullable=False),
)
