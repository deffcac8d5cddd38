import os
import signal
import subprocess
import sys
import uuid

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from forge.base.errors import CommandError, ForgeError
from forge.git.process import Limits, pipeline
from forge.git.ref_files import is_valid_ref
from tests.support.tools import processes_mentioning, wait_until

ENV = {"PATH": os.environ["PATH"]}


def run_shell(script, limits):
    with pipeline([("sh", "-c", script)], ENV, limits) as output:
        return output.read()


def test_the_deadline_ends_grandchildren_too():
    marker = uuid.uuid4().hex
    with pytest.raises(CommandError, match="did not finish") as caught:
        run_shell(f"sh -c 'while :; do echo . >&2; sleep 0.05; done' {marker}; :", Limits(0.5))
    assert caught.value.timed_out
    wait_until(lambda: not processes_mentioning(marker))


def test_silence_is_a_stall():
    with pytest.raises(CommandError, match="no progress"):
        run_shell("sleep 600", Limits(600, silence=0.3))


def test_a_failure_early_in_a_pipeline_is_not_hidden_by_a_later_success():
    commands = [("sh", "-c", "echo half; echo broken >&2; exit 3"), ("cat",)]
    with pytest.raises(CommandError, match="broken"), pipeline(commands, ENV, Limits(60)) as output:
        output.read()


def test_a_missing_program_is_named():
    with pytest.raises(ForgeError, match="'no-such' is not installed"):  # noqa: SIM117
        with pipeline([("no-such",)], ENV, Limits(60)):
            pass


def test_children_die_when_we_are_killed():
    marker = uuid.uuid4().hex
    script = (
        "import os; from forge.git.process import *\n"
        "with pipeline([('sh', '-c', 'sleep 600; :', input())], os.environ, Limits(600)) as o:\n"
        "    o.read()"
    )
    with subprocess.Popen([sys.executable, "-c", script], stdin=subprocess.PIPE) as parent:
        parent.stdin.write(f"{marker}\n".encode())
        parent.stdin.flush()
        wait_until(lambda: processes_mentioning(marker))
        parent.send_signal(signal.SIGKILL)
    wait_until(lambda: not processes_mentioning(marker))


@settings(max_examples=300)
@given(st.lists(st.sampled_from([*"a./@{~^:?*[\\ \t\x7f-é", ".lock", "HEAD"]), max_size=5))
def test_ref_names_are_judged_as_git_judges_them(parts):
    ref = "refs/heads/" + "".join(parts)
    verdict = subprocess.run(["git", "check-ref-format", ref], check=False).returncode == 0
    assert is_valid_ref(ref) == verdict
