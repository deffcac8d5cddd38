"""Kills a process at a random moment of the time in which it writes one kind of file."""

import itertools
import time

from tests.support.effort import scaled

_KILLS = scaled(1, 15)
_FIRST_SPAN = 0.05  # seconds


class RandomKills:
    """`has_draft` says whether an unfinished file is there."""

    def __init__(self, rng, has_draft):
        self._rng, self.has_draft = rng, has_draft
        self._span, self._hits = _FIRST_SPAN, 0

    def rounds(self):
        """Goes on until enough kills have cut a write. The others came just after one."""
        for number in itertools.count():
            if self._hits == _KILLS:
                return
            assert number < 20 + 5 * _KILLS, "the kills do not reach this writer"
            yield number

    def strike(self, process, has_ended):
        deadline = time.monotonic() + 60
        while not (self.has_draft() or has_ended()):
            assert time.monotonic() < deadline, "nothing was written"
            time.sleep(0.001)
        time.sleep(self._rng.uniform(0, self._span))
        process.kill()
        process.wait()
        # The span grows and shrinks towards the time that a write takes on this machine.
        is_hit = self.has_draft()
        self._hits += is_hit
        self._span *= 1.5 if is_hit else 0.5
