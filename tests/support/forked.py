"""Starts `forge` by forking a process that has imported it already, which saves a second."""

import multiprocessing
import os
import signal
import subprocess
import sys

_context = multiprocessing.get_context("forkserver")
_context.set_forkserver_preload(
    [__name__, "forge.cli.main", "forge.server.processes", "forge.db.postgresql", "alembic.command"]
)


def _run(arguments, env, folder, stdout, log):
    from forge.cli.main import main

    os.environ.clear()
    os.environ.update(env)
    os.chdir(folder)
    os.dup2(stdout.fileno(), 1)
    stdout.close()
    with log.open("w") as stderr:
        os.dup2(stderr.fileno(), 2)
    sys.argv = ["forge", *arguments]
    main()


class ForkedForge:
    """What the tests use of `subprocess.Popen`, with standard error going to the file `log`."""

    def __init__(self, arguments, env, log):
        reader, writer = _context.Pipe(duplex=False)
        with reader, writer:
            self._process = _context.Process(
                target=_run,
                args=(arguments, env, os.getcwd(), writer, log),  # noqa: PTH109
            )
            self._process.start()
            self.stdout = os.fdopen(os.dup(reader.fileno()))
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
            os.kill(self.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stdout.close()
        self.wait()
