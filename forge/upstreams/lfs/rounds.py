"""Gets many objects: small ones side by side, and with fresh addresses where the old ones fail."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed

from forge.base.errors import Cause, SyncError
from forge.records.lfs import Pointer
from forge.upstreams.download import NotGivenError
from forge.upstreams.lfs.actions import Action
from forge.upstreams.lfs.client import TRIES, Client, Offers, pause
from forge.upstreams.lfs.errors import PASSING_STATUSES, PausedError

AT_ONCE = 8
SMALL_BYTES = 2**22

_EXPIRED_STATUSES = (400, 401, 403, 410)  # storage services differ
_EXPIRED = SyncError(Cause.TIMEOUT, "the address of the object expired before its turn came")

Outcome = tuple[Pointer, SyncError | None]


class Rounds:
    """Each round asks the batch API for what is left of one batch, and downloads that."""

    def __init__(self, client: Client, get: Callable[[Pointer, Action], None]) -> None:
        """`get` runs on the caller's thread for a large object, and on another for a small one."""
        self._client = client
        self._get = get
        self._pause: int | None = None  # the seconds that this round was asked to wait

    def outcomes(self, batch: Sequence[Pointer]) -> Iterator[Outcome]:
        left: dict[Pointer, SyncError] = dict.fromkeys(batch, _EXPIRED)
        fruitless = 0
        while left and fruitless < TRIES:
            if self._pause is not None:
                pause(self._pause, fruitless + 1)
            self._pause, before = None, len(left)
            for pointer, error in self._round(self._client.offers(list(left))):
                if isinstance(error, NotGivenError) and _may_pass(error):
                    left[pointer] = error
                else:
                    del left[pointer]
                    yield pointer, error
            if len(left) == before:
                fruitless += 1
        if left and self._pause:
            raise PausedError(self._pause)
        yield from left.items()

    def _round(self, offers: Offers) -> Iterator[Outcome]:
        yield from ((each, why) for each, why in offers.items() if isinstance(why, SyncError))
        actions = {each: how for each, how in offers.items() if isinstance(how, Action)}
        small = [each for each in actions if each.size <= SMALL_BYTES]
        pool = ThreadPoolExecutor(AT_ONCE, thread_name_prefix="lfs")
        try:
            started = [pool.submit(self._try, each, actions[each]) for each in small]
            for done in as_completed(started):
                yield from done.result()
        finally:
            pool.shutdown(cancel_futures=True)
        for pointer, action in actions.items():
            if pointer.size > SMALL_BYTES:
                yield from self._try(pointer, action)

    def _try(self, pointer: Pointer, action: Action) -> list[Outcome]:
        """The object's outcome, or none if it must wait for the next round."""
        if action.is_expired or self._pause:
            return []
        try:
            self._get(pointer, action)
        except SyncError as error:
            if isinstance(error, NotGivenError) and error.status in PASSING_STATUSES:
                self._pause = max(self._pause or 0, error.retry_after)
            return [(pointer, error)]
        return [(pointer, None)]


def _may_pass(error: NotGivenError) -> bool:
    return error.status in (*PASSING_STATUSES, *_EXPIRED_STATUSES)
