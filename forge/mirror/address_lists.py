"""The list of upstreams that `forge add --from` reads, and the names that they get."""

import re
from collections.abc import Iterable
from pathlib import Path

from forge.base.errors import InvalidInputError
from forge.base.text import fold
from forge.config.files import read_text
from forge.db import mirrors
from forge.mirror.declared_tables import blaming
from forge.store.folder import Store
from forge.upstreams.address import Upstream, parse_upstream

_COMMENT = re.compile(r"(^|\s)#.*")
_SEVERAL_COLUMNS = re.compile(r"://\S*\s+\S|[,;]\S*://")
_INVISIBLE = "\ufeff\u200b\x1a"  # a byte order mark, a space of no width, and DOS's end of file


def read_address_list(path: Path) -> list[tuple[str, Upstream]]:
    """Each address in the file, with the place where it stands."""
    found = []
    for number, line in enumerate(read_text(path).split("\n"), start=1):
        where = f"{path}, line {number}"
        address = _COMMENT.sub("", line).strip().strip(",;").strip()
        if not address.strip(_INVISIBLE):
            continue
        with blaming(where):
            if _SEVERAL_COLUMNS.search(address):
                raise InvalidInputError(
                    "expected one address on a line, and nothing else; write a space in it as %20"
                )
            found.append((where, parse_upstream(address, path.parent)))
    return found


def names_with_hosts(store: Store, upstreams: Iterable[Upstream]) -> dict[str, str]:
    """HOST/PATH, by URL, for each whose path already names a repository of another host."""
    names: dict[str, str] = {}
    first_hosts: dict[str, str] = {}
    with store.db.reading() as connection:
        for upstream in upstreams:
            path, host = upstream.default_name, upstream.address.hostname
            mirror = mirrors.find_by_any_name(connection, path)
            holder = (mirror.options.upstream if mirror else upstream.address).hostname
            holder = first_hosts.setdefault(fold(path), holder)
            if host and holder and host.removeprefix("www.") != holder.removeprefix("www."):
                names[upstream.url] = f"{host}/{path}"
    return names
