"""Writes the access log: one line for each request."""

import json
import logging
import re
import sys
from datetime import UTC, datetime
from logging.handlers import WatchedFileHandler
from typing import NamedTuple

from forge.base.errors import ForgeError
from forge.config.settings import Settings
from forge.store.tokens import redact_tokens

# Fields are cut to these lengths so that a line is one write of at most 4 KiB, which cannot be
# interleaved with another worker's.
_LONGEST = {"method": 20, "target": 2000, "protocol": 20, "referer": 1000, "user_agent": 500}
# A query may hold one of forge's tokens, or the upstream's if a script was written for that.
_SECRET = re.compile(r"(?<=[?&])([^=&]{0,40}(?:token|password|secret)=)[^&]*", re.IGNORECASE)
_UNSAFE = re.compile(r'[^ -~]|["\\]')


class Exchange(NamedTuple):
    """One request and its response.

    The field names are the JSON log's keys, so do not rename them.
    """

    client: str
    method: str
    target: str
    protocol: str
    status: int
    bytes: int
    seconds: float
    referer: str
    user_agent: str


class AccessLog:
    def __init__(self, settings: Settings) -> None:
        self._is_json = settings.access_log == "json"
        self._handler: logging.Handler = logging.StreamHandler(sys.stdout)
        if settings.access_log_file:
            path = settings.path(settings.access_log_file)
            try:
                self._handler = WatchedFileHandler(path)  # opens it anew after logrotate
            except OSError as error:
                raise ForgeError(f"cannot write the access log {path}: {error.strerror}") from None

    def write(self, exchange: Exchange) -> None:
        fields = exchange._asdict()
        fields |= {name: _harmless(fields[name], most) for name, most in _LONGEST.items()}
        now = datetime.now(UTC)
        if self._is_json:
            line = json.dumps({"time": now.isoformat(timespec="milliseconds"), **fields})
        else:
            line = (
                '{client} - - [{0:%d/%b/%Y:%H:%M:%S %z}] "{method} {target} {protocol}" '
                '{status} {bytes} "{referer}" "{user_agent}" {seconds:.3f}'
            ).format(now, **fields)
        self._handler.handle(logging.makeLogRecord({"msg": line}))


def open_access_log(settings: Settings) -> AccessLog | None:
    is_wanted = settings.access_log or settings.access_log_file
    return AccessLog(settings) if is_wanted and settings.access_log != "off" else None


def _harmless(text: str, most: int) -> str:
    """The text without secrets, and with anything that could break the log's line escaped."""
    redacted = redact_tokens(_SECRET.sub(r"\1REDACTED", text[:most]))
    return _UNSAFE.sub(lambda found: f"%{ord(found[0]):02X}", redacted)[:most] or "-"
