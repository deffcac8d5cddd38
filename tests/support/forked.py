"""Starts `forge` by forking a process that has imported it already, which saves a second or two."""

import contextlib
import multiprocessing
import os
import signal
import subprocess
import sys
from multiprocessing.connection import Connection

_context = multiprocessing.get_context("forkserver")
_context.set_forkserver_preload([__name__, "tests.support.warm"])


def _run(arguments, env, folder, outputs, start_new_session):
    from forge.cli.main import main

    if start_new_session:
        os.setsid()
    os.environ.clear()
    os.environ.update(env)
    os.chdir(folder)
    for number, output in enumerate(outputs, start=1):
        with output:
            os.dup2(output.fileno(), number)
    sys.argv = ["forge", *arguments]
    main()


def _open_output(wanted, inherited):
    """For one of `Popen`'s values of `stdout`: the child's descriptor, and our end of a pipe."""
    if wanted == subprocess.PIPE:
        reader, writer = os.pipe()
        return writer, os.fdopen(reader)
    if wanted == subprocess.DEVNULL:
        return os.open(os.devnull, os.O_WRONLY), None
    return os.dup(inherited if wanted is None else wanted.fileno()), None


class ForkedForge:
    """What the tests use of `subprocess.Popen`, in text mode."""

    OPTIONS = frozenset({"stdout", "stderr", "start_new_session"})

    def __init__(self, arguments, env, stdout=None, stderr=None, start_new_session=False):
        out, self.stdout = _open_output(stdout, 1)
        err, self.stderr = _open_output(stderr, 2)
        # As a `Connection`, a descriptor can be sent to the child.
        with Connection(out) as out, Connection(err) as err:
            task = (arguments, env, os.getcwd(), (out, err), start_new_session)  # noqa: PTH109
            self._process = _context.Process(target=_run, args=task)
            self._process.start()
        self.pid = self._process.pid

    @property
    def returncode(self):
        return self._process.exitcode

    def poll(self):
        return self.returncode

    def wait(self, timeout=None):
        self._process.join(timeout)
        if self.returncode is None:
            raise subprocess.TimeoutExpired("forge", timeout)
        return self.returncode

    def send_signal(self, number):
        if self.returncode is None:
            with contextlib.suppress(ProcessLookupError):  # its parent may have just reaped it
                os.kill(self.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for pipe in filter(None, (self.stdout, self.stderr)):
            pipe.close()
        self.wait()
