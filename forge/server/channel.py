"""Two corrections to how waitress writes a response."""

from waitress.channel import HTTPChannel
from waitress.task import WSGITask


class _Task(WSGITask):
    def finish(self) -> None:
        # A response of unknown length would end in a stray empty chunk.
        if getattr(self.request, "command", None) == "HEAD":
            if not self.wrote_header:
                self.write(b"")
            self.chunked_response = False
        super().finish()


class Channel(HTTPChannel):
    task_class = _Task
    _is_sending = False

    def writable(self) -> bool:
        # While a request's thread sends, the I/O loop would spin on the socket and fight it for
        # the GIL. That thread wakes the loop if it leaves anything unsent.
        return not self._is_sending and super().writable()

    def _flush_some(self, do_close: bool = True) -> bool:
        self._is_sending = True
        try:
            return bool(super()._flush_some(do_close))  # type: ignore[misc]
        finally:
            self._is_sending = False
