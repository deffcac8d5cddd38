"""Format 4. Each function that `upgrade` calls changes one subject."""

import json
import re
import unicodedata
from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"

_TEXT = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")
_INTEGER = sa.Integer().with_variant(sa.BigInteger(), "postgresql")


def upgrade() -> None:
    _index_pulls_for_search()
    _index_pull_facts()
    _track_refused_parts()
    _drop_unproven_merges()
    _track_attempts()
    _add_generations_and_warnings()
    _split_addresses()
    _share_rate_limits()
    _keep_files_and_pins()
    _add_other_names()
    _freeze_tags()
    _explain_ref_changes()
    _add_releases()
    _add_assets()
    _schedule_releases()
    _record_served_patches()
    _describe_and_list_mirrors()
    _schedule_bitmaps()
    _join_archives()
    _follow_submodules()
    _index_lfs_objects()
    _record_misses()
    _follow_owners()
    _index_for_status()
    _mirror_on_demand()
    _import_exports()
    _index_for_many_mirrors()


def _mirror_key() -> sa.Column[int]:
    owner = sa.ForeignKey("mirrors.id", ondelete="CASCADE")
    return sa.Column("mirror_id", _INTEGER, owner, primary_key=True, nullable=False)


def _columns(kind: Any, names: str, *, nullable: bool = False) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind, nullable=nullable) for name in names.split()]


def _flag(name: str) -> sa.Column[bool]:
    return sa.Column(name, sa.Boolean, nullable=False, server_default=sa.false())


def _attempt_columns() -> list[sa.Column[Any]]:
    """For a table of scheduled work, which also needs `held_until` and an index of `is_running`."""
    return [
        _flag("is_running"),
        sa.Column("cut_offs", _INTEGER, nullable=False, server_default="0"),
    ]


def _index_each(table: str, names: str) -> None:
    for name in names.split():
        op.create_index(f"ix_{table}_{name}", table, [name])


def _folded(text: str) -> str:
    """`base.text.fold`, as it is in format 4."""
    controls = "[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ufffe\uffff]"
    return unicodedata.normalize("NFKC", re.sub(controls, "\ufffd", text)).casefold()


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


def _index_pull_facts() -> None:
    op.add_column("pulls", sa.Column("ended_at", sa.BigInteger))
    table = op.create_table(
        "pull_facts",
        _mirror_key(),
        sa.Column("number", _INTEGER, primary_key=True, autoincrement=False),
        sa.Column("kind", _TEXT, primary_key=True),
        sa.Column("value", _TEXT, primary_key=True),
    )
    connection = op.get_bind()
    read = sa.text(
        "SELECT mirror_id, number, details, conversation FROM pull_texts"
        " WHERE (mirror_id, number) > (:mirror_id, :number) ORDER BY mirror_id, number LIMIT 200"
    )
    end = sa.text(
        "UPDATE pulls SET ended_at = :at WHERE mirror_id = :mirror_id AND number = :number"
    )
    key = {"mirror_id": 0, "number": 0}
    while batch := connection.execute(read, key).all():
        ends, rows = [], []
        for mirror_id, number, details_text, conversation_text in batch:
            key, details = {"mirror_id": mirror_id, "number": number}, json.loads(details_text)
            facts = _pull_facts(details, json.loads(conversation_text or "{}"))
            distinct = {(kind, _folded(value)[:200]) for kind, value in facts if value}
            rows += [{**key, "kind": kind, "value": value} for kind, value in distinct]
            ends.append({**key, "at": details.get("ended_at")})
        connection.execute(end, ends)
        if rows:
            connection.execute(table.insert(), rows)
    op.create_index("ix_pull_facts_value", "pull_facts", ["mirror_id", "kind", "value", "number"])
    columns = "mirror_id, state, is_draft, comment_count, ended_at, number, updated_at"
    op.execute(f"CREATE INDEX ix_pulls_progress ON pulls ({columns})")


