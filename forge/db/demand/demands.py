"""The demands that are open, and those whose ending is still remembered."""

from collections.abc import Collection

from sqlalchemy import ColumnElement, Connection, delete, func, insert, select, true, update

from forge.db.attempts import Ledger
from forge.db.demand.tables import demands
from forge.db.rows import batches
from forge.records.addresses import split_address
from forge.records.demands import SECONDS_TO_LIST, Demand, DemandLane, DemandState, Ending, Want

_SILENCE_REMEMBERED = 86400

_DEMANDS = demands.c
_IS_OPEN = _DEMANDS.wished_at > 0  # a range, which the index serves
_HAS_MET_SILENCE = _DEMANDS.met_silence == true()


class DemandLedger(Ledger):
    """This work is named by a demand's key."""

    def __init__(self, lane: DemandLane) -> None:
        super().__init__(_DEMANDS.mirror_id)
        self._lane = lane

    def _is_named(self, name: str) -> ColumnElement[bool]:
        return _DEMANDS.key == name

    def running(self, connection: Connection) -> list[str]:
        query = select(_DEMANDS.key).where(
            _DEMANDS.is_running == true(), _DEMANDS.lane == self._lane
        )
        return list(connection.scalars(query))


def find(connection: Connection, key: str) -> Demand | None:
    """The terms are not stored, so the `key` of the result may differ from the one given."""
    query = select(*_DEMANDS["want", "subject", "sources", "mirror_id"]).where(_DEMANDS.key == key)
    row = connection.execute(query).first()
    return Demand(Want(row.want), row.subject, tuple(row.sources), row.mirror_id) if row else None


def states(connection: Connection, keys: Collection[str]) -> dict[str, DemandState]:
    query = select(_DEMANDS.key, *_DEMANDS[*DemandState._fields])
    return {
        key: DemandState(Ending(ending) if ending else None, *others)
        for batch in batches(keys)
        for key, ending, *others in connection.execute(query.where(_DEMANDS.key.in_(batch)))
    }


def open_keys(connection: Connection, lane: DemandLane) -> list[str]:
    query = select(_DEMANDS.key).where(_IS_OPEN, _DEMANDS.lane == lane)
    return list(connection.scalars(query.order_by(_DEMANDS.wished_at)))


def count_open(connection: Connection, lane: DemandLane | None = None) -> int:
    lanes = [_DEMANDS.lane == lane] if lane else []
    return connection.scalar(select(func.count()).where(_IS_OPEN, *lanes)) or 0


def wish(connection: Connection, demand: Demand, now: int) -> None:
    """Opens the demand, or opens it again. It also deletes the demands that have expired."""
    is_over = _DEMANDS.wished_at.is_(None), _DEMANDS.expires_at <= now, ~_DEMANDS.is_running
    is_useless = ~_DEMANDS.met_silence | (_DEMANDS.expires_at <= now - _SILENCE_REMEMBERED)
    connection.execute(delete(demands).where(*is_over, is_useless))
    opened = {"wished_at": now, "has_answer": False, "ending": None}
    again = (
        update(demands).where(_DEMANDS.key == demand.key).values(runs=_DEMANDS.runs + 1, **opened)
    )
    if not connection.execute(again).rowcount:
        row = {
            "key": demand.key,
            "mirror_id": demand.mirror_id,
            "want": demand.want,
            "lane": demand.want.lane,
            "subject": demand.subject,
            "sources": demand.sources,
            "origin": split_address(demand.sources[0]).origin,
            "runs": 1,
            "met_silence": False,
        }
        connection.execute(insert(demands), row | opened)


def note_answer(connection: Connection, key: str) -> None:
    """The upstream has answered, so other demands that found its host silent may be tried again."""
    connection.execute(update(demands).where(_DEMANDS.key == key).values(has_answer=True))
    origin = connection.scalar(select(_DEMANDS.origin).where(_DEMANDS.key == key))
    silenced = update(demands).where(_HAS_MET_SILENCE, _DEMANDS.origin == origin)
    connection.execute(silenced.values(met_silence=False, expires_at=0))


def end(connection: Connection, key: str, ending: Ending, now: int) -> None:
    if not (demand := find(connection, key)):
        return
    expires_at = now + demand.seconds_remembered(ending)
    earlier = states(connection, [key])[key].expires_at or 0
    if demand.want is Want.NEWS and ending is Ending.DONE and earlier > now:
        expires_at = earlier  # its runs are counted for a minute from the first
    met_silence = ending is Ending.UNREACHABLE
    values = {"wished_at": None, "expires_at": expires_at, "met_silence": met_silence}
    connection.execute(update(demands).where(_DEMANDS.key == key).values(ending=ending, **values))


def is_silent(connection: Connection, origin: str, now: int) -> bool:
    """Whether the host has lately left a demand unanswered, so that waiting for it is of no use."""
    is_overdue = _DEMANDS.wished_at.between(1, now - SECONDS_TO_LIST) & ~_DEMANDS.has_answer
    of_host = select(_DEMANDS.key).where(_DEMANDS.origin == origin).limit(1)
    signs = _HAS_MET_SILENCE, is_overdue & (_DEMANDS.lane == DemandLane.REFS)
    return any(connection.scalar(of_host.where(sign)) for sign in signs)


def erase_of(connection: Connection, mirror_id: int) -> None:
    connection.execute(delete(demands).where(_DEMANDS.mirror_id == mirror_id))
