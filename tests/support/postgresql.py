"""A private PostgreSQL server on loopback, whose locale sorts unlike SQLite."""

import base64
import contextlib
import hashlib
import hmac
import itertools
import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from pathlib import Path
from urllib.parse import quote

import psycopg

from tests.support.memory_disk import ROOT_VARIABLE

PASSWORD = "s3cr@t/of the-db"


def find_programs():
    """The folder of the server's programs, which Debian keeps off the PATH. Or None."""
    installed = Path("/usr/lib/postgresql").glob("*/bin/initdb")
    newest = max(installed, key=lambda path: float(path.parts[-3]), default=None)
    found = shutil.which("initdb") or newest
    return found and Path(found).resolve().parent


def _quick_verifier(password):
    """The password as SCRAM stores it, but hashed once. Each login would hash it 4,096 times."""
    salt = b"salt"
    salted = hashlib.pbkdf2_hmac("sha256", password.encode(), salt, 1)
    stored_key = hashlib.sha256(hmac.digest(salted, b"Client Key", "sha256")).digest()
    parts = (salt, stored_key, hmac.digest(salted, b"Server Key", "sha256"))
    return "SCRAM-SHA-256$1:{}${}:{}".format(*(base64.b64encode(each).decode() for each in parts))


class Postgresql:
    def __init__(self, folder, durable):
        self.folder = folder
        self.log = folder / "log"
        self.process = None
        self._durable = durable
        self._numbers = itertools.count()
        # The server refuses to run as root.
        self._user = {"user": "nobody", "extra_groups": []} if os.geteuid() == 0 else {}
        if self._user:
            shutil.chown(folder, "nobody")
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]

    def _spawn(self, program, *arguments):
        with self.log.open("a") as log:
            command = [find_programs() / program, "-D", self.folder / "data", *arguments]
            options = {"env": {"LC_ALL": "C"}, "cwd": "/", "stdout": log, "stderr": log}
            return subprocess.Popen(command, **options, **self._user)

    def initialise(self):
        locale = ("--encoding=UTF8", "--locale-provider=icu", "--icu-locale=en-US")
        access = ("--username=admin", "--auth-local=trust", "--auth-host=scram-sha-256")
        assert self._spawn("initdb", "--no-sync", *locale, *access).wait() == 0, (
            self.log.read_text()
        )
        self.start()
        self.administer(f"CREATE ROLE forge LOGIN PASSWORD '{_quick_verifier(PASSWORD)}'")

    def start(self):
        place = ("-h", "127.0.0.1", "-p", str(self.port), "-k", self.folder)
        self.process = self._spawn("postgres", *place, *(() if self._durable else ("-F",)))
        while True:
            assert self.process.poll() is None, self.log.read_text()
            with contextlib.suppress(psycopg.OperationalError):
                return self.administer("SELECT 1")
            time.sleep(0.05)

    def stop(self, *, crash=False):
        """Either way, it cuts its clients off. After a crash, it recovers from its log."""
        if self.process:
            self.process.send_signal(signal.SIGQUIT if crash else signal.SIGINT)
            self.process.wait()

    @contextlib.contextmanager
    def stopped(self, *, crash=False):
        self.stop(crash=crash)
        try:
            yield
        finally:
            self.start()

    def administer(self, statement):
        place = {"host": str(self.folder), "port": self.port, "dbname": "postgres"}
        with psycopg.connect(**place, user="admin", autocommit=True) as connection:
            cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else []

    @contextlib.contextmanager
    def database(self, options=""):
        """The URL of an empty database, whose owner has no other rights."""
        name = f"forge_{next(self._numbers)}"
        self.administer(f"CREATE DATABASE {name} OWNER forge {options}")
        yield f"postgresql://forge:{quote(PASSWORD, safe='')}@127.0.0.1:{self.port}/{name}"
        self.administer(f"DROP DATABASE {name} WITH (FORCE)")


@contextlib.contextmanager
def running_postgresql(*, durable=False):
    # Not in pytest's folder, which only its owner may enter.
    with tempfile.TemporaryDirectory(
        prefix="forge-pg-", dir=os.environ.get(ROOT_VARIABLE)
    ) as folder:
        server = Postgresql(Path(folder), durable)
        try:
            server.initialise()
            yield server
        finally:
            server.stop()


def run_sql(url, statement, parameters):
    """With SQLite's marks for parameters: ? or ?1."""
    pieces = statement.split("?")
    statement = pieces[0] + "".join(
        f"${'' if piece[:1].isdigit() else number}{piece}"
        for number, piece in enumerate(pieces[1:], start=1)
    )
    with psycopg.connect(url, cursor_factory=psycopg.RawCursor) as connection:
        cursor = connection.execute(statement, parameters or None)
        return cursor.fetchall() if cursor.description else []
