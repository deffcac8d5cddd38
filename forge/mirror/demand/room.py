"""Holds a fetch to the limits on the size of mirrors that are made on demand."""

from collections.abc import Callable

from forge.base import disk
from forge.base.errors import Cause, SyncError
from forge.base.text import file_size
from forge.db.demand import mirrors as demand_mirrors
from forge.records.demands import Ending
from forge.records.mirrors import Mirror
from forge.store.folder import Store


class NoRoomError(SyncError):
    def __init__(self, ending: Ending, message: str) -> None:
        super().__init__(Cause.TOO_LARGE, message)
        self.ending = ending


def over_disk(store: Store) -> NoRoomError:
    limit = file_size(store.settings.on_demand_disk)
    return NoRoomError(Ending.OVER_DISK, f"it does not fit in on_demand_disk, {limit}")


def bytes_left(store: Store) -> int:
    """Raises if there are none."""
    with store.db.reading() as connection:
        left = store.settings.on_demand_disk - demand_mirrors.bytes_used(connection)
    if left <= 0:
        raise over_disk(store)
    return left


def refuse_if_full(store: Store) -> None:
    bytes_left(store)


def size_check(store: Store, mirror: Mirror) -> Callable[[], None] | None:
    """For `Limits.check`. A mirror that exists may go on syncing when the total is reached."""
    if not mirror.is_on_demand:
        return None
    path, most = store.repository(mirror.id), store.settings.on_demand_max_size
    left = bytes_left(store) if mirror.pending else None

    def check() -> None:
        size = sum(status.st_size for _, status in disk.files_in(path))
        if size > most:
            message = f"the repository is larger than on_demand_max_size, {file_size(most)}"
            raise NoRoomError(Ending.TOO_LARGE, f"{message}; `forge add` would lift that for it")
        if left is not None and size > left:
            raise over_disk(store)

    return check
