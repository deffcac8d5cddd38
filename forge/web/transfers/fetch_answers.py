"""Sends git's answer to a clone or fetch. Identical requests share one, across processes."""

import itertools
import logging
from collections.abc import Generator, Iterator
from contextlib import ExitStack, closing
from functools import cached_property

from flask import Response
from werkzeug.wsgi import ClosingIterator

from forge.base.content import Content
from forge.base.errors import BrokenResponseError, ForgeError
from forge.base.growing import Growing
from forge.cache.answers import Recording
from forge.cache.relay import Relay
from forge.git import upload_pack
from forge.git.fetch_requests import FetchRequest, read_request
from forge.git.process import Limits
from forge.records.mirrors import Mirror
from forge.store.fetches import SharedAnswers
from forge.web.site import Site
from forge.web.transfers.files import can_follow, send_content, send_growing

_NICENESS = 10  # dozens of clones at once would otherwise take the cores from the pages
_PIECE_BYTES = 2**19

log = logging.getLogger(__name__)


class Fetch:
    """One request to upload-pack. It keeps the site, since its body outlives Flask's context."""

    def __init__(self, site: Site, mirror: Mirror, protocol: str, body: bytes | None) -> None:
        self._site = site
        self._mirror = mirror
        self._protocol = protocol
        self._body = body

    @cached_property
    def _request(self) -> FetchRequest:
        """First read inside a long wait, since it may list many thousands of objects."""
        return read_request(self._protocol, self._body)

    @cached_property
    def _answers(self) -> SharedAnswers:
        return SharedAnswers(self._site.store, self._mirror)

    def respond(self, content_type: str) -> Response:
        """Raises git's error if it fails before its first byte."""
        headers = {"Content-Type": content_type}
        with self._site.long_wait():
            shared = self._answers.find_or_begin(self._request.digest)
            if isinstance(shared, Content):
                return send_content(shared, headers, allow_range=False)
            if isinstance(shared, Growing) and not _has_begun(shared):
                shared = None  # our own git then tells this client what is wrong
        if not isinstance(shared, Growing):
            return self._stream(self._run_git(shared), headers)
        if can_follow():
            return send_growing(shared, headers)
        return self._stream(_follow_on_this_thread(shared), headers)

    def _run_git(self, recording: Recording | None) -> Generator[bytes]:
        """Git's answer, which is also recorded for identical requests unless it is a refusal."""
        store = self._site.store
        limits = Limits(store.settings.clone_timeout, niceness=_NICENESS)
        with ExitStack() as running:
            with ExitStack() as unused:
                if recording:
                    unused.callback(recording.close)
                    unused.callback(recording.release)
                running.enter_context(self._site.clones.take())
                path = store.repository(self._mirror.id)
                git = upload_pack.upload_pack(path, self._request, limits)
                first = next(running.enter_context(closing(git)), b"")
                chunks: Iterator[bytes] = itertools.chain([first], git)
                if recording and first and not upload_pack.is_refusal(first):
                    unused.pop_all()
                    chunks = Relay(recording, chunks, self._answers.are_current).run()
            yield from chunks

    def _stream(self, chunks: Generator[bytes], headers: dict[str, str]) -> Response:
        body = self._on_a_thread_of_its_own(chunks)
        first = next(body)  # before the response starts, so that a failure can set the status
        # When the client goes away the server closes this, which ends git unless others follow.
        return Response(ClosingIterator(itertools.chain([first], body), body.close), 200, headers)

    def _on_a_thread_of_its_own(self, chunks: Generator[bytes]) -> Generator[bytes]:
        with self._site.long_wait(), closing(chunks):
            first = next(chunks, b"")
            yield first
            try:
                yield from chunks
            except (ForgeError, OSError) as error:
                log.warning("a fetch from %s failed: %s", self._mirror.name, error)
                # After an orderly end, git may wait for ever for the rest of the answer.
                if not upload_pack.is_refusal(first):
                    raise BrokenResponseError from None


def _has_begun(answer: Growing) -> bool:
    try:
        answer.wait(least_bytes=1)
    except (ForgeError, OSError):
        answer.close()
        return False
    return True


def _follow_on_this_thread(answer: Growing) -> Generator[bytes]:
    """For HTTP/1.0, as from a proxy. Git can tell a cut answer, so it need not wait for all."""
    with answer:
        position = 0
        while left := answer.wait(least_bytes=position + 1).size - position:
            piece = answer.read_at(position, min(left, _PIECE_BYTES))
            position += len(piece)
            yield piece
