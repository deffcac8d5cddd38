"""Format 4. Each function that `upgrade` calls changes one subject."""

import re
import unicodedata
from urllib.parse import unquote

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    _index_pulls_for_search()
    _track_attempts()
    _track_files_and_gaps()
    _split_addresses()
    _share_rate_limits()
    _keep_files_and_pins()
    _add_other_names()
    _freeze_tags()


def _index_pulls_for_search() -> None:
    """Searches use these indexes in place of the table `pull_blocks`."""
    op.drop_table("pull_blocks")
    op.drop_index("ix_pulls_branch")
    for name, columns in {
        "ix_pulls_text": "state, search_text, number, updated_at",
        "ix_pulls_author": "search_author, state, number, updated_at",
        "ix_pulls_branch": "source_branch, state, number, updated_at",
        "ix_pulls_target": "target_branch, state, number, updated_at",
        "ix_pulls_created": "state, created_at, number, updated_at",
    }.items():
        op.execute(f"CREATE INDEX {name} ON pulls (mirror_id, {columns})")

    is_postgresql = op.get_bind().dialect.name == "postgresql"
    text = 'TEXT COLLATE "C"' if is_postgresql else "TEXT"
    op.execute(f"ALTER TABLE pull_labels ADD COLUMN state {text} NOT NULL DEFAULT ''")
    op.execute("ALTER TABLE pull_labels ADD COLUMN updated_at BIGINT NOT NULL DEFAULT 0")
    op.execute(
        "UPDATE pull_labels SET (state, updated_at) = (SELECT state, updated_at FROM pulls"
        " WHERE pulls.mirror_id = pull_labels.mirror_id AND pulls.number = pull_labels.number)"
    )
    if not is_postgresql:  # PostgreSQL's index leaves out `key`, which may be too long for it
        op.drop_index("ix_pull_labels_key")
        columns = "mirror_id, key, state, number, updated_at"
        op.execute(f"CREATE INDEX ix_pull_labels_key ON pull_labels ({columns})")


def _track_attempts() -> None:
    integer = sa.Integer().with_variant(sa.BigInteger(), "postgresql")
    for table in ("mirrors", "pull_states"):
        op.add_column(
            table, sa.Column("is_running", sa.Boolean, nullable=False, server_default=sa.false())
        )
        op.add_column(table, sa.Column("cut_offs", integer, nullable=False, server_default="0"))
        op.add_column(table, sa.Column("held_until", sa.BigInteger))
        op.create_index(f"ix_{table}_is_running", table, ["is_running"])


def _share_rate_limits() -> None:
    text = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")
    numbers = ("allowance", "remaining", "resets_at", "paused_until", "blind_pauses")
    op.create_table(
        "api_budgets",
        sa.Column("key", text, primary_key=True),
        sa.Column("resource", text, primary_key=True),
        *(sa.Column(name, sa.BigInteger, nullable=False) for name in numbers),
    )
    op.add_column(
        "pull_states", sa.Column("last_turn_at", sa.BigInteger, nullable=False, server_default="0")
    )


def _track_files_and_gaps() -> None:
    integer = sa.Integer().with_variant(sa.BigInteger(), "postgresql")
    text = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")
    op.add_column("mirrors", sa.Column("generation", integer, nullable=False, server_default="0"))
    op.add_column("mirrors", sa.Column("warning", text))
    for name in ("kept", "provisional"):
        column = sa.Column(name, sa.Boolean, nullable=False, server_default=sa.false())
        op.add_column("checksums", column)


def _keep_files_and_pins() -> None:
    """`store/adoption.py` fills `kept_files` from the archives that earlier formats kept."""
    integer = sa.Integer().with_variant(sa.BigInteger(), "postgresql")
    text = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")

    def owner() -> sa.Column[int]:
        mirror = sa.ForeignKey("mirrors.id", ondelete="CASCADE")
        return sa.Column("mirror_id", integer, mirror, primary_key=True)

    op.create_table(
        "kept_files",
        owner(),
        sa.Column("holder", text, primary_key=True, index=True),
        sa.Column("sha256", text, primary_key=True, index=True),
        sa.Column("size", sa.BigInteger, nullable=False),
        sa.Column("name", sa.LargeBinary, nullable=False),
        sa.Column("is_held", sa.Boolean, nullable=False),
    )
    op.create_table(
        "pins",
        owner(),
        sa.Column("key", text, primary_key=True),
        sa.Column("url", text, nullable=False),
        sa.Column("sha256", text, nullable=False),
        sa.Column("sha512", text, nullable=False),
        sa.Column("size", sa.BigInteger, nullable=False),
        sa.Column("file_name", sa.LargeBinary, nullable=False),
        sa.Column("content_type", text, nullable=False),
        sa.Column("origin", text, nullable=False),
        sa.Column("commit_ids", sa.JSON, nullable=False),
        sa.Column("pinned_at", sa.BigInteger, nullable=False),
    )
    op.create_index("ix_checksums_sha256", "checksums", ["mirror_id", "sha256"])


