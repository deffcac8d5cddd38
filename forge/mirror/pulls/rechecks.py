"""Helps to find changes that leave a pull request's time of update alone, such as edits."""

import time

from forge.db.engine import Connection
from forge.db.pulls import imports as pull_imports
from forge.db.pulls import queries as pulls
from forge.records.conversations import Snapshot
from forge.records.pulls import State
from forge.upstreams.host import Touch

_LATELY_SECONDS = 120
_QUIET_DELAY = 3600


def audit_order(snapshot: Snapshot, checked_at: float, blind_seconds: int) -> int:
    """A sort key for rechecking: recently active first, then open, then ended.

    If it was checked while the host would still have hidden a change, this is instead the time at
    which it must be checked once more.
    """
    now, updated_at = time.time(), snapshot.details.updated_at
    was_too_soon = blind_seconds > 0 and abs(checked_at - updated_at) <= blind_seconds
    if was_too_soon and not snapshot.conversation.needs_token:
        return updated_at + blind_seconds + 2
    is_open = snapshot.details.state is State.OPEN
    if now - updated_at < _LATELY_SECONDS or (is_open and snapshot.conversation.has_running_checks):
        return int(1000 * now)
    if is_open:
        return int(1000 * (now + _QUIET_DELAY))
    return pull_imports.ENDED_TURNS + int(1000 * now)


def affected(connection: Connection, mirror_id: int, touches: list[Touch]) -> list[int]:
    """The pull requests whose stored comments do not show these changes yet."""
    numbers = []
    for number in {touch.number for touch in touches}:
        if conversation := pulls.conversation_of(connection, mirror_id, number):
            on_lines = (thread for thread in conversation.threads if not thread.on_commit)
            in_threads = (each for thread in on_lines for each in thread.comments)
            stored = {each.id: each.updated_at for each in (*conversation.comments, *in_threads)}
            own = (touch for touch in touches if touch.number == number)
            if any(stored.get(touch.comment_id) != touch.updated_at for touch in own):
                numbers.append(number)
    return numbers