def _pull_facts(details: dict[str, Any], said: dict[str, Any]) -> Iterator[tuple[str, str]]:
    """The rules of `db/pulls/facts.py`, as they are in format 4."""
    yield "milestone", details.get("milestone", "")
    yield from (("assignee", user["login"]) for user in details.get("assignees", ()))
    yield from (("review-requested", user["login"]) for user in details.get("reviewers", ()))
    if details.get("state") == "merged":
        yield "merged-by", (details.get("ended_by") or {}).get("login", "")
        yield from (("commit", details.get(name, "")) for name in ("merge_id", "squash_id"))
    for group in (said, *said.get("threads", ())):
        yield from (("commenter", each["author"]["login"]) for each in group.get("comments", ()))
    verdicts = {}
    for review in sorted(said.get("reviews", ()), key=lambda each: each["comment"]["at"]):
        login = review["comment"]["author"]["login"]
        yield "reviewed-by", login
        yield "commenter", login if review["comment"]["body"] else ""
        if review["verdict"] != "commented":
            verdicts[login] = review["verdict"]
    yield from (("approved-by", who) for who, verdict in verdicts.items() if verdict == "approved")
    worst_first = "changes_requested", "approved"
    yield "review", next((each for each in worst_first if each in verdicts.values()), "")
    outcomes = {check["outcome"] for check in said.get("checks", ())}
    yield "status", next((each for each in ("failed", "running", "passed") if each in outcomes), "")


def _track_refused_parts() -> None:
    op.create_table(
        "pull_refusals",
        _mirror_key(),
        sa.Column("number", _INTEGER, primary_key=True, autoincrement=False),
        sa.Column("part", _TEXT, primary_key=True),
        *_columns(_TEXT, "path message"),
        sa.Column("status", _INTEGER, nullable=False),
        sa.Column("is_failure", sa.Boolean, nullable=False),
        sa.Column("turn", sa.BigInteger, nullable=False),
    )
    op.create_index("ix_pull_refusals_turn", "pull_refusals", ["mirror_id", "turn"])


def _drop_unproven_merges() -> None:
    """A head that was first seen among the default branch's own commits proves no merge."""
    connection = op.get_bind()
    unproven = "NOT is_imported AND landed_by = head_id AND landed_after IS NULL"
    affected = sa.text(f"SELECT DISTINCT mirror_id FROM pulls WHERE {unproven}")
    mirror_ids = connection.scalars(affected).all()
    op.execute(f"UPDATE pulls SET state = 'unknown' WHERE {unproven}")
    count = sa.text("SELECT state, count(*) FROM pulls WHERE mirror_id = :id GROUP BY state")
    store = sa.text("UPDATE pull_states SET counts = :counts WHERE mirror_id = :id")
    for mirror_id in mirror_ids:
        counts = {row[0]: row[1] for row in connection.execute(count, {"id": mirror_id})}
        connection.execute(store, {"id": mirror_id, "counts": json.dumps(counts)})


def _track_attempts() -> None:
    for table in ("mirrors", "pull_states"):
        for column in (*_attempt_columns(), sa.Column("held_until", sa.BigInteger)):
            op.add_column(table, column)
        _index_each(table, "is_running")


def _add_generations_and_warnings() -> None:
    op.add_column("mirrors", sa.Column("generation", _INTEGER, nullable=False, server_default="0"))
    op.add_column("mirrors", sa.Column("warning", _TEXT))
    op.add_column("checksums", _flag("kept"))
    op.add_column("checksums", _flag("provisional"))


def _split_addresses() -> None:
    for part in ("kind", "host", "key"):
        column = sa.Column(f"upstream_{part}", _TEXT, nullable=False, server_default="")
        op.add_column("mirrors", column)
    op.add_column("mirrors", sa.Column("upstream_path", sa.LargeBinary))
    fill = sa.text(
        "UPDATE mirrors SET upstream_kind = :kind, upstream_host = :host, upstream_path = :path,"
        " upstream_key = :key WHERE id = :id"
    )
    connection = op.get_bind()
    for mirror_id, url in connection.execute(sa.text("SELECT id, upstream FROM mirrors")).all():
        connection.execute(fill, {"id": mirror_id, **parts_of(bytes(url))})
    _index_each("mirrors", "upstream_key")


def parts_of(raw_url: bytes) -> dict[str, object]:
    """`split_address` as in format 4, copied because a migration must not change with forge."""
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
    key = _folded(place)[:500]
    return {"kind": kind, "host": host, "path": raw_path, "key": key}


def _share_rate_limits() -> None:
    op.create_table(
        "api_budgets",
        sa.Column("key", _TEXT, primary_key=True),
        sa.Column("resource", _TEXT, primary_key=True),
        *_columns(sa.BigInteger, "allowance remaining resets_at paused_until blind_pauses"),
    )
    op.add_column(
        "pull_states", sa.Column("last_turn_at", sa.BigInteger, nullable=False, server_default="0")
    )


