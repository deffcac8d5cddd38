"""The kinds of item in an export, with the columns that each carries.

This is format 1, which every later release must read. So a column that is renamed needs its old
name translated on the way in, and a new one needs a default. What can be worked out from the
repository is not listed, nor is anything about logins, tokens or scheduled work.
"""

from dataclasses import dataclass
from typing import NamedTuple

from sqlalchemy import Table

from forge.db import tables
from forge.db.pulls import tables as pull_tables
from forge.db.releases import tables as release_tables
from forge.records.exports import Item, key_hash
from forge.records.refs import HEADS, KEPT, TAGS


@dataclass(frozen=True, eq=False)
class Kind:
    table: Table
    key: list[str]
    columns: list[str]  # the key's too
    parts: dict[Table, list[str]]  # the columns of other tables' rows that belong to an item

    @property
    def link(self) -> str:
        """The column by which its parts name an item."""
        return "sync_id" if self.table is tables.syncs else self.key[0]


def _kind(table: Table, key: str, others: str, parts: dict[Table, str] | None = None) -> Kind:
    split = {part: names.split() for part, names in (parts or {}).items()}
    return Kind(table, key.split(), [*key.split(), *others.split()], split)


MIRROR, BRANCH, TAG, KEPT_TIP, SYNC, PULL = "mirror", "branch", "tag", "kept_tip", "sync", "pull"
CHECKSUM, PIN, RELEASE, ASSET, FILE = "checksum", "pin", "release", "asset", "file"
ALIAS, PLACE, FORGOTTEN = "alias", "place", "forgotten"

SHALLOW = "shallow"  # of a mirror: the commits whose parents its upstream has not sent
NTH = "nth"  # of a sync: its place among those of the same second, since its id is the site's own

# In the order of an export's lines.
KINDS = {
    MIRROR: _kind(
        tables.mirrors,
        "",
        "name upstream description private branch_filter tag_filter freeze_tags pulls releases"
        " submodules lfs api api_url archive_name true_name upstream_id upstream_description"
        " host_kind web_url default_branch warning",
    ),
    BRANCH: _kind(tables.branches, "name", "commit_id has_earlier_tips"),
    TAG: _kind(tables.tags, "name", "object_id moved_at drifted_at drifted_to"),
    KEPT_TIP: _kind(tables.kept_tips, "object_id", "kept_at"),
    FORGOTTEN: _kind(tables.forgotten_commits, "id_hash", ""),
    SYNC: _kind(
        tables.syncs,
        f"at {NTH}",
        "first created advanced rewritten deleted",
        {
            tables.ref_changes: "ref at action old_id new_id new_commit_id frozen excluded"
            " commit_id subject author authored_at committed_at omits search_name search_author"
        },
    ),
    ALIAS: _kind(tables.aliases, "key", "name is_learned"),
    PLACE: _kind(tables.other_places, "key", ""),
    CHECKSUM: _kind(
        tables.checksums,
        "key",
        "commit_id file_name first_built_at sha256 size kept provisional",
        {tables.archive_parts: "commit_id"},
    ),
    "patch": _kind(tables.served_patches, "key sha256", "recipe"),
    PIN: _kind(
        tables.pins,
        "key",
        "url sha256 sha512 size file_name content_type origin commit_ids pinned_at",
    ),
    RELEASE: _kind(
        release_tables.releases,
        "tag",
        "host_id created_at published_at commit_id is_prerelease is_latest was_latest deleted_at"
        " target author title notes",
    ),
    ASSET: _kind(
        release_tables.assets,
        "id",
        "tag name path place url host_id link_type is_external is_pinned label content_type size"
        " stated_sha256 created_at updated_at commit_id sha256 held_at gone_at",
    ),
    FILE: _kind(tables.kept_files, "holder sha256", "size name"),
    PULL: _kind(
        pull_tables.pulls,
        "number",
        "state title author created_at updated_at ended_at search_text search_author ref head_id"
        " is_dropped landed_by landed_after rewrites is_imported is_withdrawn is_draft"
        " comment_count labels source_branch target_branch is_from_fork",
        {
            pull_tables.pull_texts: "details conversation",
            pull_tables.pull_labels: "key state updated_at",
            pull_tables.pull_facts: "kind value",
        },
    ),
}


class Ref(NamedTuple):
    name: str
    tip: str


def key_of(item: Item) -> bytes:
    return key_hash(item.kind, (item.row[name] for name in KINDS[item.kind].key))


def ref_of(item: Item) -> Ref | None:
    """The ref that the item stands for, if any."""
    row = item.row
    if item.kind == BRANCH:
        return Ref(HEADS + row["name"], row["commit_id"])
    if item.kind == TAG:
        return Ref(TAGS + row["name"], row["object_id"])
    if item.kind == KEPT_TIP:
        return Ref(KEPT + row["object_id"], row["object_id"])
    if item.kind == PULL and row["head_id"]:
        return Ref(row["ref"], row["head_id"])
    return None
