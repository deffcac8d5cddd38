"""Outside programs that tests use as judges."""

import contextlib
import os
import re
import shutil
import subprocess
import time
from pathlib import Path

import pytest


def need(program):
    """The program's path. Without it the test skips, which `.ci/run` turns into a failure."""
    found = shutil.which(program, path=os.environ["PATH"] + ":/usr/sbin")
    if not found:
        pytest.skip(f"{program} is not installed")
    return found


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, timeout=300, check=False, **options)
    assert done.returncode == 0, (command, done.stdout, done.stderr)
    return done.stdout


def waits_for_a_lock(process):
    return re.search(rf"-> FLOCK +\w+ +\w+ +{process.pid} ", Path("/proc/locks").read_text())


def wait_until(condition, seconds=60):
    """The deadline only keeps a broken test from hanging."""
    started = time.monotonic()
    while not (result := condition()):
        waited = time.monotonic() - started
        assert waited < seconds, "the condition never came true"
        # Ever less often, since a look may cost a process or a connection.
        time.sleep(min(0.01 + waited / 10, 0.2))
    return result


def processes_mentioning(text):
    listing = run(need("ps"), "-A", "-ww", "-o", "args").decode(errors="replace")
    return [line for line in listing.splitlines() if text in line]


def shim(folder, name, script):
    """A PATH on which `name` is a shell script, in which $REAL is the true program."""
    folder.mkdir(exist_ok=True)
    (folder / name).write_text(f"#!/bin/sh\nREAL='{need(name)}'\n{script}\n")
    (folder / name).chmod(0o755)
    return f"{folder}:{os.environ['PATH']}"


def children_of(pid):
    listing = run(need("ps"), "-A", "-o", "pid=,ppid=").split(b"\n")
    pairs = (map(int, line.split()) for line in listing if line)
    return {child for child, parent in pairs if parent == pid}


def open_files(pid):
    """What each of a process's descriptors leads to. Linux only."""
    folder, targets = Path(f"/proc/{pid}/fd"), []
    if not folder.is_dir():
        pytest.skip("needs /proc")
    for descriptor in folder.iterdir():
        with contextlib.suppress(FileNotFoundError):  # closed since the listing
            targets.append(str(descriptor.readlink()))
    return targets


def is_running(pid):
    state = subprocess.run([need("ps"), "-o", "stat=", "-p", str(pid)], capture_output=True).stdout
    return state.strip()[:1] not in (b"", b"Z")
