"""The part of the schema that holds releases."""

from sqlalchemy import BigInteger, Boolean, Column, Index, Table

from forge.db.tables import attempt_columns, metadata, mirror_id_column, partial_index
from forge.db.types import Integer, Name, Text

releases = Table(
    "releases",
    metadata,
    mirror_id_column(),
    Column("tag", Name, primary_key=True),
    Column("host_id", BigInteger, nullable=False),
    Column("created_at", BigInteger, nullable=False),
    Column("published_at", BigInteger, nullable=False),
    Column("commit_id", Text),
    Column("is_prerelease", Boolean, nullable=False),
    Column("is_latest", Boolean, nullable=False, default=False),
    Column("was_latest", Boolean, nullable=False, default=False),  # now, or at any earlier time
    Column("deleted_at", BigInteger),
    Column("target", Text, nullable=False),
    Column("author", Text, nullable=False),
    Column("title", Text, nullable=False),
    Column("notes", Text, nullable=False),
    Index("ix_releases_published", "mirror_id", "published_at", "host_id"),
    Index("ix_releases_latest", "mirror_id", "is_latest"),
)

assets = Table(
    "assets",
    metadata,
    mirror_id_column(),
    Column("id", Integer, primary_key=True, autoincrement=False),
    Column("tag", Name, nullable=False),
    Column("name", Name, nullable=False),
    Column("path", Name, nullable=False),
    Column("place", Name, nullable=False),
    Column("url", Text, nullable=False),
    Column("host_id", BigInteger, nullable=False),
    Column("link_type", Text, nullable=False),
    Column("is_external", Boolean, nullable=False),
    Column("is_pinned", Boolean, nullable=False),
    Column("label", Text, nullable=False),
    Column("content_type", Text, nullable=False),
    Column("size", BigInteger),
    Column("stated_sha256", Text),
    Column("created_at", BigInteger, nullable=False),
    Column("updated_at", BigInteger, nullable=False),
    Column("commit_id", Text),
    Column("sha256", Text),
    Column("held_at", BigInteger),
    Column("gone_at", BigInteger),
    Index("ix_assets_tag", "mirror_id", "tag"),
    Index("ix_assets_place", "mirror_id", "place"),
    Index("ix_assets_host_id", "mirror_id", "host_id"),
    partial_index("ix_assets_gone", "gone_at", "mirror_id", "id", where="gone_at IS NOT NULL"),
)

# A row lasts from the wish for an asset until the asset is held. See `records.releases.Fetch`.
asset_fetches = Table(
    "asset_fetches",
    metadata,
    mirror_id_column(),
    Column("asset_id", Integer, primary_key=True, autoincrement=False),
    Column("wished_at", BigInteger, index=True),
    Column("ahead_at", BigInteger, index=True),
    Column("wait_until", BigInteger),
    Column("failures", Integer, nullable=False, default=0),
    Column("cause", Text),
    Column("error", Text),
    *attempt_columns(),
    partial_index("ix_asset_fetches_failing", "mirror_id", where="error IS NOT NULL"),
)

release_states = Table(
    "release_states",
    metadata,
    mirror_id_column(),
    Column("bookmark", Text),  # what the last import saw, for conditional requests
    Column("last_asset_id", Integer, nullable=False, default=0),  # an id is never used twice
    Column("next_import_at", BigInteger, index=True),
    Column("imported_at", BigInteger),
    Column("paused_until", BigInteger),
    Column("import_error", Text),
    Column("import_cause", Text),
    *attempt_columns(),
    partial_index("ix_release_states_failing", "mirror_id", where="import_error IS NOT NULL"),
)
