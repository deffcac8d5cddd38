"""Names for a list of upstreams, in which two hosts may have a repository at the same path."""

from collections.abc import Iterable

from forge.base.text import fold
from forge.db import mirrors
from forge.store.folder import Store
from forge.upstreams.address import Upstream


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
