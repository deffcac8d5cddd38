"""Where the disk went, as far as the database knows."""

from sqlalchemy import Connection, func, select, text

from forge.db import kept_files as kept
from forge.db.engine import is_postgresql
from forge.db.status.lists import Listing, Window
from forge.db.tables import kept_files, mirrors
from forge.records.pages import Page
from forge.records.status import KeptUsage, Size

KINDS_OF_HOLDER = ("asset", "lfs", "archive", "pin")

_SIZE = mirrors.c.repository_bytes
LARGEST_REPOSITORIES = Listing(
    select(mirrors.c.name, _SIZE)
    .where(_SIZE.is_not(None), ~mirrors.c.pending)
    .order_by(_SIZE.desc(), mirrors.c.id.desc()),
    Size._make,
)


def repository_bytes(connection: Connection) -> int:
    return int(connection.scalar(select(func.sum(_SIZE))) or 0)


def count_unmeasured(connection: Connection) -> int:
    """The repositories that have not been synced since sizes were first recorded."""
    return connection.scalar(select(func.count()).where(_SIZE.is_(None), ~mirrors.c.pending)) or 0


def database_bytes(connection: Connection) -> int:
    if is_postgresql(connection):
        return int(connection.scalar(text("SELECT pg_database_size(current_database())")))
    pages, size = (connection.scalar(text(f"PRAGMA page_{each}")) for each in ("count", "size"))
    return int(pages * size)


def has_kept_files_beyond(connection: Connection, count: int) -> bool:
    return connection.scalar(select(kept_files.c.mirror_id).limit(1).offset(count)) is not None


def kept_usage(connection: Connection) -> KeptUsage:
    """Slow on a large site, since it reads the row of every kept file."""
    by_kind = {kind: kept.bytes_held(connection, kind) for kind in KINDS_OF_HOLDER}
    by_mirror = sorted(kept.bytes_by_mirror(connection).items(), key=lambda e: (-e[1], e[0]))
    return KeptUsage(kept.bytes_held(connection), by_kind, by_mirror)


def most_kept(sums: KeptUsage, connection: Connection, window: Window) -> Page[Size]:
    """The sums may be older than a rename or a removal, so the names are looked up now."""
    page = Page.of(sums.by_mirror, *window)
    named = select(mirrors.c.id, mirrors.c.name).where(~mirrors.c.pending)
    rows = connection.execute(named.where(mirrors.c.id.in_([key for key, _ in page.items])))
    names = {row.id: row.name for row in rows}
    sizes = [Size(names[key], size) for key, size in page.items if key in names]
    return Page(sizes, page.number, page.size, page.total)