def _add_other_names() -> None:
    """Existing mirrors go on making their archives from their names, so no bytes change."""
    integer = sa.Integer().with_variant(sa.BigInteger(), "postgresql")
    text = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")
    for column in (
        sa.Column("archive_name", text, nullable=False, server_default=""),
        sa.Column("awaits_true_name", sa.Boolean, nullable=False, server_default=sa.false()),
        sa.Column("true_name", text),
        sa.Column("upstream_id", sa.BigInteger),
    ):
        op.add_column("mirrors", column)
    op.execute("UPDATE mirrors SET archive_name = name")
    op.create_index("ix_mirrors_upstream_id", "mirrors", ["upstream_id"])
    op.create_table(
        "aliases",
        sa.Column("key", text, primary_key=True),
        sa.Column("name", text, nullable=False),
        sa.Column(
            "mirror_id", integer, sa.ForeignKey("mirrors.id", ondelete="CASCADE"), nullable=False
        ),
        sa.Column("is_learned", sa.Boolean, nullable=False),
    )
    op.create_index("ix_aliases_mirror", "aliases", ["mirror_id"])
    op.create_table(
        "other_places",
        sa.Column(
            "mirror_id", integer, sa.ForeignKey("mirrors.id", ondelete="CASCADE"), primary_key=True
        ),
        sa.Column("key", text, primary_key=True),
    )
    op.create_index("ix_other_places_key", "other_places", ["key"])


def _freeze_tags() -> None:
    text = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")
    for table, name in (("mirrors", "freeze_tags"), ("ref_changes", "frozen")):
        op.add_column(table, sa.Column(name, sa.Boolean, nullable=False, server_default=sa.false()))
    op.add_column("tags", sa.Column("drifted_at", sa.BigInteger))
    op.add_column("tags", sa.Column("drifted_to", text))


def _split_addresses() -> None:
    text = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")
    for part in ("kind", "host", "key"):
        column = sa.Column(f"upstream_{part}", text, nullable=False, server_default="")
        op.add_column("mirrors", column)
    op.add_column("mirrors", sa.Column("upstream_path", sa.LargeBinary))
    fill = sa.text(
        "UPDATE mirrors SET upstream_kind = :kind, upstream_host = :host, upstream_path = :path,"
        " upstream_key = :key WHERE id = :id"
    )
    connection = op.get_bind()
    for mirror_id, url in connection.execute(sa.text("SELECT id, upstream FROM mirrors")).all():
        connection.execute(fill, {"id": mirror_id, **parts_of(bytes(url))})
    op.create_index("ix_mirrors_upstream_key", "mirrors", ["upstream_key"])


def parts_of(raw_url: bytes) -> dict[str, object]:
    """The rules of format 4, written out because a migration must not change when forge does."""
    url = raw_url.decode("utf-8", "surrogateescape")
    ports = {"https": ":443", "http": ":80", "ssh": ":22", "git": ":9418"}
    kind, host, path = "folder", "", url
    if match := re.fullmatch(r"(?is)(https?|ssh|git|file)://(?:[^/]*@)?([^/]*)(.*)", url):
        scheme, path = match[1].lower(), unquote(match[3], errors="surrogateescape")
        if scheme != "file":
            kind, host = scheme, match[2].removesuffix(ports[scheme]).lower()
    elif match := re.fullmatch(r"(?s)(?:[^@/]*@)?(\[[^/\]]+\]|[^/:]+):(.*)", url):
        kind, host, path = "ssh", match[1].lower(), match[2]
    raw_path = path.strip("/").removesuffix(".git").rstrip("/").encode("utf-8", "surrogateescape")
    place = re.sub(r":\d*$", "", host) + "/" + raw_path.decode("utf-8", "replace")
    controls = "[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ufffe\uffff]"
    key = unicodedata.normalize("NFKC", re.sub(controls, "\ufffd", place)).casefold()[:500]
    return {"kind": kind, "host": host, "path": raw_path, "key": key}
