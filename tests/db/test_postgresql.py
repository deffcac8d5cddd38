"""PostgreSQL's connections and transactions, and the guards on which database is opened."""

import os
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from sqlalchemy import text

from forge.config.settings import Settings, load_settings
from forge.db.admin.copy import TABLES
from forge.db.admin.opening import postgresql_at
from forge.db.engine import UnavailableError
from forge.db.postgresql import READERS_AT_ONCE
from forge.store.folder import open_store
from tests.support.hosts import closed_port
from tests.support.postgresql import PASSWORD
from tests.support.site import Forge
from tests.support.tools import shim

COUNT = text("SELECT n FROM counter")


@pytest.fixture
def forge(tmp_path, database_url):
    return Forge(tmp_path / "data", database_url)


@pytest.fixture(params=["sqlite", "postgresql"])
def open_database(request, tmp_path):
    url = request.getfixturevalue("database_url") if request.param == "postgresql" else ""
    with open_store(Settings(tmp_path, url)) as store, store.db.writing() as connection:
        connection.execute(text("CREATE TABLE counter AS SELECT 0 AS n"))
    return lambda: open_store(Settings(tmp_path, url))


def test_a_reader_keeps_its_snapshot(open_database):
    with open_database() as store, store.db.reading() as reader:
        assert reader.scalar(COUNT) == 0
        with store.db.writing() as writer:
            writer.execute(text("UPDATE counter SET n = 1"))
        with store.db.reading() as later:
            assert (reader.scalar(COUNT), later.scalar(COUNT)) == (0, 1)


def test_writers_take_turns(open_database):
    def count_up(_):
        with open_database() as store:
            for _ in range(20):
                with store.db.writing() as writer:
                    writer.execute(text(f"UPDATE counter SET n = {writer.scalar(COUNT) + 1}"))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(count_up, range(4)))
    with open_database() as store, store.db.reading() as reader:
        assert reader.scalar(COUNT) == 80


def test_many_threads_share_few_connections_even_when_they_nest(database_url):
    all_places_taken = threading.Barrier(READERS_AT_ONCE, timeout=60)
    connections = text("SELECT count(*) FROM pg_stat_activity WHERE datname = current_database()")

    def nest(_):
        with database.reading() as outer:
            all_places_taken.wait()
            with database.reading(), database.writing(), database.reading():
                return outer.scalar(connections)

    with closing(postgresql_at(database_url)) as database, ThreadPoolExecutor(60) as pool:
        # With room for closed connections that the server has not yet seen off.
        assert max(pool.map(nest, range(10 * READERS_AT_ONCE))) <= 3 * READERS_AT_ONCE + 2


def test_every_column_is_as_wide_and_sorts_as_on_sqlite(forge):
    forge.run("list")
    columns = forge.sql(
        "SELECT table_name, column_name, data_type, collation_name FROM information_schema.columns"
        " WHERE table_name = ANY(?)",
        [table.name for table in TABLES],
    )
    assert {row[:2] for row in columns} == {(t.name, c.name) for t in TABLES for c in t.columns}
    plain = {(kind, None) for kind in ("bigint", "boolean", "bytea", "json")}
    assert {row[2:] for row in columns} == {("text", "C"), *plain}


def test_each_spelling_of_the_url_works(forge, postgresql):
    forge.run("token", "create", "reader", "--all")
    rest, name = forge.database_url.partition("://")[2], forge.database_url.rpartition("/")[2]
    for url in (
        *(f"{scheme}://{rest}" for scheme in ("postgres", "postgresql+psycopg")),
        f" postgresql://{rest}?sslmode=disable&connect_timeout=9\n",
        f"postgresql:///{name}?host={postgresql.folder}&port={postgresql.port}&user=forge",
        f"postgresql://forge@{str(postgresql.folder).replace('/', '%2F')}:{postgresql.port}/{name}",
    ):
        assert "reader" in Forge(forge.data, url).run("token", "list")


@pytest.mark.parametrize(
    ("url", "message"),
    [
        ("postgresql://forge:hunter2@{host}/db", "is unavailable: connection failed"),
        ("postgresql://{host}/db?password=hunter2", "is unavailable: connection failed"),
        ("postgresql://forge:x@hunter2@{host}/db", "is malformed"),
        ("postgresql://forge:hunter2/x@{host}/db", "is malformed"),
        ("postgresql://forge:1/hunter2@{host}/db", "is malformed"),
        ("postgresql://forge:hunter2%zz@{host}/db", "is malformed"),
        ("postgresql://forge:hunter2@{host}/db?colour=red", "is malformed"),
        ("mysql://forge:hunter2@{host}/db", "FORGE_DATABASE_URL: expected postgresql://"),
    ],
)
def test_a_bad_url_is_explained_without_its_password(tmp_path, url, message):
    with closed_port() as port:
        said = Forge(tmp_path, url.format(host=f"127.0.0.1:{port}")).fail("list")
    assert message in said
    assert "hunter2" not in said
    assert not (tmp_path / "forge.db").exists()