def _keep_files_and_pins() -> None:
    """`store/adoption.py` fills `kept_files` from the archives that earlier formats kept."""
    op.create_table(
        "kept_files",
        _mirror_key(),
        sa.Column("holder", _TEXT, primary_key=True, index=True),
        sa.Column("sha256", _TEXT, primary_key=True, index=True),
        sa.Column("size", sa.BigInteger, nullable=False),
        sa.Column("name", sa.LargeBinary, nullable=False),
        sa.Column("is_held", sa.Boolean, nullable=False),
    )
    op.create_table(
        "pins",
        _mirror_key(),
        sa.Column("key", _TEXT, primary_key=True),
        sa.Column("url_key", _TEXT, nullable=False, index=True),
        sa.Column("url", _TEXT, nullable=False),
        sa.Column("sha256", _TEXT, nullable=False),
        sa.Column("sha512", _TEXT, nullable=False),
        sa.Column("size", sa.BigInteger, nullable=False),
        sa.Column("file_name", sa.LargeBinary, nullable=False),
        sa.Column("content_type", _TEXT, nullable=False),
        sa.Column("origin", _TEXT, nullable=False),
        sa.Column("commit_ids", sa.JSON, nullable=False),
        sa.Column("pinned_at", sa.BigInteger, nullable=False),
    )
    op.create_table(
        "forgotten_commits", _mirror_key(), sa.Column("id_hash", _TEXT, primary_key=True)
    )
    op.add_column("mirrors", _flag("has_pins"))
    for column in ("sha256", "first_sha256"):
        op.create_index(f"ix_checksums_{column}", "checksums", ["mirror_id", column])


def _add_other_names() -> None:
    """Existing mirrors go on making their archives from their names, so no bytes change."""
    for column in (
        sa.Column("archive_name", _TEXT, nullable=False, server_default=""),
        _flag("awaits_true_name"),
        sa.Column("true_name", _TEXT),
        sa.Column("next_name_check_at", sa.BigInteger, nullable=False, server_default="0"),
        sa.Column("upstream_id", sa.BigInteger),
    ):
        op.add_column("mirrors", column)
    op.execute("UPDATE mirrors SET archive_name = name")
    _index_each("mirrors", "upstream_id")
    op.create_table(
        "aliases",
        sa.Column("key", _TEXT, primary_key=True),
        sa.Column("name", _TEXT, nullable=False),
        sa.Column(
            "mirror_id", _INTEGER, sa.ForeignKey("mirrors.id", ondelete="CASCADE"), nullable=False
        ),
        sa.Column("is_learned", sa.Boolean, nullable=False),
    )
    op.create_index("ix_aliases_mirror", "aliases", ["mirror_id"])
    op.create_table("other_places", _mirror_key(), sa.Column("key", _TEXT, primary_key=True))
    _index_each("other_places", "key")


def _freeze_tags() -> None:
    op.add_column("mirrors", _flag("freeze_tags"))
    op.add_column("ref_changes", _flag("frozen"))
    op.add_column("tags", sa.Column("drifted_at", sa.BigInteger))
    op.add_column("tags", sa.Column("drifted_to", _TEXT))


def _explain_ref_changes() -> None:
    """Fills in what the existing rows can tell. They do not say which refs a filter excluded."""
    op.add_column("branches", _flag("has_earlier_tips"))
    op.add_column("ref_changes", _flag("excluded"))
    op.add_column("ref_changes", sa.Column("new_commit_id", _TEXT))
    mark_branches = sa.text(
        "UPDATE branches SET has_earlier_tips = true WHERE (mirror_id, name) IN"
        " (SELECT mirror_id, substr(ref, 12) FROM ref_changes"
        " WHERE old_id IS NOT NULL AND substr(ref, 1, 11) = :prefix)"
    )
    # A tag's new target is either its present one, or the old target of a later change.
    find_commits = sa.text(
        "UPDATE ref_changes SET new_commit_id = coalesce("
        " (SELECT commit_id FROM tags WHERE tags.mirror_id = ref_changes.mirror_id"
        " AND name = substr(ref_changes.ref, 11) AND object_id = ref_changes.new_id),"
        " (SELECT max(later.commit_id) FROM ref_changes later"
        " WHERE later.mirror_id = ref_changes.mirror_id AND later.ref = ref_changes.ref"
        " AND later.old_id = ref_changes.new_id))"
        " WHERE action = 'rewritten' AND substr(ref, 1, 10) = :prefix"
    )
    op.get_bind().execute(mark_branches, {"prefix": b"refs/heads/"})
    op.get_bind().execute(find_commits, {"prefix": b"refs/tags/"})


