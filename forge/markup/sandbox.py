"""The process that runs regular expressions over untrusted text. One JSON line in, one out."""

import json
import os
import re
import resource
import signal
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from forge.markup.processes import SLOW

MEMORY_BYTES = 2**30

Job = Callable[[], Any]


def _code(file_name: str, text: str) -> Job:
    from forge.markup.highlight import highlight_file

    with suppress(Exception):
        highlight_file(file_name, "")  # loads the lexer
    return partial(highlight_file, file_name, text)


def _comments(*arguments: Any) -> Job:
    from forge.markup.comments import draft_comments

    return partial(draft_comments, *arguments)


def _document(kind: str, text: str, given: list[str]) -> Job:
    from forge.markup.anchors import with_anchors
    from forge.markup.documents import Base
    from forge.markup.drafts import draft_of
    from forge.markup.sanitise import well_formed

    if kind == "rst":
        from forge.markup.rst import to_html
    else:
        from forge.markup.markdown import to_html

    return lambda: draft_of(with_anchors(well_formed(to_html(text), Base(*given).resolve)))


def _finish(drafts: list[str], setting: dict[str, Any]) -> Job:
    from forge.markup.emojis import with_emoji
    from forge.markup.enrich import finish

    with_emoji(":+1:")  # loads the names
    return partial(finish, drafts, setting)


def _matching(pattern: str, names: list[str]) -> Job:
    return lambda: list(filter(re.compile(pattern).search, names))


# Each of these imports only what its job needs, since importing everything takes half a second.
# They run before the clock starts, or the first job of a kind would count as slow.
_PREPARE: dict[str, Callable[..., Job]] = {
    "code": _code,
    "comments": _comments,
    "document": _document,
    "finish": _finish,
    "matching": _matching,
}


def main() -> None:
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_AS, (MEMORY_BYTES, MEMORY_BYTES))
    signal.signal(signal.SIGPROF, lambda *_: os.write(sys.stdout.fileno(), SLOW))
    for line in sys.stdin.buffer:
        quick_seconds, seconds, name, *arguments = json.loads(line)
        job = _PREPARE[name](*arguments)
        signal.setitimer(signal.ITIMER_PROF, quick_seconds)
        # SIGALRM has no handler, so it kills this process. Nothing else can stop a regular
        # expression.
        signal.alarm(seconds)
        try:
            result = job()
        except Exception:  # parsers fail on odd input; the caller falls back to plain text
            result = None
        signal.alarm(0)
        signal.setitimer(signal.ITIMER_PROF, 0)
        sys.stdout.write(json.dumps(result) + "\n")
        sys.stdout.flush()


if __name__ == "__main__":
    main()
