"""Reads a mirror's items once, before anything is written: what is new, and what is missing."""

import re
from contextlib import closing
from dataclasses import dataclass, field

from forge.backup.exports.manifest import Entry
from forge.backup.exports.source import Source
from forge.base.errors import ForgeError
from forge.db.exports import kinds
from forge.db.exports.kinds import key_of, ref_of
from forge.git.ref_files import is_valid_ref
from forge.mirror.names import clean_name
from forge.records import exports
from forge.records.exports import Inventory, Item, Row
from forge.upstreams.address import MAX_ADDRESS_CHARS
from forge.upstreams.links import link_of


class GapError(ForgeError):
    """The export builds on something that this site does not have."""

    def __init__(self, source: Source, lacking: str) -> None:
        if since := source.manifest.since:
            cure = "import that first, or else a full export"
            super().__init__(f"{lacking}: this export builds on the export {since}; {cure}")
        else:
            super().__init__(str(source.damaged(lacking)))


@dataclass
class News:
    """What an export has for a mirror, beyond what that mirror was last given."""

    header: Row
    inventory: Inventory = field(default_factory=dict)
    keys: set[bytes] = field(default_factory=set)  # of the items that are new or changed
    refs: list[Item] = field(default_factory=list)  # those of them that are branches or tags
    tips: set[str] = field(default_factory=set)
    commits: set[str] = field(default_factory=set)  # the tips that have to be commits
    files: list[Row] = field(default_factory=list)
    assets: set[tuple[str, str | None]] = field(default_factory=set)  # tags and checksums
    aliases: list[str] = field(default_factory=list)
    has_forgotten: bool = False

    def lists(self, kind: str, *key: object) -> bool:
        """Whether the other site has that item, new or not."""
        return exports.key_hash(kind, key) in self.inventory


def read_header(source: Source, entry: Entry) -> Row:
    """The row of the mirror itself, which is its first item."""
    with closing(source.items(entry)) as items:
        first, _ = next(items, (None, b""))
    if not first or first.kind != kinds.MIRROR:
        raise source.damaged(f"{entry.items_path} does not start with a mirror")
    row = first.row
    for name in filter(None, (row["name"], row["archive_name"], row["true_name"])):
        if clean_name(name) != name:
            raise source.damaged(f"'{name}' cannot be a mirror's name")
    if not (row["name"] and row["archive_name"] and _is_plain(row["upstream"])):
        raise source.damaged(f"{entry.name} lacks a name, or its upstream is no address")
    return row


def _is_plain(upstream: str) -> bool:
    return 0 < len(upstream) <= MAX_ADDRESS_CHARS and not re.search(r"^-|[\x00-\x1f\x7f]", upstream)


def survey(source: Source, entry: Entry, header: Row, had: Inventory) -> News:
    """`had` is the inventory that the mirror was last given."""
    news, sent = News(header), {}
    for item, line_hash in source.items(entry):
        if (key := key_of(item)) in sent:
            raise source.damaged(f"{entry.items_path} has a {item.kind} twice")
        sent[key] = line_hash
        if had.get(key) != line_hash:
            news.keys.add(key)
            _note(source, news, item)
    news.inventory = exports.unpacked(entry.inventory) if entry.inventory else sent
    is_as_listed = sent.items() <= news.inventory.items()
    if not is_as_listed or exports.digest_of(news.inventory) != entry.digest:
        raise source.damaged(f"{entry.items_path} is not what the manifest describes")
    if any(key not in sent and had.get(key) != line for key, line in news.inventory.items()):
        raise GapError(source, "rows are missing")
    return news


def _note(source: Source, news: News, item: Item) -> None:
    if ref := ref_of(item):
        if not is_valid_ref(ref.name):
            raise source.damaged(f"{ref.name!a} is no valid name of a ref")
        news.tips.add(ref.tip)
        if item.kind in (kinds.BRANCH, kinds.PULL):
            news.commits.add(ref.tip)
    if item.kind in (kinds.BRANCH, kinds.TAG):
        news.refs.append(item)
    elif item.kind == kinds.FILE:
        news.files.append(item.row)
    elif item.kind == kinds.ASSET:
        news.assets.add((item.row["tag"], item.row["sha256"]))
    elif item.kind == kinds.ALIAS:
        news.aliases.append(item.row["name"])
    elif item.kind == kinds.FORGOTTEN:
        news.has_forgotten = True
    elif item.kind == kinds.PIN:
        try:
            link_of(item.row["url"])
        except ForgeError as error:
            raise source.damaged(f"a pin's address cannot be used: {error}") from None
