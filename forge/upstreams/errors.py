"""The ways in which a request to a host's API fails, or is not sent."""

from forge.base.errors import Cause, SyncError

_CAUSES = {
    **dict.fromkeys((401, 403), Cause.DENIED),
    **dict.fromkeys((404, 410, 451), Cause.MISSING),
}


class RateLimitedError(Exception):
    """The host takes no more requests with this token until the given time."""

    def __init__(self, until: int) -> None:
        self.until = until


class HeldBackError(Exception):
    """A routine request was not sent, to save what is left of the budget for real changes."""

    def __init__(self, until: int) -> None:
        self.until = until


class RefusedError(SyncError):
    """The API did not give what was asked for."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(_CAUSES.get(status, Cause.OTHER), message)
        self.status = status


class TooHeavyError(RefusedError):
    """The API failed in a way that asking for less may avoid, such as by running out of time."""

    def __init__(self, message: str, cause: Cause = Cause.OTHER) -> None:
        super().__init__(502, message)
        self.cause = cause
