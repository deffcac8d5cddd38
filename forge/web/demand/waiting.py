"""Records demands, and waits while the server's child or a worker meets them."""

import math
import time
from collections.abc import Collection

from forge.base.errors import BusyError, DemandError
from forge.base.text import file_size
from forge.db.demand import demands
from forge.db.demand import mirrors as demand_mirrors
from forge.db.engine import Connection, StorageError
from forge.records.addresses import split_address
from forge.records.demands import (
    CHECKS_A_MINUTE,
    MAX_OPEN_DEMANDS,
    SECONDS_TO_LIST,
    Demand,
    DemandLane,
    DemandState,
    Ending,
    Want,
)
from forge.records.fetching import SECONDS_TO_ANSWER, SECONDS_TO_START
from forge.web.access import charge_for_costly_work
from forge.web.site import site
from forge.web.transfers import wishes

_SECONDS_FOR_NEWS = 60  # then a clone gets what is here


def fulfil(wanted: Collection[Demand], deadline: float, *, is_failing: bool = False) -> None:
    """Returns when it is time to try again. `is_failing` says that the mirror's syncs fail."""
    is_check = all(each.want is Want.NEWS for each in wanted)
    try:
        _fulfil(wanted, deadline, is_failing)
    except (BusyError, StorageError):
        if not is_check:  # a clone can be served without the check for news
            raise


def _fulfil(wanted: Collection[Demand], deadline: float, is_failing: bool) -> None:
    with site().store.db.reading() as connection:
        waits = [_Wait(connection, each, deadline, is_failing) for each in wanted]
        new = _admitted(connection, wanted)  # so that a crowd or a refusal writes nothing
    for demand in new:  # each in its own transaction, so that a limit undoes none before it
        _wish(demand)
    if waits := _unfinished(waits):
        with wishes.waiting(math.inf) as pause:  # each wait has its own deadline
            while waits:
                pause()
                waits = _unfinished(waits)


def _wish(demand: Demand) -> None:
    """Only the request that opens a demand is charged, and a clone's check for news is free."""
    with site().store.db.writing() as connection:
        if _admitted(connection, [demand]):
            if demand.want is not Want.NEWS:
                charge_for_costly_work()
            demands.wish(connection, demand, int(time.time()))


def _admitted(connection: Connection, wanted: Collection[Demand]) -> list[Demand]:
    """The demands that are neither open nor remembered. Raises if a limit refuses one."""
    states = demands.states(connection, [each.key for each in wanted])
    new = [each for each in wanted if _is_to_open(each, states.get(each.key))]
    for lane in {each.want.lane for each in new}:
        still_open = demands.count_open(connection, lane)
        if still_open >= MAX_OPEN_DEMANDS:
            raise BusyError("too many things are waiting to be fetched on demand")
        if lane is DemandLane.MIRRORS:
            wishes.refuse_if_over_disk(connection)
            _refuse_if_over_rate(connection, still_open)
    return new


def _is_to_open(demand: Demand, state: DemandState | None) -> bool:
    if state is None or (state.ending and (state.expires_at or 0) <= time.time()):
        return True
    # Unlike other demands, a check for news is repeated a few times while it is remembered.
    return demand.want is Want.NEWS and state.ending is Ending.DONE and state.runs < CHECKS_A_MINUTE


def _refuse_if_over_rate(connection: Connection, under_way: int) -> None:
    if rate := site().store.settings.on_demand_rate:
        now = int(time.time())
        made, first_at = demand_mirrors.made_since(connection, now - rate.seconds)
        if made + under_way >= rate.requests:
            seconds = first_at + rate.seconds - now if first_at else wishes.RETRY_SECONDS
            limit = f"{rate.requests:,} in {rate.seconds:,} s"
            raise DemandError("rate", max(1, seconds), limit)


def _unfinished(waits: list["_Wait"]) -> list["_Wait"]:
    with site().store.db.reading() as connection:
        states = demands.states(connection, [each.demand.key for each in waits])
        return [each for each in waits if each.goes_on(connection, states.get(each.demand.key))]


class _Wait:
    """One request's wait for one demand.

    A wait is optional if the mirror can answer without it, with its refs or with a 404. The
    upstream then gets only a short time to answer, so an outage causes no error and little delay.
    """

    def __init__(
        self, connection: Connection, demand: Demand, deadline: float, is_failing: bool
    ) -> None:
        self.demand = demand
        self._is_check = demand.want is Want.NEWS
        # Only a demand for releases that were imported before has a name after the kind of API.
        is_rereading = demand.want is Want.RELEASES and " " in demand.subject
        self._is_optional = demand.want.lane is DemandLane.REFS or is_rereading
        self._since, self._has_started = time.monotonic(), False
        self._deadline = deadline
        if self._is_check:
            self._deadline = min(deadline, self._since + _SECONDS_FOR_NEWS)
        origin = split_address(demand.sources[0]).origin
        if is_failing or demands.is_silent(connection, origin, int(time.time())):
            self._seconds_to_answer = 0 if self._is_check else SECONDS_TO_LIST
        else:
            self._seconds_to_answer = SECONDS_TO_LIST if self._is_check else SECONDS_TO_ANSWER

    def goes_on(self, connection: Connection, state: DemandState | None) -> bool:
        """Whether to keep waiting. Raises if the request should fail instead."""
        if state is None or state.ending:
            if state and not self._is_check:
                self._refuse_if_failed(state)
            return False
        now = time.monotonic()
        if state.is_running and not self._has_started:
            self._since, self._has_started = now, True
        is_silent = not state.has_answer and now - self._since >= self._seconds_to_answer
        if self._is_optional and is_silent:
            return False
        if now > self._deadline:
            if self._is_check:
                return False
            raise DemandError("slow", wishes.RETRY_SECONDS)
        if not (self._is_optional or state.is_running):
            self._refuse_if_unattended(connection, now)
        return True

    def _refuse_if_unattended(self, connection: Connection, now: float) -> None:
        if demands.DemandLedger(self.demand.want.lane).running(connection):
            self._since = now  # another demand is being met, so this one's turn will come
        elif now - self._since > SECONDS_TO_START:
            raise DemandError("unattended", wishes.RETRY_SECONDS)

    def _refuse_if_failed(self, state: DemandState) -> None:
        settings = site().store.settings
        if state.ending is Ending.TOO_LARGE:
            raise DemandError("size", limit=file_size(settings.on_demand_max_size))
        if state.ending is Ending.OVER_DISK:
            raise DemandError("disk", limit=file_size(settings.on_demand_disk))
        if state.ending in (Ending.UNREACHABLE, Ending.FAILED) and not self._is_optional:
            seconds = max(1, (state.expires_at or 0) - int(time.time()))
            raise DemandError("failed" if state.ending is Ending.FAILED else "unreachable", seconds)