def test_the_password_reaches_neither_git_nor_a_file(forge, upstream, tmp_path, monkeypatch):
    seen = tmp_path / "seen"
    path = shim(tmp_path / "bin", "git", f'(env; echo "$@") >> {seen}; exec "$REAL" "$@"')
    forge.run("add", upstream, PATH=path)
    monkeypatch.setenv("FORGE_DATABASE_URL", forge.database_url)
    assert "ls-remote" in seen.read_text()
    assert PASSWORD[:4] not in seen.read_text() + repr(load_settings(forge.data, {}))
    assert forge.files_holding(PASSWORD[:4]) == []


def test_a_database_that_is_not_utf8_is_refused(tmp_path, postgresql):
    with postgresql.database("TEMPLATE template0 ENCODING LATIN1") as url:
        assert "has the encoding LATIN1, and forge needs UTF8" in Forge(tmp_path, url).fail("list")


def test_only_postgresql_needs_the_extra(tmp_path):
    without = "import sys; sys.modules['psycopg'] = None; from forge.cli.main import main; main()"

    def attempt(*arguments, **env):
        command = [sys.executable, "-c", without, "--data-dir", tmp_path, *arguments]
        env["PATH"] = os.environ["PATH"]
        return subprocess.run(command, env=env, capture_output=True, text=True)

    assert attempt("sync").returncode == 0
    for command in ("list", "worker", "move-database"):
        said = attempt(command, FORGE_DATABASE_URL="postgresql://127.0.0.1:0/db").stderr
        assert "install forge-mirror[postgresql]" in said


def test_tokens_go_to_the_right_database_while_the_file_is_broken(forge):
    by_file, line = Forge(forge.data), f'database_url = "{forge.database_url}"\n'
    by_file.configure(f"database_url = {forge.database_url}\n")
    said = by_file.fail("token", "create", "lost", "--all")
    assert "key 'database_url'" in said
    assert PASSWORD[:4] not in said
    for name, mistake in (("first", "prot = 1"), ("second", "[[mirrors")):
        by_file.configure(line + mistake)
        by_file.run("token", "create", name, "--all")
    by_file.configure(line.encode() + b"\xff")
    assert "is in PostgreSQL" in by_file.fail("token", "revoke", "first")
    assert forge.sql("SELECT name FROM tokens ORDER BY id") == [("first",), ("second",)]
    assert not (forge.data / "forge.db").exists()


def test_a_folder_opens_only_with_its_own_database(forge, upstream, postgresql, tmp_path):
    forge.run("add", upstream)
    assert "that the shared volume is mounted" in Forge(tmp_path / "bare", forge.database_url).fail(
        "list"
    )
    with postgresql.database() as url:
        mistaken = Forge(forge.data, url)
        assert "holds mirrors, while the database is empty" in mistaken.fail("add", upstream)
        assert mistaken.sql("SELECT * FROM pg_tables WHERE schemaname = 'public'") == []
        Forge(tmp_path / "other", url).run("list")
        assert "does not belong to" in mistaken.fail("sync")
    assert forge.repository("up").refs() == upstream.refs()
    forge.run("remove", "up")
    forge.run("add", upstream)
    assert forge.mirrors()["up"]["id"] == 2


def test_an_outage_gives_503_and_ends_by_itself(forge, upstream, postgresql):
    forge.run("add", upstream)
    token = forge.run("token", "create", "reader", "--all").strip()
    pages = ("/", "/up/-/branches", "/up/archive/main.zip", "/-/healthz", "/api/v4/projects")
    pages += ("/up.git/info/refs?service=git-upload-pack",)
    with forge.serve() as server:
        server.fetch("/up")
        with postgresql.stopped():
            pass
        server.fetch("/up")  # on a pooled connection that is dead
        with postgresql.stopped(crash=True):
            for url in pages:
                assert server.fetch(url, 503).headers["Retry-After"]
            for url in (*pages, "/-/sign-in", "/-/nothing"):
                server.fetch(url, 503, headers={"Cookie": f"forge_token={token}"})
            assert "is unavailable: connection failed" in forge.fail("sync")
            assert "forge_database_up 0" in server.fetch("/-/metrics", auth=("", token)).text
        for url in pages:
            server.fetch(url)
    assert "is unavailable" in server.log.read_text()
    assert "Traceback" not in server.log.read_text()


def test_behind_a_silent_server_only_one_caller_waits():
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"postgresql://127.0.0.1:{silent.getsockname()[1]}/db?connect_timeout=2"
        with closing(postgresql_at(url)) as database:
            for _ in range(3):
                with pytest.raises(UnavailableError, match="timeout"), database.reading():
                    pass
        silent.setblocking(False)
        silent.accept()[0].close()
        with pytest.raises(BlockingIOError):
            silent.accept()
