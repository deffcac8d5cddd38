"""What the stand-ins for GitHub's and GitLab's APIs share: paging, ETags and a request budget."""

import contextlib
import hashlib
import json
import threading
import time
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple
from urllib.parse import parse_qsl, urlencode


def iso(seconds):
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


class Request(NamedTuple):
    method: str
    path: str  # as sent, not decoded
    query: dict
    token: str | None
    etag: str | None
    payload: object


class Reply(NamedTuple):
    data: object
    status: int = 200
    headers: dict | None = None


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        path, _, query = self.path.partition("?")
        token = self.headers.get("Authorization", "").removeprefix("Bearer ") or None
        etag, payload = self.headers.get("If-None-Match"), json.loads(body or "null")
        request = Request(self.command, path, dict(parse_qsl(query)), token, etag, payload)
        content, status, headers = self.server.respond(request)
        with contextlib.suppress(OSError):
            self.send_response(status)
            for name, value in {**headers, "Content-Length": len(content)}.items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(content)

    do_POST = do_GET

    def log_message(self, *_):
        pass


class RestApi(ThreadingHTTPServer):
    """A subclass gives `route`. Use it in a `with` block."""

    limit_prefix = "X-RateLimit-"
    limit_status = 403
    largest_page = 100
    allowance = _remaining = 10**6
    reset_seconds = 3600

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = self.link_origin = f"http://127.0.0.1:{self.server_port}"
        self.requests = []
        self.statuses = []
        self._counting = threading.Lock()
        self.before = lambda request: None  # may change the data, or return a Reply of its own

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,)).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    @property
    def remaining(self):
        return self._remaining

    @remaining.setter
    def remaining(self, count):
        """Starts a period of the rate limit with that many requests."""
        self.allowance = self._remaining = count

    def route(self, request):
        raise NotImplementedError

    def is_free(self, request, status):
        return False

    def paged(self, request, items, key=None):
        """`key` names the list where an object wraps it."""
        size = min(int(request.query.get("per_page", 30)), self.largest_page)
        page = int(request.query.get("page", 1))
        headers = {"X-Total": len(items)}
        if page * size < len(items):
            query = urlencode({**request.query, "page": page + 1})
            headers["Link"] = f'<{self.link_origin}{request.path}?{query}>; rel="next"'
        shown = items[(page - 1) * size : page * size]
        return Reply({"total_count": len(items), key: shown} if key else shown, headers=headers)

    def respond(self, request):
        self.requests.append(request)
        reply = self.before(request)
        with self._counting:
            return self._respond(request, reply)

    def _respond(self, request, reply):
        if not reply and self.remaining == 0:
            reply = Reply({"message": "API rate limit exceeded"}, self.limit_status)
        data, status, headers = reply or self.route(request)
        content = data if isinstance(data, bytes) else json.dumps(data).encode()
        headers = {"Content-Type": "application/json", **(headers or {})}
        if status == 200 and request.method == "GET":
            headers["ETag"] = f'W/"{hashlib.sha256(content).hexdigest()}"'
            if headers["ETag"] == request.etag:
                content, status = b"", 304
        if self.remaining and not self.is_free(request, status):
            self._remaining -= 1
        headers[f"{self.limit_prefix}Limit"] = self.allowance
        headers[f"{self.limit_prefix}Remaining"] = self.remaining
        headers[f"{self.limit_prefix}Reset"] = int(time.time()) + self.reset_seconds
        self.statuses.append(status)
        return content, status, headers


def pass_the_reset(forge):
    """As if the clock had reached the end of every pause and of every period of a rate limit."""
    forge.sql("UPDATE api_budgets SET resets_at = 1, paused_until = 1")
    forge.sql("UPDATE pull_states SET paused_until = 1 WHERE paused_until > 0")
    forge.sql("UPDATE pull_states SET next_import_at = 1 WHERE next_import_at > 0")
