"""A host that serves git repositories and, beside them, plain files that can misbehave."""

import contextlib
import hashlib
import re
import threading
from dataclasses import dataclass, field

from tests.support.hosts import HttpHost, _Handler


@dataclass
class File:
    content: bytes = b""
    redirect: str | None = None
    status: int = 200
    authorization: str | None = None
    has_etag: bool = True
    has_ranges: bool = True
    has_length: bool = True
    cuts: list[int] = field(default_factory=list)  # each answer in turn ends after so many bytes
    pause: tuple[int, threading.Event] | None = None  # after so many bytes, until that is set


class _FileHandler(_Handler):
    def do_GET(self):
        if not (file := self.server.files.get(self.path)):
            return super().do_GET()
        self.server.asked.append((self.path, self.headers))
        if file.authorization not in (None, self.headers.get("Authorization")):
            return self.answer(401, {})
        if file.redirect:
            return self.answer(302, {"Location": file.redirect})
        return self._send(file)

    def _send(self, file):
        size, etag = len(file.content), f'"{hashlib.sha256(file.content).hexdigest()[:9]}"'
        wanted = re.fullmatch(r"bytes=(\d+)-", self.headers.get("Range", ""))
        is_part = wanted and file.has_ranges and self.headers.get("If-Range", etag) == etag
        start = int(wanted[1]) if is_part else 0
        if is_part and start >= size:
            return self.answer(416, {"Content-Range": f"bytes */{size}"})
        headers = {"ETag": etag} if file.has_etag else {}
        headers |= {"Content-Length": size - start} if file.has_length else {}
        headers |= {"Content-Range": f"bytes {start}-{size - 1}/{size}"} if is_part else {}
        cut = file.cuts.pop(0) if file.cuts else None
        self.send_response(206 if is_part else file.status)
        for name, value in headers.items():
            self.send_header(name, value)
        with contextlib.suppress(OSError):
            self.end_headers()
            body = memoryview(file.content)[start:][:cut]
            if pause := file.pause:
                self.wfile.write(body[: pause[0]])
                pause[1].wait(120)
                body = body[pause[0] :]
            self.wfile.write(body)
        return None


@contextlib.contextmanager
def file_host(root):
    """`files` maps a path with its query to a `File`. `asked` lists the requests for those."""
    with HttpHost(root) as host:
        host.RequestHandlerClass, host.files, host.asked = _FileHandler, {}, []
        host.name = host.url.removeprefix("http://")
        threading.Thread(target=host.serve_forever, args=(0.02,)).start()
        try:
            yield host
        finally:
            host.shutdown()