def _add_releases() -> None:
    for column in (
        _flag("releases"),
        sa.Column("asset_filter", sa.JSON, nullable=False, server_default="[]"),
        sa.Column("release_count", _INTEGER, nullable=False, server_default="0"),
    ):
        op.add_column("mirrors", column)
    op.create_table(
        "releases",
        _mirror_key(),
        sa.Column("tag", sa.LargeBinary, primary_key=True),
        *_columns(sa.BigInteger, "host_id created_at published_at"),
        sa.Column("commit_id", _TEXT),
        *_columns(sa.Boolean, "is_prerelease is_latest was_latest"),
        sa.Column("deleted_at", sa.BigInteger),
        *_columns(_TEXT, "target author title notes"),
    )
    op.create_index("ix_releases_published", "releases", ["mirror_id", "published_at", "host_id"])
    op.create_index("ix_releases_latest", "releases", ["mirror_id", "is_latest"])


def _add_assets() -> None:
    op.create_table(
        "assets",
        _mirror_key(),
        sa.Column("id", _INTEGER, primary_key=True, autoincrement=False),
        *_columns(sa.LargeBinary, "tag name path place"),
        *_columns(_TEXT, "url link_type label content_type"),
        *_columns(sa.BigInteger, "host_id created_at updated_at"),
        *_columns(sa.Boolean, "is_external is_pinned"),
        *_columns(_TEXT, "stated_sha256 commit_id sha256", nullable=True),
        *_columns(sa.BigInteger, "size held_at gone_at", nullable=True),
    )
    for name in ("tag", "place", "host_id"):
        op.create_index(f"ix_assets_{name}", "assets", ["mirror_id", name])


def _schedule_releases() -> None:
    op.create_table(
        "release_states",
        _mirror_key(),
        sa.Column("last_asset_id", _INTEGER, nullable=False),
        *_columns(sa.BigInteger, "next_import_at imported_at paused_until", nullable=True),
        *_columns(_TEXT, "bookmark import_error import_cause", nullable=True),
        *_attempt_columns(),
        sa.Column("held_until", sa.BigInteger),
    )
    op.create_table(
        "asset_fetches",
        _mirror_key(),
        sa.Column("asset_id", _INTEGER, primary_key=True, autoincrement=False),
        sa.Column("failures", _INTEGER, nullable=False),
        *_columns(sa.BigInteger, "wished_at ahead_at wait_until", nullable=True),
        *_columns(_TEXT, "cause error", nullable=True),
        *_attempt_columns(),
        sa.Column("held_until", sa.BigInteger),
    )
    _index_each("release_states", "next_import_at is_running")
    _index_each("asset_fetches", "wished_at ahead_at is_running")


def _record_served_patches() -> None:
    op.create_table(
        "served_patches",
        _mirror_key(),
        sa.Column("key", _TEXT, primary_key=True),
        sa.Column("sha256", _TEXT, primary_key=True),
        sa.Column("recipe", _TEXT, nullable=False),
    )


def _describe_and_list_mirrors() -> None:
    for name in ("upstream_description", "upstream_search_text"):
        op.add_column("mirrors", sa.Column(name, _TEXT, nullable=False, server_default=""))
    columns = ["name_key", "pending", "private", "failure_count", "last_success_at"]
    op.create_index("ix_mirrors_list", "mirrors", columns)


def _schedule_bitmaps() -> None:
    op.create_table(
        "bitmap_states",
        _mirror_key(),
        *_columns(sa.BigInteger, "due_at held_until", nullable=True),
        *_attempt_columns(),
    )
    _index_each("bitmap_states", "due_at is_running")


def _join_archives() -> None:
    """For archives that hold submodules and Git LFS content."""
    op.add_column("mirrors", sa.Column("lfs_url", _TEXT))
    op.add_column("mirrors", _flag("submodules"))
    op.add_column("mirrors", _flag("lfs"))
    op.create_table(
        "archive_parts",
        _mirror_key(),
        sa.Column("key", _TEXT, primary_key=True),
        sa.Column("commit_id", _TEXT, primary_key=True),
    )
    _index_each("archive_parts", "commit_id")


