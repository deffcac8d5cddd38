"""Keeps a quick run's files in memory, where creating and flushing them costs far less."""

import contextlib
import os
import shutil
import tempfile
from pathlib import Path

import pytest

ROOT_VARIABLE = "PYTEST_DEBUG_TEMPROOT"  # where pytest makes its temporary folders

_MEMORY_DISK = Path("/dev/shm")
_NEEDED_BYTES = 8 * 2**30


def _is_usable():
    """A container's is often small, and forbids the scripts that tests put on PATH."""
    return (
        os.access(_MEMORY_DISK, os.W_OK)
        and not os.statvfs(_MEMORY_DISK).f_flag & os.ST_NOEXEC
        and shutil.disk_usage(_MEMORY_DISK).free >= _NEEDED_BYTES
    )


@contextlib.contextmanager
def temporary_files_in_memory():
    """Unless a place is chosen already, as it is for pytest's workers."""
    if ROOT_VARIABLE in os.environ or not _is_usable():
        yield
        return
    options = {"prefix": "forge-tests-", "dir": _MEMORY_DISK, "ignore_cleanup_errors": True}
    with tempfile.TemporaryDirectory(**options) as folder, pytest.MonkeyPatch.context() as patch:
        Path(folder).chmod(0o711)  # PostgreSQL runs as another user
        patch.setenv(ROOT_VARIABLE, folder)
        yield
