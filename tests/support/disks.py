"""A real file system that is small enough to fill."""

import contextlib
import shutil
import subprocess

import pytest

from tests.support.tools import need, run


@contextlib.contextmanager
def small_disk(folder, size):
    folder.mkdir()
    mount = [need("mount"), "-t", "tmpfs", "-o", f"size={size}", "tmpfs", folder]
    if subprocess.run(mount, capture_output=True, check=False).returncode:
        pytest.skip("mounting a small disk needs root")
    try:
        yield folder
    finally:
        run("umount", folder)


def free_bytes(folder):
    return shutil.disk_usage(folder).free


def fill(folder, leaving=0):
    with (folder / "filler").open("ab") as file:
        file.write(bytes(free_bytes(folder) - leaving))
