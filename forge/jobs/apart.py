"""Runs one piece of work in a child process, so that its death ends no other work.

The parent keeps the work's lock, and the child ends with the parent. The child is this module. It
reads its task from standard input, and writes its progress and then its result, all pickled.
"""

import contextlib
import gc
import math
import os
import pickle
import sys
import threading
from pathlib import Path
from typing import IO

from forge.base.errors import CommandError, ForgeError
from forge.db.engine import StorageError
from forge.git.process import Limits, pipeline
from forge.jobs.kinds import Body, Outcome
from forge.mirror.progress import Progress, Report
from forge.store.folder import Store, open_store

# -P: a folder named `forge` in the working directory must not be imported.
_COMMAND = (sys.executable, "-P", "-m", "forge.jobs.apart")


class DiedError(ForgeError):
    """The child ended without a result."""


def run_apart(body: Body, store: Store, name: str, report: Report) -> Outcome:
    task = pickle.dumps((body, store.settings, name, gc.get_threshold()))
    import_path = os.pathsep.join(str(Path(folder).absolute()) for folder in sys.path)
    env = {**os.environ, "PYTHONPATH": import_path}
    limits = Limits(math.inf, on_stderr=_pass_on)  # the work has time limits of its own
    # The messages say how it ended, so its exit status adds nothing.
    with contextlib.suppress(CommandError), pipeline([_COMMAND], env, limits, task) as messages:
        result = _relay_progress(messages, report)
    if isinstance(result, ForgeError):
        raise result
    return result


def _pass_on(logged: bytes) -> None:
    sys.stderr.write(logged.decode("utf-8", "replace"))


def _relay_progress(messages: IO[bytes], report: Report) -> Outcome | ForgeError:
    while True:
        try:
            message: Progress | Outcome | ForgeError = pickle.load(messages)
        except (EOFError, pickle.UnpicklingError):
            return DiedError("its process was killed")
        if not isinstance(message, Progress):
            return message
        report(message)


def _be_child() -> None:
    body, settings, name, thresholds = pickle.load(sys.stdin.buffer)
    gc.set_threshold(*thresholds)
    sending = threading.Lock()  # git's progress comes from other threads

    def send(message: Progress | Outcome | ForgeError) -> None:
        with sending:
            pickle.dump(message, sys.stdout.buffer)
            sys.stdout.buffer.flush()

    try:
        with open_store(settings) as store:
            outcome = body(store, name, send)
    except StorageError as error:  # the parent does not blame the work for these
        outcome = error
    except Exception as error:  # many an error's class cannot be unpickled
        outcome = ForgeError(str(error) or repr(error))
    send(outcome)


if __name__ == "__main__":
    _be_child()
