"""Whatever a stranger can make slow in a sandbox is charged, and holds up no other page."""

import contextlib
import os
import select
import signal
import subprocess
import sys

import pytest

from tests.support.clients import stalled
from tests.support.site import serving
from tests.support.tools import children_of, wait_until

SLOW_PATTERN = "/api/v4/projects/up/repository/branches?regex=(.*){1000}x"
RUNAWAY_DOCUMENT = ("*a " * 1000 + "\n") * 100  # docutils takes many minutes over it
# So that a slow job ends when the test says so, however busy the machine is.
PATIENT_FORGE = "import forge.markup.pool as p; p.SECONDS = 120; import forge.__main__"


@pytest.fixture
def mirrored(forge, upstream):
    files = {"a.py": "pass\n", "README.md": "*quick*\n", "slow.rst": RUNAWAY_DOCUMENT}
    upstream.commit(files=files)
    upstream.commit("a-branch-with-a-long-enough-name")
    forge.run("add", upstream)
    return forge


def serve_patiently(forge, log):
    command = [sys.executable, "-c", PATIENT_FORGE, "--data-dir", forge.data, "serve"]
    env = {**os.environ, **forge.env, "FORGE_PORT": "0", "FORGE_READS": "2"}
    with log.open("w") as stderr:
        options = {"env": env, "text": True, "stdout": subprocess.PIPE, "stderr": stderr}
        return serving(subprocess.Popen([*command, "--no-sync"], **options), log)


@pytest.mark.parametrize(
    ("urls", "status"),
    [
        ([f"{SLOW_PATTERN}{n}" for n in range(4)], 400),
        ([f"/up/-/blob/main{'~0' * n}/slow.rst" for n in range(6)], 200),
    ],
    ids=["patterns", "one document under many names"],
)
def test_slow_jobs_hold_up_no_page(mirrored, tmp_path, urls, status):
    with serve_patiently(mirrored, tmp_path / "log") as server, contextlib.ExitStack() as clients:
        slow = [clients.enter_context(contextlib.closing(stalled(server.url + u))) for u in urls]

        def answered():
            return len(select.select([each.sock for each in slow], [], [], 0)[0])

        def end_the_jobs():
            for sandbox in children_of(server.process.pid):
                with contextlib.suppress(ProcessLookupError):
                    os.kill(sandbox, signal.SIGKILL)
            return answered() == len(slow)

        try:
            wait_until(lambda: len(children_of(server.process.pid)) >= 2)
            assert server.page("/up/-/blob/main/a.py", timeout=40).select_one(".k").text == "pass"
            assert server.page("/up", timeout=40).select_one("em").text == "quick"
            assert answered() == 0
        finally:
            wait_until(end_the_jobs)
        assert {each.getresponse().status for each in slow} == {status}


def test_patterns_and_slow_files_are_charged(mirrored):
    quick_pattern = "/api/v4/projects/up/repository/branches?regex=^ma"
    with mirrored.serve(FORGE_RATE_LIMIT="1/1h") as server:
        assert [each["name"] for each in server.fetch(quick_pattern).json()] == ["main"]
        for url in (quick_pattern, SLOW_PATTERN, "/up/-/blob/main/slow.rst"):
            assert "Retry-After" in server.fetch(url, 429).headers
        assert server.page("/up/-/blob/main/a.py").select_one(".k").text == "pass"
