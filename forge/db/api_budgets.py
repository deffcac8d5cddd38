"""What is left of each token's rate limit at each host, for all processes and nodes to share."""

from typing import NamedTuple

from sqlalchemy import Connection, delete, insert, select, update

from forge.db.tables import api_budgets

_KEPT_SECONDS = 86400


class Usage(NamedTuple):
    """One of a host's limits, as the host last reported it."""

    allowance: int = 0
    remaining: int = 0
    resets_at: int = 0
    paused_until: int = 0
    blind_pauses: int = 0  # how many in a row the host has caused without naming their length


def read(connection: Connection, key: str) -> dict[str, Usage]:
    """By the name of the limit."""
    query = select(api_budgets.c.resource, *api_budgets.c[Usage._fields])
    rows = connection.execute(query.where(api_budgets.c.key == key))
    return {row[0]: Usage(*row[1:]) for row in rows}


def write(connection: Connection, key: str, resource: str, usage: Usage, now: int) -> None:
    this = api_budgets.c.key == key, api_budgets.c.resource == resource
    if not connection.execute(update(api_budgets).where(*this), usage._asdict()).rowcount:
        # Some tokens are replaced every hour, so drop the rows that are long out of use.
        old = now - _KEPT_SECONDS
        is_unused = api_budgets.c.resets_at < old, api_budgets.c.paused_until < old
        connection.execute(delete(api_budgets).where(*is_unused))
        connection.execute(
            insert(api_budgets), {"key": key, "resource": resource, **usage._asdict()}
        )
