"""Sends a growing file from the I/O loop, so that its reader holds no thread and no buffer."""

from collections.abc import Callable

from forge.base.errors import BuildError
from forge.base.growing import Growing

# The end of a file with a stated length waits until the file is confirmed. A single byte would
# not do: some clients ignore a short answer, and could unpack an archive that lacks only its end.
HELD_BACK_BYTES = 2**16

_MOST_SENT_AT_ONCE = 2**19

OnEnd = Callable[[int, Exception | None], None]  # given the bytes sent, and any failure


class Follower:
    """One response's body: chunked, or of `length` bytes."""

    def __init__(self, file: Growing, length: int | None, on_end: OnEnd) -> None:
        self.failure: Exception | None = None
        self.sent = 0  # bytes of the file, without the framing of chunks
        self.has_caught_up = False  # the loop clears this when it is time to look again
        self._file = file
        self._length = length
        self._on_end = on_end
        self._released = 0  # how far the file may be sent
        self._framing = b""  # goes out before any more of the file
        self._is_last = False

    @property
    def is_done(self) -> bool:
        return self._is_last and not self._has_unsent

    @property
    def _has_unsent(self) -> bool:
        return bool(self._framing) or self.sent < self._released

    def send_some(self, send: Callable[[bytes], int]) -> None:
        """Calls `send` at most once. Raises if the file's writer has failed."""
        if not self._has_unsent:
            self._release_more()
        if not self._has_unsent:
            self.has_caught_up = True
            return
        wanted = min(self._released - self.sent, _MOST_SENT_AT_ONCE)
        data = self._file.read_at(self.sent, wanted) if wanted else b""
        taken = send(self._framing + data)
        self.sent += max(0, taken - len(self._framing))
        self._framing = self._framing[taken:]

    def close(self) -> None:
        self._file.close()
        self._on_end(self.sent, self.failure)

    def _release_more(self) -> None:
        size, is_whole = self._file.progress()
        if self._length is None:
            self._begin_chunk(size, is_whole)
        elif size > self._length or (is_whole and size != self._length):
            raise BuildError(f"the file does not have the expected {self._length} bytes")
        else:
            self._released = size if is_whole else min(size, self._length - HELD_BACK_BYTES)
            self._is_last = is_whole

    def _begin_chunk(self, size: int, is_whole: bool) -> None:
        end_of_previous = b"\r\n" if self.sent else b""
        if size > self.sent:
            self._framing = b"%b%X\r\n" % (end_of_previous, size - self.sent)
            self._released = size
        elif is_whole:
            self._framing = end_of_previous + b"0\r\n\r\n"
            self._is_last = True
