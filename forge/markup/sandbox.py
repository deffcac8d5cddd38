"""The process that runs regular expressions over untrusted text. One JSON line in, one out."""

import json
import os
import re
import resource
import signal
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from forge.markup import comments, highlight, markdown, rst
from forge.markup.processes import SLOW
from forge.markup.sanitise import Base, sanitise

MEMORY_BYTES = 2**30


def _document(kind: str, text: str, base: list[str]) -> str:
    return sanitise((rst if kind == "rst" else markdown).to_html(text), Base(*base))


def _matching(pattern: str, names: list[str]) -> list[str]:
    return list(filter(re.compile(pattern).search, names))


def _load_lexer(file_name: str) -> None:
    """Before the clock starts, since the first use of a lexer would make any file look slow."""
    with suppress(Exception):
        highlight.highlight_file(file_name, "")


_JOBS: dict[str, Callable[..., Any]] = {
    "code": highlight.highlight_file,
    "comments": comments.to_html,
    "document": _document,
    "matching": _matching,
}


def main() -> None:
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_AS, (MEMORY_BYTES, MEMORY_BYTES))
    signal.signal(signal.SIGPROF, lambda *_: os.write(sys.stdout.fileno(), SLOW))
    for line in sys.stdin.buffer:
        quick_seconds, seconds, job, *arguments = json.loads(line)
        if job == "code":
            _load_lexer(arguments[0])
        signal.setitimer(signal.ITIMER_PROF, quick_seconds)
        # SIGALRM has no handler, so it kills this process. Nothing else can stop a regular
        # expression.
        signal.alarm(seconds)
        try:
            result = _JOBS[job](*arguments)
        except Exception:  # parsers fail on odd input; the caller falls back to plain text
            result = None
        signal.alarm(0)
        signal.setitimer(signal.ITIMER_PROF, 0)
        sys.stdout.write(json.dumps(result) + "\n")
        sys.stdout.flush()


if __name__ == "__main__":
    main()
