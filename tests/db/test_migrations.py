"""Data folders of earlier formats open whole."""

import hashlib
import shutil

import pytest
from alembic import command
from alembic.config import Config
from sqlalchemy import create_engine

from forge.base.resources import resource_dir
from tests.support.site import Forge

pytestmark = pytest.mark.sqlite


def create_database(path, revision):
    config, engine = Config(), create_engine(f"sqlite:///{path}")
    config.set_main_option("script_location", str(resource_dir("migrations")))
    with engine.begin() as connection:
        connection.exec_driver_sql("PRAGMA journal_mode = WAL")
        config.attributes["connection"] = connection
        command.upgrade(config, revision)
    engine.dispose()


def columns_of(forge):
    tables = forge.sql("SELECT name FROM sqlite_master WHERE type = 'table' ORDER BY rowid")
    return {
        table: ", ".join(f'"{row[1]}"' for row in forge.sql(f"PRAGMA table_info({table})"))
        for (table,) in tables
        if table != "alembic_version"
    }


def dump(forge, columns):
    return {table: forge.sql(f"SELECT {names} FROM {table}") for table, names in columns.items()}


@pytest.fixture
def format_1(forge, upstream, tmp_path):
    """A folder with rows in every table of format 1, a token for it, and a tip that it keeps."""
    kept = upstream.commit("deleted")
    upstream.commit("pushed")
    upstream.git("tag", "-a", "-m", "First", "v1", "main")
    forge.run("add", upstream, "--private", "--description", "Old", "--interval", "2h")
    forge.run("add", upstream, "--name", "removed")
    forge.run("remove", "removed")
    upstream.delete("refs/heads/deleted")
    upstream.rewrite("pushed")
    for message in ("Second", "Third"):
        upstream.git("tag", "-f", "-m", message, "v1", "main")
        forge.run("sync")
    token = forge.run("token", "create", "reader", "--mirror", "up").strip()
    with forge.serve() as server:
        server.fetch("/up/archive/v1.tar.gz", auth=("", token))

    old = Forge(tmp_path / "old")
    shutil.copytree(forge.data, old.data, ignore=shutil.ignore_patterns("forge.db*", "cache"))
    create_database(old.data / "forge.db", "0001")
    columns = columns_of(old)
    for table, rows in dump(forge, columns).items():
        assert rows, table
        old.sql(f"DELETE FROM {table}")
        for row in rows:
            old.sql(f"INSERT INTO {table} VALUES ({', '.join('?' * len(row))})", *row)
    return old, token, kept


def test_format_1_keeps_every_row_and_gains_pull_requests(format_1, forge, upstream):
    old, token, kept = format_1
    columns = columns_of(old)
    before = dump(old, columns)
    assert old.mirrors() == {"up": forge.mirrors()["up"] | {"repository_bytes": None}}
    assert old.sql("SELECT * FROM alembic_version") == forge.sql("SELECT * FROM alembic_version")
    assert dump(old, columns) == before
    for derived in (
        "SELECT name FROM branches WHERE has_earlier_tips",
        "SELECT new_id, new_commit_id FROM ref_changes WHERE new_commit_id IS NOT NULL",
    ):
        assert old.sql(derived) == forge.sql(derived) != []
    old.run("doctor")

    upstream.set("refs/pull/1/head", upstream.commit("topic", message="Proposed"))
    old.run("sync")
    assert old.repository("up").refs("refs/pull") == {}
    old.run("edit", "up", "--pulls")
    old.run("sync")
    with old.serve() as server:
        server.auth = "", token
        archive = server.fetch("/up/archive/v1.tar.gz").content
        server.fetch(f"/up/archive/{kept}.zip")
        assert server.page("/up/pulls?q=proposed").select_one(".title").text == "Proposed"
    assert forge.sql("SELECT sha256 FROM checksums") == [(hashlib.sha256(archive).hexdigest(),)]


def test_a_migration_that_fails_leaves_format_1_as_it_was(forge):
    forge.data.mkdir()
    create_database(forge.data / "forge.db", "0001")
    forge.sql("CREATE TABLE pull_states (in_the_way)")
    before = forge.sql("SELECT * FROM sqlite_master")
    assert "pull_states already exists" in forge.fail("list")
    assert forge.sql("SELECT * FROM sqlite_master") == before
    forge.sql("DROP TABLE pull_states")
    assert forge.mirrors() == {}
