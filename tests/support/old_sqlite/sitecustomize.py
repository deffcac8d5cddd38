"""With this folder on PYTHONPATH, every Python process has SQLite as an old distribution does.

It takes 999 parameters in a statement, the default before 3.32, which some builds raise. If
TEST_SQLITE_LIBRARY names a file, that library takes the place of the system's.
"""

import ctypes
import os
import sys

if library := os.environ.get("TEST_SQLITE_LIBRARY"):
    ctypes.CDLL(library)  # the dynamic linker then does not look for another of its name

# Python's module refers to `sqlite3_serialize`, which old libraries lack and forge never calls.
_usual_flags = sys.getdlopenflags()
sys.setdlopenflags(os.RTLD_LAZY)
import sqlite3  # noqa: E402

sys.setdlopenflags(_usual_flags)
_connect = sqlite3.connect


def _connect_with_the_old_limit(*arguments, **options):
    connection = _connect(*arguments, **options)
    connection.setlimit(sqlite3.SQLITE_LIMIT_VARIABLE_NUMBER, 999)
    return connection


sqlite3.connect = sqlite3.dbapi2.connect = _connect_with_the_old_limit
