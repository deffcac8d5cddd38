"""The demands that are open, and those whose ending is still remembered."""

from collections.abc import Collection

from sqlalchemy import ColumnElement, Connection, delete, func, insert, select, true, update

from forge.db.attempts import Ledger
from forge.db.demand.tables import demands
from forge.db.rows import batches
from forge.records.addresses import split_address
from forge.records.demands import SECONDS_TO_LIST, Demand, DemandLane, DemandState, Ending, Want

_SILENCE_REMEMBERED = 86400

_row = demands.c
_IS_OPEN = _row.wished_at > 0  # a range, which the index serves
_HAS_MET_SILENCE = _row.met_silence == true()


class DemandLedger(Ledger):
    """This work is named by a demand's key."""

    def __init__(self, lane: DemandLane) -> None:
        super().__init__(_row.mirror_id)
        self._lane = lane

    def _is_named(self, name: str) -> ColumnElement[bool]:
        return _row.key == name

    def running(self, connection: Connection) -> list[str]:
        query = select(_row.key).where(_row.is_running == true(), _row.lane == self._lane)
        return list(connection.scalars(query))


def find(connection: Connection, key: str) -> Demand | None:
    """Without its terms, so its own `key` may differ."""
    query = select(*_row["want", "subject", "sources", "mirror_id"]).where(_row.key == key)
    row = connection.execute(query).first()
    return Demand(Want(row.want), row.subject, tuple(row.sources), row.mirror_id) if row else None


def states(connection: Connection, keys: Collection[str]) -> dict[str, DemandState]:
    query = select(_row.key, *_row[*DemandState._fields])
    return {
        key: DemandState(ending and Ending(ending), *others)
        for batch in batches(keys)
        for key, ending, *others in connection.execute(query.where(_row.key.in_(batch)))
    }


def open_keys(connection: Connection, lane: DemandLane) -> list[str]:
    query = select(_row.key).where(_IS_OPEN, _row.lane == lane)
    return list(connection.scalars(query.order_by(_row.wished_at)))


def count_open(connection: Connection, lane: DemandLane | None = None) -> int:
    lanes = [_row.lane == lane] if lane else []
    return connection.scalar(select(func.count()).where(_IS_OPEN, *lanes)) or 0


def wish(connection: Connection, demand: Demand, now: int) -> None:
    """Opens the demand, or opens it again. Those that are no longer remembered go."""
    is_over = _row.wished_at.is_(None), _row.expires_at <= now, ~_row.is_running
    is_useless = ~_row.met_silence | (_row.expires_at <= now - _SILENCE_REMEMBERED)
    connection.execute(delete(demands).where(*is_over, is_useless))
    opened = {"wished_at": now, "has_answer": False, "ending": None}
    again = update(demands).where(_row.key == demand.key).values(runs=_row.runs + 1, **opened)
    if not connection.execute(again).rowcount:
        what = {"want": demand.want, "lane": demand.want.lane, "subject": demand.subject}
        where = {"sources": demand.sources, "origin": split_address(demand.sources[0]).origin}
        row = {"key": demand.key, "mirror_id": demand.mirror_id, "runs": 1, "met_silence": False}
        connection.execute(insert(demands), row | what | where | opened)


def note_answer(connection: Connection, key: str) -> None:
    """Its host is there again, for every demand."""
    connection.execute(update(demands).where(_row.key == key).values(has_answer=True))
    origin = connection.scalar(select(_row.origin).where(_row.key == key))
    silenced = update(demands).where(_HAS_MET_SILENCE, _row.origin == origin)
    connection.execute(silenced.values(met_silence=False, expires_at=0))


def end(connection: Connection, key: str, ending: Ending, now: int) -> None:
    if not (demand := find(connection, key)):
        return
    expires_at = now + demand.seconds_remembered(ending)
    earlier = states(connection, [key])[key].expires_at or 0
    if demand.want is Want.NEWS and ending is Ending.DONE and earlier > now:
        expires_at = earlier  # its runs are counted for a minute from the first
    is_silent = ending is Ending.UNREACHABLE
    values = {"wished_at": None, "expires_at": expires_at, "met_silence": is_silent}
    connection.execute(update(demands).where(_row.key == key).values(ending=ending, **values))


def is_silent(connection: Connection, origin: str, now: int) -> bool:
    """Whether the host has lately left a demand unanswered, so that waiting for it is of no use."""
    is_overdue = _row.wished_at.between(1, now - SECONDS_TO_LIST) & ~_row.has_answer
    of_host = select(_row.key).where(_row.origin == origin).limit(1)
    signs = _HAS_MET_SILENCE, is_overdue & (_row.lane == DemandLane.REFS)
    return any(connection.scalar(of_host.where(sign)) for sign in signs)


def erase_of(connection: Connection, mirror_id: int) -> None:
    connection.execute(delete(demands).where(_row.mirror_id == mirror_id))
