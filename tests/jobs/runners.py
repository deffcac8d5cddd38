"""Cron, the server and the worker as real processes, for tests that hold for all three."""

import contextlib
import subprocess

COMMANDS = {
    "cron": ("sync", "--due"),
    "server": ("serve", "--port", "0", "--sync"),
    "worker": ("worker",),
}


class Running:
    def __init__(self, forge, runner, env, stack):
        self._forge, self._runner, self._env, self._stack = forge, runner, env, stack
        self.log = forge.data.with_name("runner.log")
        self.start()

    def start(self):
        with self.log.open("a") as log:
            options = {"env": self._env, "stdout": subprocess.DEVNULL, "stderr": log}
            self.process = self._forge.spawn(*COMMANDS[self._runner], **options)
        self._stack.enter_context(self.process)
        self._stack.callback(self.process.kill)

    def restart_after_kill(self):
        """As cron or systemd would. The server loses only its child, and replaces that itself."""
        if self._runner != "server":
            assert self.process.wait(60) == -9
            self.start()


@contextlib.contextmanager
def running(forge, runner, **env):
    with contextlib.ExitStack() as stack:
        yield Running(forge, runner, env, stack)
