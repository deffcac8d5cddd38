"""`forge move-database`, and the copier behind it."""

import contextlib

import pytest

from forge.config.settings import Settings
from forge.db.admin import copy, opening
from forge.db.engine import StorageError
from forge.store.folder import open_store
from tests.support.site import Forge

pytestmark = pytest.mark.sqlite

# Only an API, a download or another name fills these. The tests of backups move every table.
LEFT_EMPTY = {"api_budgets", "pull_labels", "pull_texts", "pins", "aliases", "other_places"}
LEFT_EMPTY |= {"releases", "assets", "asset_fetches", "release_states", "kept_files"}
LEFT_EMPTY |= {"served_patches", "forgotten_commits", "pull_facts", "pull_refusals"}
LEFT_EMPTY |= {"bitmap_states"}  # only for a large repository
LEFT_EMPTY |= {"lfs_pointers", "lfs_tips", "lfs_states", "lfs_fetches", "lfs_jobs"}
LEFT_EMPTY |= {"archive_parts", "demands", "invitations", "receipts"}
LEFT_EMPTY |= {"owners", "owner_repositories"}
LEFT_EMPTY |= {"submodule_states", "submodule_layouts", "submodule_links", "submodule_mirrors"}


@contextlib.contextmanager
def database_of(forge):
    with open_store(Settings(forge.data, forge.database_url)) as store:
        yield store.db


def rows_of(forge):
    with database_of(forge) as database, database.reading() as connection:
        return {
            table.name: sorted(connection.execute(table.select()).all(), key=repr)
            for table in copy.TABLES
        }


@pytest.fixture
def moved(forge, upstream, database_url):
    """The folder of `forge` as it is opened after a move. The highest mirror id was removed."""
    upstream.commit("deleted")
    upstream.git("tag", "-a", "-m", "First", "v1", "main")
    upstream.set("refs/pull/1/head", upstream.commit("caf\udce9", message="Proposed"))
    forge.run("add", upstream, "--pulls", "--branches", "!\udcff*", "--description", "a\0\uffff0")
    forge.run("add", upstream, "--name", "removed")
    forge.run("remove", "removed")
    upstream.delete("refs/heads/deleted")
    forge.run("sync")
    return Forge(forge.data, database_url)


def test_everything_moves_and_no_id_is_used_again(forge, moved, upstream):
    token = forge.run("token", "create", "reader", "--mirror", "up").strip()
    forge.run("edit", "up", "--private")
    with forge.serve() as server:
        archive = server.fetch("/up/archive/v1.tar.gz", auth=("", token)).content
    forge.sql(
        "INSERT INTO misses VALUES ('k', '/a', 'no_mirror', 'a', NULL, 'a', 'a', NULL, 1, 2, ?)",
        2**40,
    )
    before = rows_of(forge)
    empty = {name for name, rows in before.items() if not rows}
    assert empty == LEFT_EMPTY

    assert "run `forge move-database`" in moved.fail("list")
    assert "Mirrors: 1." in moved.run("move-database")
    assert rows_of(moved) == before
    assert [file.name for file in forge.data.glob("forge.db*")] == ["forge.db.moved"]
    with moved.serve() as server:
        assert server.fetch("/up/archive/v1.tar.gz", auth=("", token)).content == archive
    upstream.commit()
    moved.run("sync")
    moved.run("token", "create", "second", "--all")
    moved.run("add", upstream, "--name", "new")
    assert moved.mirrors()["new"]["id"] == 3
    assert "FAIL  up" not in moved.attempt("doctor").stdout

    assert "in PostgreSQL already" in moved.fail("move-database")
    for command in (["list"], ["sync"], ["token", "list"]):
        assert "set FORGE_DATABASE_URL" in forge.fail(*command)
    assert not (forge.data / "forge.db").exists()


def test_a_move_waits_for_the_server_to_be_stopped(forge, moved):
    with forge.serve() as server:
        server.fetch("/up")
        assert "is in use; stop the server and cron" in moved.fail("move-database")
        server.fetch("/up")
    moved.run("move-database")


def test_a_move_needs_a_source_and_an_empty_target(forge, moved, tmp_path):
    assert "name the new database in FORGE_DATABASE_URL" in forge.fail("move-database")
    other = Forge(tmp_path / "other", moved.database_url)
    assert "there is no forge.db" in other.fail("move-database")
    other.run("list")
    assert "is not empty" in moved.fail("move-database")
    assert (list(forge.mirrors()), other.mirrors()) == (["up"], {})


def test_a_copy_that_differs_is_undone(forge, moved):
    with contextlib.closing(opening.postgresql_at(moved.database_url)) as target:
        opening.migrate(target)
    moved.sql("ALTER TABLE tags ALTER updated_at TYPE real")  # which rounds
    assert "the copy of the table tags differs" in moved.fail("move-database")
    assert moved.sql("SELECT id FROM mirrors") == moved.sql("SELECT * FROM installation") == []
    assert list(forge.mirrors()) == ["up"]
    moved.sql("ALTER TABLE tags ALTER updated_at TYPE bigint")
    moved.run("move-database")


def copy_all(source, target):
    with source.reading() as reader, target.writing() as writer:
        return copy.copy_rows(reader, writer)


def test_rows_are_copied_there_and_back(forge, moved, upstream, tmp_path):
    there, back = Forge(tmp_path / "there", moved.database_url), Forge(tmp_path / "back")
    for source, target in ((forge, there), (there, back)):
        with database_of(source) as old, database_of(target) as new:
            assert copy_all(old, new)["mirrors"] == 1
    assert rows_of(back) == rows_of(forge)
    back.run("add", upstream, "--name", "new")
    assert back.mirrors()["new"]["id"] == 3


def test_a_failed_copy_names_the_database_at_fault(forge, moved, tmp_path):
    there = Forge(tmp_path / "there", moved.database_url)
    with database_of(forge) as old, database_of(there) as new:
        forge.sql("DROP TABLE tokens")
        with pytest.raises(StorageError, match=r"forge\.db: no such table"):
            copy_all(old, new)