def _follow_submodules() -> None:
    op.create_table(
        "submodule_states",
        _mirror_key(),
        *_columns(sa.BigInteger, "due_at held_until", nullable=True),
        sa.Column("error", _TEXT),
        *_attempt_columns(),
    )
    op.create_table(
        "submodule_layouts",
        _mirror_key(),
        sa.Column("key", _TEXT, primary_key=True),
        *_columns(sa.LargeBinary, "commit_ids links"),
        *_columns(sa.Boolean, "is_current"),
    )
    op.create_table(
        "submodule_links",
        _mirror_key(),
        sa.Column("key", _TEXT, primary_key=True),
        *_columns(sa.JSON, "trail"),
        *_columns(sa.LargeBinary, "base path url children"),
        *_columns(_TEXT, "commit_id stem address add_command detail"),
        *_columns(_TEXT, "objection reason", nullable=True),
        *_columns(sa.Boolean, "is_current"),
        *_columns(_INTEGER, "failures"),
        sa.Column("holder_id", _INTEGER),
        sa.Column("retry_at", sa.BigInteger),
    )
    op.create_table(
        "submodule_mirrors",
        _mirror_key(),
        *_columns(_INTEGER, "parent_id"),
        *_columns(sa.Boolean, "inherits_private inherits_lfs"),
    )
    _index_each("submodule_states", "due_at is_running")
    _index_each("submodule_links", "stem holder_id")


def _index_lfs_objects() -> None:
    op.create_table(
        "lfs_pointers",
        _mirror_key(),
        sa.Column("blob_id", _TEXT, primary_key=True),
        sa.Column("oid", _TEXT, nullable=False),
        sa.Column("size", sa.BigInteger, nullable=False),
    )
    op.create_index("ix_lfs_pointers_oid", "lfs_pointers", ["mirror_id", "oid", "size"])
    op.create_table("lfs_tips", _mirror_key(), sa.Column("object_id", _TEXT, primary_key=True))
    op.create_table(
        "lfs_states", _mirror_key(), *_columns(_TEXT, "index_error plan_digest", nullable=True)
    )
    op.create_table(
        "lfs_fetches",
        _mirror_key(),
        sa.Column("oid", _TEXT, primary_key=True),
        sa.Column("size", sa.BigInteger, primary_key=True, autoincrement=False),
        *_columns(sa.BigInteger, "wished_at ahead_at held_until", nullable=True),
        sa.Column("failures", _INTEGER, nullable=False),
        *_columns(_TEXT, "cause error", nullable=True),
    )
    for name in ("wished_at", "size"):
        op.create_index(f"ix_lfs_fetches_{name}", "lfs_fetches", ["mirror_id", name])
    op.create_table(
        "lfs_jobs",
        _mirror_key(),
        sa.Column("part", _TEXT, primary_key=True),
        *_columns(sa.BigInteger, "due_at wait_until held_until", nullable=True),
        *_attempt_columns(),
    )
    _index_each("lfs_jobs", "due_at is_running")


def _record_misses() -> None:
    op.create_table(
        "misses",
        sa.Column("key", _TEXT, primary_key=True),
        *_columns(_TEXT, "address reason repository"),
        sa.Column("found_id", _INTEGER),
        *_columns(_TEXT, "name_key path_key"),
        sa.Column("place_key", _TEXT),
        *_columns(sa.BigInteger, "requests first_at last_at"),
    )


def _follow_owners() -> None:
    op.create_table(
        "owners",
        sa.Column("key", _TEXT, primary_key=True),
        *_columns(_TEXT, "url api"),
        *_columns(sa.JSON, "include exclude inherited"),
        *_columns(sa.Boolean, "forks archived is_declared"),
        *_columns(sa.BigInteger, "due_at listed_at held_until", nullable=True),
        *_columns(_INTEGER, "failures"),
        sa.Column("error", _TEXT),
        *_attempt_columns(),
    )
    _index_each("owners", "is_running")
    owner = sa.ForeignKey("owners.key", ondelete="CASCADE")
    op.create_table(
        "owner_repositories",
        sa.Column("owner_key", _TEXT, owner, primary_key=True),
        sa.Column("host_id", sa.BigInteger, primary_key=True, autoincrement=False),
        *_columns(_TEXT, "path"),
        *_columns(sa.Boolean, "is_private is_removed"),
        sa.Column("holder_id", _INTEGER),
        sa.Column("vanished_at", sa.BigInteger),
        sa.Column("error", _TEXT),
    )
    _index_each("owner_repositories", "holder_id")
    op.execute(
        "CREATE INDEX ix_owner_repositories_vanished ON owner_repositories (vanished_at, holder_id)"
        " WHERE vanished_at IS NOT NULL"
    )


