"""A data folder, the `forge` command on it, and its real server on loopback.

A quick run takes two short cuts: it copies a migrated database, and forks most of its processes.
"""

import contextlib
import functools
import glob
import json
import os
import sqlite3
import subprocess
import sys
import tempfile
from pathlib import Path

import httpx
from bs4 import BeautifulSoup
from click.testing import CliRunner

from forge.base.disk import files_under
from forge.cli.main import forge as forge_command
from tests.support.effort import LONG
from tests.support.forked import ForkedForge
from tests.support.postgresql import run_sql
from tests.support.repos import Repo


@functools.cache
def _migrated_database():
    with tempfile.TemporaryDirectory() as folder:
        Forge(Path(folder)).run("list")
        return Path(folder, "forge.db").read_bytes()


class Forge:
    may_fork = not LONG

    def __init__(self, data, database_url=""):
        self.data = data
        self.database_url = database_url

    @property
    def env(self):
        return {"FORGE_DATABASE_URL": self.database_url}

    def attempt(self, *arguments, **env):
        """Runs a command in this process, which saves starting Python."""
        env = self.env | env
        is_new = not any(self.data.glob("*"))
        if arguments[:1] == ("add",) and is_new and not (LONG or env["FORGE_DATABASE_URL"]):
            self.data.mkdir(mode=0o700, parents=True, exist_ok=True)
            (self.data / "forge.db").write_bytes(_migrated_database())
        arguments = ["--data-dir", str(self.data), *map(str, arguments)]
        return CliRunner().invoke(forge_command, arguments, env=env, catch_exceptions=False)

    def run(self, *arguments, **env):
        result = self.attempt(*arguments, **env)
        assert result.exit_code == 0, result.output
        return result.stdout

    def fail(self, *arguments, **env):
        result = self.attempt(*arguments, **env)
        assert result.exit_code != 0, result.output
        return result.stderr

    def command(self, *arguments):
        return [sys.executable, "-m", "forge", "--data-dir", str(self.data), *map(str, arguments)]

    def spawn(self, *arguments, env=(), anew=False, **options):
        """`anew` starts a new Python, for a test of how the process begins or ends."""
        # Other variables, such as TZ or PYTHONPATH, take effect only when a program starts.
        is_plain = all(name.startswith("FORGE_") or name == "PATH" for name in dict(env))
        env = {**os.environ, **self.env, **dict(env)}
        if self.may_fork and is_plain and not anew and options.keys() <= ForkedForge.OPTIONS:
            arguments = ("--data-dir", str(self.data), *map(str, arguments))
            return ForkedForge(arguments, env, **options)
        return subprocess.Popen(self.command(*arguments), env=env, text=True, **options)

    def mirrors(self):
        return {mirror["name"]: mirror for mirror in json.loads(self.run("list", "--json"))}

    def repository(self, name):
        [(mirror_id,)] = self.sql("SELECT id FROM mirrors WHERE name = ?", name)
        return Repo(self.data / "repos" / f"{mirror_id}.git")

    def sql(self, statement, *parameters):
        if self.database_url:
            return run_sql(self.database_url, statement, parameters)
        with contextlib.closing(sqlite3.connect(self.data / "forge.db", timeout=60)) as db, db:
            return db.execute(statement, parameters).fetchall()

    def served_refs(self, name):
        rows = self.sql(
            "SELECT 'heads', b.name, commit_id FROM branches b, mirrors m"
            " WHERE m.id = mirror_id AND m.name = ?1 UNION ALL"
            " SELECT 'tags', t.name, object_id FROM tags t, mirrors m"
            " WHERE m.id = mirror_id AND m.name = ?1",
            name,
        )
        return {f"refs/{kind}/{os.fsdecode(ref)}": target for kind, ref, target in rows}

    def configure(self, text):
        """In one step, or a running server could read the file while it is empty."""
        self.data.mkdir(exist_ok=True)
        draft = self.data / "forge.toml.new"
        draft.write_bytes(text if isinstance(text, bytes) else text.encode())
        draft.replace(self.data / "forge.toml")

    def cached(self):
        # Path.glob would fail on a folder that a running server deletes meanwhile.
        found = glob.glob("cache/*/*", root_dir=self.data, include_hidden=True)  # noqa: PTH207
        return sorted(self.data / name for name in found)

    def delete_cache(self):
        """In one step, since a running server writes there again while `rmtree` is at work."""
        with tempfile.TemporaryDirectory(dir=self.data.parent, ignore_cleanup_errors=True) as away:
            (self.data / "cache").rename(Path(away, "cache"))

    def files_holding(self, secret):
        def holds(path):
            with contextlib.suppress(FileNotFoundError):  # a running server has just deleted it
                return path.is_file() and secret.encode() in path.read_bytes()

        return [path for path in files_under(self.data) if holds(path)]

    @contextlib.contextmanager
    def serve(self, *arguments, sync=False, umask=None, anew=False, **env):
        self.data.mkdir(exist_ok=True)
        log = self.data.with_name(f"{self.data.name}.log")
        arguments = ("serve", "--port", "0", "--sync" if sync else "--no-sync", *arguments)
        options = {"stdout": subprocess.PIPE} | ({} if umask is None else {"umask": umask})
        with log.open("w") as stderr:
            process = self.spawn(*arguments, env=env, anew=anew, stderr=stderr, **options)
        with serving(process, log) as server:
            yield server


class Server(httpx.Client):
    def __init__(self, url, process, log):
        limits = httpx.Limits(max_connections=None)
        # Plain HTTP needs no certificates, and loading them takes a twentieth of a second.
        super().__init__(base_url=url, timeout=120, trust_env=False, limits=limits, verify=False)
        self.url = url
        self.process = process
        self.log = log

    def fetch(self, url, status=200, **options):
        response = self.get(url, **options)
        assert response.status_code == status, (url, self.log.read_text()[-500:])
        return response

    def page(self, url, status=200, **options):
        html = self.fetch(url, status, **options).text
        return BeautifulSoup(html, "html.parser", preserve_whitespace_tags={"pre", "td"})

    def names(self, url, **options):
        """The branches or tags that a page lists."""
        return [name.text for name in self.page(url, **options).select(".row .ref")]


@contextlib.contextmanager
def serving(process, log):
    """A client for a `forge serve` that was just started. Stops the server afterwards."""
    with process:
        try:
            line = next((line for line in process.stdout if line.startswith("Serving on")), None)
            assert line, log.read_text()
            with Server(line.split()[-1], process, log) as server:
                yield server
        finally:
            process.terminate()


def text_of(element):
    return " ".join(element.text.split())
