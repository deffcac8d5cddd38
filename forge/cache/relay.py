"""Records an answer on a thread of its own, while its first client reads it back.

That client, however slow, then holds up no follower, and its leaving does not stop git for them.
Where the answer cannot be recorded, that client gets the rest straight from git.
"""

import logging
import threading
from collections.abc import Callable, Generator, Iterator

from forge.base.errors import ForgeError
from forge.cache.answers import Recording

_PIECE_BYTES = 2**19

log = logging.getLogger(__name__)


class Relay:
    def __init__(
        self, recording: Recording, chunks: Iterator[bytes], is_current: Callable[[], bool]
    ) -> None:
        self._recording = recording
        self._chunks = chunks
        self._is_current = is_current
        self._changed = threading.Condition()
        self._size = 0
        self._has_stopped = False  # the thread no longer reads `chunks`
        self._is_client_gone = False
        self._unrecorded = b""
        self._failure: Exception | None = None
        self._users = 2  # of the recording's file: the thread and the client

    def run(self) -> Generator[bytes]:
        """All of the chunks, and then their error if any. Closing it waits for the followers."""
        # A daemon, like the threads of requests: the server decides how long it waits at shutdown.
        threading.Thread(target=self._record_and_keep, name="fetch", daemon=True).start()
        try:
            yield from self._read_back()
            if self._failure:
                raise self._failure
            if self._unrecorded:
                yield self._unrecorded
                yield from self._chunks
        finally:
            with self._changed:
                self._is_client_gone = True
                self._changed.wait_for(lambda: self._has_stopped)
            self._let_go()

    def _read_back(self) -> Iterator[bytes]:
        position = 0
        while True:
            with self._changed:
                while position == self._size and not self._has_stopped:
                    self._changed.wait()
                left = self._size - position
            if not left:
                return
            piece = self._recording.read_at(position, min(left, _PIECE_BYTES))
            position += len(piece)
            yield piece

    def _record_and_keep(self) -> None:
        try:
            if self._record():
                self._recording.end()
                if self._is_current():
                    self._recording.keep()
        except (ForgeError, OSError) as error:
            log.warning("cannot keep the answer to a fetch: %s", error)
        finally:
            self._recording.release()
            self._let_go()

    def _record(self) -> bool:
        """Tells whether all was recorded."""
        try:
            return all(self._add(chunk) for chunk in self._chunks)  # stops at the first refusal
        except Exception as error:
            self._failure = error
            return False
        finally:
            with self._changed:
                self._has_stopped = True
                self._changed.notify()

    def _add(self, chunk: bytes) -> bool:
        try:
            is_unwanted = self._is_client_gone and self._recording.stop_if_unshared()
            is_added = not is_unwanted and self._recording.add(chunk)
        except OSError as error:
            log.warning("cannot share the answer to a fetch: %s", error)
            is_added = False
        with self._changed:
            if is_added:
                self._size += len(chunk)
            else:
                self._unrecorded = chunk
            self._changed.notify()
        return is_added

    def _let_go(self) -> None:
        with self._changed:
            self._users -= 1
            if not self._users:
                self._recording.close()