def _index_for_status() -> None:
    op.add_column("mirrors", sa.Column("repository_bytes", sa.BigInteger))
    op.create_index("ix_mirrors_size", "mirrors", ["repository_bytes", "id"])
    prefix = "substr(ref, 1, 10)"
    if op.get_bind().dialect.name == "sqlite":  # where bytes never equal a text
        prefix = f"CAST({prefix} AS TEXT)"
    lost_tag = f"action IN ('rewritten', 'deleted') AND {prefix} = 'refs/tags/'"
    either = "heads_error IS NOT NULL OR import_error IS NOT NULL"
    for table, name, columns, condition in (
        ("mirrors", "failing", "failure_count, id", "last_error IS NOT NULL"),
        ("mirrors", "warned", "id", "warning IS NOT NULL"),
        ("ref_changes", "lost_tags", "sync_id", lost_tag),
        ("checksums", "changed", "mirror_id", "sha256 != first_sha256"),
        ("pull_states", "failing", "mirror_id", either),
        ("release_states", "failing", "mirror_id", "import_error IS NOT NULL"),
        ("assets", "gone", "gone_at, mirror_id, id", "gone_at IS NOT NULL"),
        ("asset_fetches", "failing", "mirror_id", "error IS NOT NULL"),
        ("submodule_states", "failing", "mirror_id", "error IS NOT NULL"),
        ("submodule_links", "gaps", "mirror_id", "reason IS NOT NULL"),
        ("lfs_states", "failing", "mirror_id", "index_error IS NOT NULL"),
        ("lfs_fetches", "failing", "mirror_id", "error IS NOT NULL"),
    ):
        op.execute(f"CREATE INDEX ix_{table}_{name} ON {table} ({columns}) WHERE {condition}")


def _mirror_on_demand() -> None:
    op.add_column("mirrors", sa.Column("last_demand_at", sa.BigInteger))
    op.execute(
        "CREATE INDEX ix_mirrors_on_demand ON mirrors"
        " (created_at, pending, repository_bytes, last_demand_at) WHERE last_demand_at IS NOT NULL"
    )
    op.create_table(
        "demands",
        sa.Column("key", _TEXT, primary_key=True),
        sa.Column("mirror_id", _INTEGER, sa.ForeignKey("mirrors.id", ondelete="CASCADE")),
        *_columns(_TEXT, "want lane origin"),
        *_columns(sa.LargeBinary, "subject"),
        *_columns(sa.JSON, "sources"),
        *_columns(sa.BigInteger, "wished_at expires_at held_until", nullable=True),
        *_columns(sa.Boolean, "has_answer met_silence"),
        sa.Column("ending", _TEXT),
        *_columns(_INTEGER, "runs"),
        *_attempt_columns(),
    )
    _index_each("demands", "mirror_id wished_at expires_at met_silence is_running")
    op.create_table("invitations", _mirror_key(), sa.Column("key", _TEXT, primary_key=True))
    _index_each("invitations", "key")


def _import_exports() -> None:
    op.add_column("mirrors", sa.Column("imported_at", sa.BigInteger))
    op.create_table(
        "receipts",
        _mirror_key(),
        *_columns(_TEXT, "source_id source_name digest"),
        *_columns(sa.BigInteger, "exported_at_ms"),
        *_columns(sa.LargeBinary, "inventory"),
        *_columns(sa.Boolean, "may_hold_forgotten"),
    )
    _index_each("receipts", "source_id")


def _index_for_many_mirrors() -> None:
    op.create_index("ix_mirrors_synced", "mirrors", ["last_success_at", "id", "pending", "private"])
    op.execute("CREATE INDEX ix_mirrors_pending ON mirrors (name_key) WHERE pending")
    op.execute("CREATE INDEX ix_mirrors_private ON mirrors (private) WHERE private")
